/* A database of the manager's: a file in its state directory, or where the catalog is in
 * PostgreSQL, a schema beside that. */
#pragma once

#include "base/db_postgres.h"
#include "config/config.h"

struct state_db {
    const char *file;
    const char *sqlite_sql;
    struct db_schema schema; /* its version is the file's too */
};

/* Makes it if need be. */
struct db *state_db_open(const struct config *config, const struct state_db *which,
                         struct error *err);
/* Where its file is or would be, for the caller to free. */
char *state_db_file(const struct config *config, const struct state_db *which, struct error *err);
