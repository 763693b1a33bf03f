/* The grammar of policy files, with no regard to what the names mean. */
#pragma once

#include "policy/lexer.h"

enum term_kind { TERM_COMPARISON, TERM_CLASS, TERM_NOT, TERM_ALL, TERM_ANY };

/* No operator binds tighter than another, and all group to the right: `a and b or c` is
 * `a and (b or c)`. A run of one operator is one term. */
struct term {
    enum term_kind kind;
    const struct lexeme *name; /* these three are a comparison's; a class has only the first */
    const struct lexeme *sign;
    const struct lexeme *value;
    struct term *parts;
    struct term *next;
};

/* `name = value(arguments);`, or `name label { ... }` with either statements or a term in it. */
struct statement {
    const char *name;
    struct spot spot;
    const struct lexeme *value; /* NULL for a block */
    const char **arguments;     /* followed by a NULL */
    size_t argument_count;
    const struct lexeme *label;
    struct statement *children;
    struct term *term;
    struct statement *next;
};

/* Returns a nameless block that holds the whole text. */
const struct statement *syntax_parse(const struct lexeme *first, struct arena *arena,
                                     const struct reporter *warnings, struct error *err);
