/* JSON for names that are bytes, and for plain structs.
 *
 * JSON strings must be Unicode. A byte 0xNN that is not part of valid UTF-8 is written as the
 * private-use character U+EFNN, and so is each byte of a real U+EF80 to U+EFFF. */
#pragma once

#include <jansson.h>

#include "base/file.h"

json_t *json_bytes(const char *bytes);
/* The bytes that a JSON string stands for, for the caller to free. */
char *json_to_bytes(const json_t *string, struct error *err);

/* The same two for an array. */
json_t *json_strings(const struct strings *strings);
int json_to_strings(const json_t *array, struct strings *strings, struct error *err);

/* A member's value, or "" or 0 if it is missing or of another type. */
const char *json_text_at(const json_t *object, const char *key);
int64_t json_int_at(const json_t *object, const char *key);

json_t *json_parse(const struct buffer *text, struct error *err);
/* A NULL `value` marks the buffer as failed. */
void json_append(struct buffer *out, const json_t *value);
json_t *json_read(int dir, const char *name, struct error *err);
int json_write(int dir, const char *name, const json_t *value, enum file_safety safety,
               struct error *err);

enum field_type {
    FIELD_INT,     /* int64_t */
    FIELD_BOOL,    /* bool */
    FIELD_TEXT,    /* char *, owned, may be NULL */
    FIELD_STRINGS, /* struct strings */
    FIELD_ENUM,    /* an enum, written as names[value] */
};

/* A table of these, ended by {0}, describes a struct. */
struct field {
    const char *name;
    enum field_type type;
    size_t offset;
    const char *const *names;
};

/* clang-format off */
#define FIELD(record, member, kind) {#member, FIELD_##kind, offsetof(struct record, member), NULL}
#define FIELD_NAMED(record, member, names) \
    {#member, FIELD_ENUM, offsetof(struct record, member), names}
/* clang-format on */

/* Returns NULL when memory runs out. */
json_t *fields_to_json(const struct field *fields, const void *record);
/* Members that `object` lacks keep their values, and unknown ones are ignored. */
int fields_from_json(const struct field *fields, const json_t *object, void *record,
                     struct error *err);
/* The same two, to and from JSON text. */
void fields_append(struct buffer *out, const struct field *fields, const void *record);
int fields_parse(const struct buffer *text, const struct field *fields, void *record,
                 struct error *err);
void fields_free(const struct field *fields, void *record);
