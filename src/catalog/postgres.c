/* The catalog in a schema of a PostgreSQL database, with advisory locks for its writer. Those
 * belong to the connection, so a writer that has lost them can commit nothing. */
#include "base/db_postgres.h"
#include "base/text.h"
#include "catalog/backend.h"
#include "catalog/lock.h"

extern const char catalog_postgres_sql[];

const struct db_schema catalog_schema = {"millrace_catalog", catalog_postgres_sql, CATALOG_FORMAT};

static int try_lock(void *db, struct error *err)
{
    int64_t is_taken = 0;
    return db_run(db, "try_lock", NULL, db_take_int, &is_taken, err) < 0 ? -1 : (int)is_taken;
}

static void show(void *db, enum lock_sign sign, bool is_on)
{
    struct error ignored;
    db_run(db, is_on ? "show" : "hide", DB_ARGS(db_int(sign)), NULL, NULL, &ignored);
}

static bool another_shows(void *db, enum lock_sign sign)
{
    struct error ignored;
    return db_run(db, "others_showing", DB_ARGS(db_int(sign)), NULL, NULL, &ignored) > 0;
}

static void name_holder(void *db, struct buffer *name)
{
    struct error ignored;
    db_run(db, "holder", NULL, db_take_bytes, name, &ignored);
}

static int open_postgres(struct connection *connection, const struct catalog_config *config,
                         enum catalog_access access, struct error *err)
{
    static const struct lock_kind kind = {try_lock, show, another_shows, name_holder};
    struct db_target target = {config->postgres, config->term, config->file,
                               .must_exist = access == CATALOG_READ, .is_one_session = true};
    AUTO_FREE char *described = db_describe(config->postgres, err);
    if (!described || !(connection->place = text_format(err, "in %s", described)) ||
        !(connection->db = db_connect(&catalog_schema, &target, err)))
        return -1;
    if (access == CATALOG_READ)
        return db_script(connection->db, "open_to_read", err);
    connection->lock = 0;
    return lock_take(&kind, connection->db, access, err);
}

/* The server would free the locks by itself, but only a moment after the connection has closed. */
static void close_postgres(struct connection *connection)
{
    struct error ignored;
    if (connection->lock >= 0)
        db_script(connection->db, "unlock", &ignored);
    cleanup_db(&connection->db);
}

const struct catalog_backend catalog_postgres = {open_postgres, close_postgres, db_run_each};
