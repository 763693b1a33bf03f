/* A struct db in a schema of a PostgreSQL database.
 *
 * Of its SQL, the part "schema" runs once, to make the tables, and "open" on each connection.
 * A part "additions", if there is one, makes what an older release did not, and can ignore.
 * Parameters and columns are bigint or bytea. Two comment lines change how a statement is run:
 *
 *   -- arrays     Each parameter is an array, with an element for each set of db_run_each(). The
 *                 first column of a result is the number of its set, from 1, and is hidden from the
 *                 visitor. Each such row counts as a change.
 *   -- streamed   Its rows are not gathered in memory first.
 *
 * A statement that fails aborts its transaction: all that follow fail, until a ROLLBACK. The same
 * goes for a connection that breaks, which is made again by the first call after that. */
#pragma once

#include "base/db.h"

struct db_schema {
    const char *name;
    const char *sql;
    int version;
};

struct db_target {
    const char *server; /* a connection string or a URL */
    /* Unless it is 0, nothing more can be done once a later term has begun (base/election.h). */
    int64_t term;
    /* May be NULL. While this SQLite file exists the schema is not made, as it would hide it. */
    const char *former_file;
    bool must_exist;     /* fails with ENOENT, and makes no schema */
    bool is_one_session; /* it holds locks or a snapshot, and so never connects again */
};

/* Borrows `schema`. Refuses one whose format is newer than its version. */
struct db *db_connect(const struct db_schema *schema, const struct db_target *target,
                      struct error *err);
/* Names the database in messages, without any password. For the caller to free. */
char *db_describe(const char *server, struct error *err);

/* Fails with EBUSY if a process has that SQLite file open. */
int db_require_unused(const char *file, struct error *err);

#define DB_MOVED_ENDING ".moved"

/* Copies all tables of an SQLite file into a new schema, in one transaction that also reads them
 * back and compares them. Then it adds DB_MOVED_ENDING to the file's name. It may be killed at any
 * point, and called again. Returns the number of rows. */
int64_t db_move(const char *file, const struct db_schema *schema, const char *server,
                struct error *err);
