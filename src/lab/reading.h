/* The parts of spec_read(), and the checked values that they take from a document. Each function
 * that takes a `key` leaves its result alone if the map lacks it. */
#pragma once

#include "lab/spec.h"

struct reading {
    struct spec *spec;
    struct error *err;
};

#define reading_refuse(r, item, fmt, ...) \
    error_set((r)->err, EINVAL, "%s:%d: " fmt, (r)->spec->file, (item)->line, ##__VA_ARGS__)
/* Puts the item's place before the present error. */
#define reading_wrap(r, item) error_wrap((r)->err, "%s:%d", (r)->spec->file, (item)->line)

/* Gives `text`, which may be NULL after a failure, to the spec. */
const char *reading_keep(struct reading *r, char *text);
void *reading_array(struct reading *r, size_t count, size_t size);

/* A list's members, or a lone value as a list of one. Null has none. */
size_t item_member_count(const struct item *item);
const struct item *item_member(const struct item *item, size_t i);

int read_keys(struct reading *r, const struct item *map, const char *what, const char *const *keys);
/* The index of `word` in `choices`. */
int read_choice(struct reading *r, const struct item *item, const char *word, const char *what,
                const char *const *choices);
/* Which of `keys` the map has. It must have exactly one. */
int read_one_of(struct reading *r, const struct item *map, const char *const *keys);

enum value_kind {
    VALUE_TEXT,
    VALUE_WORD, /* this and the following have ${VARIABLE} expanded */
    VALUE_NAME, /* as for a host */
    VALUE_PACKAGE,
    VALUE_FILE,
    VALUE_DIRECTORY,
};

const char *read_value(struct reading *r, const struct item *item, enum value_kind kind);
int read_at(struct reading *r, const struct item *map, const char *key, enum value_kind kind,
            const char **value);
int read_list(struct reading *r, const struct item *map, const char *key, enum value_kind kind,
              struct strings *values);
/* Commands, or {file: PATH}. */
int read_script(struct reading *r, const struct item *item, const char **script);
const char *read_script_file(struct reading *r, const struct item *path);
int read_count(struct reading *r, const struct item *map, const char *key, int most, int *count);
int read_flag(struct reading *r, const struct item *map, const char *key, bool *flag);
int read_size(struct reading *r, const struct item *item, int64_t least, int64_t *bytes);
int read_duration(struct reading *r, const struct item *map, const char *key, int64_t *ms);

int read_software(struct reading *r, const struct item *list);
int read_namespaces(struct reading *r, const struct item *document);
int read_nodes(struct reading *r, const struct item *document);
int read_roles(struct reading *r, const struct item *roles, struct group *group);
