/* What a database must do to hold the catalog. Only src/catalog includes this.
 *
 * A back end runs named statements, in its own dialect. sqlite.sql defines them: their names,
 * parameters and columns are the contract, and tests/unit/catalog.c checks a back end against it.
 * All arithmetic on totals, and all logic, is above this line. Calls never overlap. */
#pragma once

#include "base/db.h"
#include "catalog/catalog.h"

enum { CATALOG_FORMAT = 1, BACKEND_COLUMNS = 32 };

/* The columns are valid only during the call, which runs no other statement. */
typedef int backend_visitor(void *context, const struct db_value *columns, struct error *err);

struct connection {
    char *place;          /* for messages */
    struct strings files; /* any local ones that it keeps */
    struct db *db;
    int lock; /* the back end's own, or -1 */
};

struct catalog_backend {
    /* To write, it takes the writer's lock and makes the schema. To read, it starts a snapshot. */
    int (*open)(struct connection *connection, const struct catalog_config *config,
                enum catalog_access access, struct error *err);
    /* Also after a failure to open. The lock is free when it returns. */
    void (*close)(struct connection *connection);
    int (*run)(struct db *db, const char *statement, const struct db_each *each, struct error *err);
};

extern const struct catalog_backend catalog_sqlite;
extern const struct catalog_backend catalog_postgres;
