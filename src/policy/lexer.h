/* Splits policy files into lexemes, as robinhood does, and follows their includes. */
#pragma once

#include "policy/source.h"

enum lexeme_kind { LEXEME_END, LEXEME_WORD, LEXEME_QUOTED, LEXEME_SIGN };

struct lexeme {
    enum lexeme_kind kind;
    const char *text;
    struct spot spot;
    struct lexeme *next; /* NULL only after LEXEME_END */
};

struct lexer {
    struct arena *arena;
    struct strings *files; /* gets each file that was read */
    struct lexeme *first;
    struct lexeme *last;
    size_t bytes;
};

/* Adds the lexemes of `file`. With `is_settings` that is millrace.conf, and only its policy blocks
 * are read. */
int lexer_add(struct lexer *lexer, const char *file, bool is_settings, struct error *err);
/* Adds LEXEME_END, and returns the first lexeme. */
const struct lexeme *lexer_finish(struct lexer *lexer, struct error *err);
