/* What the unit suites share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/text.h"

#define assert_has(text, part)                           \
    do {                                                 \
        if (!strstr(text, part))                         \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

/* A seeded generator, so that a failure can be repeated. */
static inline uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

/* Appends up to `most` bytes, none of them NUL, drawn from `alphabet`, or if that is NULL from all.
 */
static inline void add_random_text(struct buffer *text, const char *alphabet, size_t most,
                                   uint64_t *state)
{
    buffer_add_text(text, "");
    for (size_t count = next_random(state) % (most + 1); count > 0; count--) {
        uint64_t draw = next_random(state);
        unsigned char byte = alphabet ? (unsigned char)alphabet[draw % strlen(alphabet)]
                                      : (unsigned char)(draw % 255 + 1);
        buffer_add(text, &byte, 1);
    }
}
