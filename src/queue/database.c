#include "queue/database.h"

#include "base/dir.h"

extern const char requests_sql[];

enum { QUEUE_FORMAT = 1 };

struct db *database_open(const struct config *config, struct error *err)
{
    const char *directory = config->manager.state_directory;
    AUTO_FD int dir = dir_open_private(directory, err);
    struct db *db = dir < 0 ? NULL : db_open(dir, "queue.db", requests_sql, QUEUE_FORMAT, err);
    if (!db && dir >= 0)
        error_wrap(err, "%s", directory);
    return db;
}
