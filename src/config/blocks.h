/* The block language:
 *
 *     # A comment; so is // this.
 *     block {
 *         name = value;
 *         other = "a quoted value"
 *     }
 *
 * A setting ends at ';', at '}' or with its line. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"

struct block {
    char *name;
    char *value; /* NULL for a block, which has children instead */
    int line;
    int column;
    struct block *children;
    struct block *next;
};

/* Returns a nameless block that holds the whole text. Errors start with `file`:line:column. */
struct block *blocks_parse(const char *file, const char *text, size_t length, struct error *err);
void blocks_free(struct block *block);
DEFINE_AUTO(block, blocks_free)

/* Case does not matter, and '-' is '_'. */
bool blocks_is_named(const char *written, const char *name);
