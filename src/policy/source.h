/* What reading policy files needs at every step: memory that lasts as long as the policies do, and
 * the places that messages name. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"

/* Blocks that are freed together. Zeroed, it is empty. */
struct arena {
    struct arena_block *last;
};

void arena_free(struct arena *arena);
/* The bytes are zeroed. */
void *arena_take(struct arena *arena, size_t size, struct error *err);
char *arena_text(struct arena *arena, const char *text, struct error *err);
#define ARENA_NEW(arena, type, err) ((struct type *)arena_take(arena, sizeof(struct type), err))

struct spot {
    const char *file;
    int line;
    int column;
};

/* Each evaluates to -1, and starts the error with file:line:column. */
#define spot_wrap(err, spot) error_wrap(err, "%s:%d:%d", (spot).file, (spot).line, (spot).column)
#define spot_fail(err, spot, ...) (error_fill(err, EINVAL, __VA_ARGS__), spot_wrap(err, spot))
#define spot_warn(reporter, spot, fmt, ...) \
    report(reporter, "%s:%d:%d: " fmt, (spot).file, (spot).line, (spot).column, ##__VA_ARGS__)

/* Says that there is no `what` called `word`, and suggests the nearest of the NULL-terminated
 * `names`, which may be NULL. */
void source_fill_unknown(struct error *err, const char *what, const char *word,
                         const char *const *names);
#define source_unknown(err, what, word, names) \
    (source_fill_unknown(err, what, word, names), error_result())
/* The position of `word`, in any case, among such names, or -1. */
int source_find(const char *word, const char *const *names);
/* The same, or fails as source_unknown() does. */
int source_choose(const char *what, const char *word, const char *const *names, struct error *err);

enum { WHOLE_SHARE = 1000000 };

/* Reads "85%" as millionths. */
int source_share(const char *text, int64_t *share, struct error *err);
int source_switch(const char *text, bool *is_on, struct error *err);
