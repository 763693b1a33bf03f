/* The block language:
 *
 *     # A comment; so is // this.
 *     block {
 *         name = value;
 *         other = "a quoted value"
 *     }
 *
 * A setting ends at ';', at '}' or with its line.
 *
 * Policies are in robinhood's language, where quotes, comments and the end of a value follow other
 * rules. Their blocks may stand among these, and are passed over; policy/lexer.h reads them. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/text.h"

struct block {
    char *name;
    char *value; /* NULL for a block, which has children instead */
    int line;
    int column;
    const char *policy_start, *policy_end; /* in the text, if it is a policy's block or %include */
    struct block *children;
    struct block *next;
};

/* Returns a nameless block that holds the whole text. Errors start with `file`:line:column. */
struct block *blocks_parse(const char *file, const char *text, size_t length, struct error *err);
void blocks_free(struct block *block);
DEFINE_AUTO(block, blocks_free)

/* Case does not matter, and '-' is '_'. */
bool blocks_is_named(const char *written, const char *name);

/* Overwrites with blanks all of `text` but its policy blocks, which keep their lines and columns.
 */
int blocks_keep_policies(const char *file, struct buffer *text, struct error *err);
/* lines_begin(), and refuses what is not text. */
int blocks_begin_text(const char *file, const char *text, size_t length, struct lines *lines,
                      struct error *err);
