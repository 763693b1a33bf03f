#include "config/state_db.h"

#include "base/dir.h"
#include "base/path.h"

char *state_db_file(const struct config *config, const struct state_db *which, struct error *err)
{
    return path_join(config->manager.state_directory, which->file, err);
}

static struct db *open_schema(const struct config *config, const struct state_db *which,
                              struct error *err)
{
    AUTO_FREE char *file = state_db_file(config, which, err);
    struct db_target target = {config->catalog.postgres, config->catalog.term, file, false, false};
    struct db *db = file ? db_connect(&which->schema, &target, err) : NULL;
    if (!db)
        error_wrap(err, "PostgreSQL's schema %s", which->schema.name);
    return db;
}

struct db *state_db_open(const struct config *config, const struct state_db *which,
                         struct error *err)
{
    if (config->catalog.postgres)
        return open_schema(config, which, err);
    AUTO_FD int dir = dir_open_private(config->manager.state_directory, err);
    struct db *db =
        dir < 0 ? NULL : db_open(dir, which->file, which->sqlite_sql, which->schema.version, err);
    if (!db && dir >= 0)
        error_wrap(err, "%s", config->manager.state_directory);
    return db;
}
