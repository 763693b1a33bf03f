/* What a database must do to hold the catalog. Only src/catalog includes this.
 *
 * A back end runs named statements, in its own dialect. sqlite.sql defines them: their names,
 * parameters and columns are the contract, and tests/unit/catalog.c checks a back end against it.
 * All arithmetic on totals, and all logic, is above this line. Calls never overlap. */
#pragma once

#include "base/db.h"
#include "catalog/catalog.h"

enum { BACKEND_COLUMNS = 32 };

/* The columns are valid only during the call, which runs no other statement. */
typedef int backend_visitor(void *context, const struct db_value *columns, struct error *err);

struct catalog_backend {
    /* To write, it takes the writer's lock and makes the schema. To read, it starts a snapshot.
     * It adds the paths of any local files that it keeps to `files`. */
    void *(*open)(const char *place, enum catalog_access access, struct strings *files,
                  struct error *err);
    void (*close)(void *state);
    /* Returns the number of rows that the statement gave or, with no visitor, changed. */
    int (*run)(void *state, const char *statement, const struct db_value *args,
               backend_visitor *visit, void *context, struct error *err);
};

extern const struct catalog_backend catalog_sqlite;
