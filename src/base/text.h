/* Reading text as people save it, and showing bytes safely. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

char *text_format(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Frees *slot and puts a copy of `text`, which may be NULL, there. */
int text_replace(char **slot, const char *text, struct error *err);
bool text_starts_with(const char *text, const char *prefix);
/* Reads a whole string of decimal digits that is at most `max`. */
bool text_to_number(const char *text, int64_t max, int64_t *number);

/* The length of the valid UTF-8 character at `text`, or 0. */
size_t text_utf8_length(const char *text);
/* Appends `text` with control characters and invalid UTF-8 as \xNN, safe for terminals and logs. */
void text_escape(struct buffer *out, const char *text);
/* Writes `prefix`, the escaped `text` and a newline in one piece. */
void text_print_line(FILE *stream, const char *prefix, const char *text);

/* The member of the NULL-terminated `names` that `word` is probably a slip for, or NULL. */
const char *text_nearest(const char *word, const char *const *names);

/* Splits text into lines. Skips a byte order mark; LF and CRLF end a line, and so does CR in
 * a text that has no LF. */
struct lines {
    const char *next;
    const char *end;
    char terminator;
    int number; /* of the line last returned, from 1 */
};

/* Refuses UTF-16, which would otherwise read as a file with nothing in it. */
int lines_begin(struct lines *lines, const char *text, size_t length, struct error *err);
bool lines_next(struct lines *lines, const char **line, size_t *length);

/* The length of the blank (space, tab or no-break space) at `at`, or 0. */
size_t text_blank_length(const char *at, const char *end);
const char *text_skip_blanks(const char *at, const char *end);
