/* Rows that outlive their query, so that whoever gets them may use the database. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/db.h"

enum { ROW_COLUMNS = 40 };

/* The bytes of each column end with a NUL that its length does not count. */
struct row {
    struct db_value at[ROW_COLUMNS + 1];
    struct buffer storage;
};

void row_free(struct row *row);
#define AUTO_ROW __attribute__((cleanup(row_free))) struct row

/* Returns 1, or 0 if the query gives no row. */
int row_fetch(struct db *db, const char *name, const struct db_value *args, struct row *row,
              struct error *err);
/* `columns` end with DB_END. */
int row_copy(const struct db_value *columns, struct row *row, struct error *err);

/* Visits what the query gave at the start, which waits in a file if it is much. Returns 1 if there
 * was any row. */
typedef int row_visitor(void *context, const struct db_value *columns, struct error *err);
int rows_each(struct db *db, const char *name, const struct db_value *args, row_visitor *visit,
              void *context, struct error *err);

/* Rows in memory. */
int rows_add(struct buffer *out, const struct db_value *columns, struct error *err);
int rows_visit(const struct buffer *batch, row_visitor *visit, void *context, struct error *err);

/* Rows that wait in a temporary file if they are much. A zeroed one is empty. */
struct row_pile {
    struct buffer batch; /* the latest rows */
    bool is_bounded;     /* by its owner, so that memory will do where the file fails */
    bool has_given_up_file;
    bool has_file;
    int fd;
    off_t spilt;
};

int row_pile_add(struct row_pile *pile, const struct db_value *columns, struct error *err);
int64_t row_pile_bytes(const struct row_pile *pile);
int row_pile_visit(const struct row_pile *pile, row_visitor *visit, void *context,
                   struct error *err);
void row_pile_free(struct row_pile *pile);
#define AUTO_ROW_PILE __attribute__((cleanup(row_pile_free))) struct row_pile
