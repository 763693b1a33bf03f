/* Rows on stdout, as an aligned table, as JSON or as CSV. JSON and CSV are streamed, and hold exact
 * numbers; an aligned table is kept in memory until it ends, so it must be short. */
#pragma once

#include "base/buffer.h"

enum sheet_format { SHEET_TEXT, SHEET_JSON, SHEET_CSV };

/* clang-format off */
#define SHEET_OPTIONS {"json", no_argument, NULL, 'J'}, {"csv", no_argument, NULL, 'C'}
/* clang-format on */

/* The format after `option`, which may be one of those. */
enum sheet_format sheet_option(int option, enum sheet_format format);

enum column_kind {
    COLUMN_TEXT,   /* bytes */
    COLUMN_NUMBER, /* unsigned */
    COLUMN_SIZE,   /* in bytes */
    COLUMN_TIME,   /* in milliseconds since 1970, by its bits */
    COLUMN_BAR,    /* drawn in proportion to the column's highest number, in a table only */
};

/* A list of these ends with {0}. Names go in the first column: a spreadsheet that splits at
 * semicolons respects quotes only at the start of a line. */
struct column {
    const char *name;    /* in JSON and CSV */
    const char *heading; /* NULL: an aligned table leaves it out */
    enum column_kind kind;
};

union cell {
    const char *text;
    uint64_t number;
};

/* One output, which may hold several tables. Set `format`, and leave the rest zeroed. */
struct sheet {
    enum sheet_format format;
    const struct column *columns;
    int members; /* tables and facts so far */
    int64_t rows;
    struct strings cells;
    uint64_t longest_bar;
    bool has_failed;
};

/* In JSON the output is one object, and `name` is the member that holds the rows. */
void sheet_begin(struct sheet *sheet, const char *name, const struct column *columns);
void sheet_row(struct sheet *sheet, const union cell *cells);
void sheet_end(struct sheet *sheet);
/* A member of its own in JSON, and nothing otherwise. */
void sheet_fact(struct sheet *sheet, const char *name, int64_t value);
/* Ends the output. Fails if memory ran out on the way. */
int sheet_finish(struct sheet *sheet, struct error *err);
