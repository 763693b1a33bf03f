#include "queue/database.h"

extern const char requests_sql[];
extern const char requests_postgres_sql[];

const struct state_db queue_database = {
    "queue.db", requests_sql, {"millrace_queue", requests_postgres_sql, 1}};

struct db *database_open(const struct config *config, struct error *err)
{
    return state_db_open(config, &queue_database, err);
}
