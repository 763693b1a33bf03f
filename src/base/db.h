/* A database with named statements, in SQLite or (base/db_postgres.h) in PostgreSQL. Safe to share
 * between threads.
 *
 * The SQL comes from an embedded file in which a line "-- name: NAME" starts each part. The part
 * named "open" runs when the database is opened. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

struct db;

/* Opens or creates `name` in `dir`; with no name, a private database that spills to a temporary
 * file. Refuses one whose format is newer than `version`. */
struct db *db_open(int dir, const char *name, const char *sql, int version, struct error *err);
/* Opens one that exists, and changes nothing: "open" does not run. Fails with ENOENT. */
struct db *db_open_to_read(int dir, const char *name, const char *sql, int version,
                           struct error *err);
void db_close(struct db *db);
DEFINE_AUTO(db, db_close)

struct db_value {
    enum { DB_END, DB_INT, DB_BYTES } type;
    int64_t number;
    const void *bytes;
    size_t length;
};

struct db_value db_int(int64_t number);
struct db_value db_bytes(const void *bytes, size_t length);
/* Stored as bytes: names need not be UTF-8. */
struct db_value db_text(const char *text);
#define DB_ARGS(...) ((const struct db_value[]){__VA_ARGS__, {.type = DB_END}})

/* Valid only during the visitor's call, which holds the database's lock. A column is read as what
 * it is: a number has no bytes, and bytes are 0. */
struct db_row;
int64_t db_row_int(struct db_row *row, int column);
const char *db_row_bytes(struct db_row *row, int column, size_t *length);
/* Fills `values` with up to `room` columns. NULL reads as 0, and text as bytes. */
void db_row_values(struct db_row *row, struct db_value *values, int room);
typedef int db_visitor(void *context, struct db_row *row, struct error *err);

/* Runs one statement. `args` and `visit` may be NULL. Returns the number of rows it gave. */
int db_run(struct db *db, const char *name, const struct db_value *args, db_visitor *visit,
           void *context, struct error *err);
/* One statement for many sets of arguments, which a server can take in one go. */
struct db_each {
    const struct db_value *args; /* `count` sets of `width`, with no DB_END */
    size_t width;
    size_t count;
    /* May be NULL. `set` is the number of the set that gave the row. */
    int (*visit)(void *context, size_t set, struct db_row *row, struct error *err);
    void *context;
    int *changes; /* may be NULL; else it gets the number of rows that each set changed */
    /* Nobody wants its results, so a later call may report its failure. Only in a transaction. */
    bool may_lag;
};

/* The one set in `args`, which ends with DB_END or is NULL. */
struct db_each db_one_set(const struct db_value *args);
int db_run_each(struct db *db, const char *name, const struct db_each *each, struct error *err);
/* How many rows the last db_run() changed, if it was an INSERT, UPDATE or DELETE. */
int db_changes(struct db *db);
/* Runs a part that has any number of statements. */
int db_script(struct db *db, const char *name, struct error *err);

/* Visitors for the first column. The context is an int64_t, a struct buffer or a struct strings. */
db_visitor db_take_int;
db_visitor db_take_bytes;
db_visitor db_take_strings;
