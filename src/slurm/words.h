/* Splits a directive into words, with a shell's quoting but none of its expansions. */
#pragma once

#include "base/buffer.h"

/* Stands in a word for a comma that was not quoted. No line can hold it. */
#define WORD_COMMA "\n"

/* A word that starts with an unquoted '#' begins a comment. Returns where that is, or else `end`;
 * NULL on failure. Sets *continues if the text ends with a backslash, which is then dropped. */
const char *words_split(const char *text, const char *end, struct strings *words, bool *continues,
                        struct error *err);

/* Turns WORD_COMMA back into ',', in place. */
char *word_plain(char *word);
