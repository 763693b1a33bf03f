/* Growing bytes, and a growing list of strings. A zeroed struct is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* `data` is NULL or ends with a NUL that `length` does not count. Running out of memory sets
 * `failed` and makes later additions do nothing, so one buffer_check() covers them all. */
struct buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_free))) struct buffer

/* Appends `length` bytes for the caller to fill. */
char *buffer_extend(struct buffer *buffer, size_t length);
void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *fmt, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(struct buffer *buffer, size_t length);
int buffer_check(const struct buffer *buffer, struct error *err);
const char *buffer_text(const struct buffer *buffer);
/* Empties the buffer and returns its text for the caller to free. */
char *buffer_take(struct buffer *buffer, struct error *err);

/* Owns its items, which are followed by a NULL. */
struct strings {
    char **items;
    size_t count;
};

void strings_free(struct strings *strings);
#define AUTO_STRINGS __attribute__((cleanup(strings_free))) struct strings

int strings_add(struct strings *strings, const char *text, struct error *err);
int strings_addf(struct strings *strings, struct error *err, const char *fmt, ...)
    PRINTF_LIKE(3, 4);
bool strings_contain(const struct strings *strings, const char *text);
/* Sorts by bytes and drops repeats. */
void strings_sort(struct strings *strings);
bool strings_contain_sorted(const struct strings *strings, const char *text);
