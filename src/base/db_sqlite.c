#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>

#include "base/db_backend.h"
#include "base/path.h"
#include "base/text.h"

struct sqlite {
    sqlite3 *handle;
    int dir;
};

static int keep_path(sqlite3_vfs *vfs, const char *path, int room, char *out)
{
    return snprintf(out, (size_t)room, "%s", path) < room ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* SQLite resolves a path from the root down. A user's actor may not cross the cache's root, and
 * reaches its database only by /proc/self/fd, so this VFS takes paths as they are given. */
static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    /* Counting allocations takes a lock that all databases share. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    vfs = *sqlite3_vfs_find(NULL);
    vfs.zName = "millrace";
    vfs.xFullPathname = keep_path;
    sqlite3_vfs_register(&vfs, 0);
}

static int failure(struct sqlite *db, struct error *err)
{
    int status = sqlite3_errcode(db->handle);
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
        return error_set(err, EBADMSG, "database: %s", sqlite3_errmsg(db->handle));
    int cause = sqlite3_system_errno(db->handle);
    if ((status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && cause != 0)
        return error_set(err, EIO, "database: %s: %s", sqlite3_errmsg(db->handle), strerror(cause));
    int code = status == SQLITE_FULL ? ENOSPC : EIO;
    return error_set(err, code, "database: %s", sqlite3_errmsg(db->handle));
}

static int run_script(void *state, const char *sql, struct error *err)
{
    struct sqlite *db = state;
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : failure(db, err);
}

static struct db_value read_column(void *statement, int column)
{
    sqlite3_value *value = sqlite3_column_value(statement, column);
    int type = sqlite3_value_type(value);
    if (type != SQLITE_BLOB && type != SQLITE_TEXT)
        return (struct db_value){type == SQLITE_NULL ? DB_END : DB_INT, sqlite3_value_int64(value),
                                 NULL, 0};
    const void *bytes = sqlite3_value_blob(value);
    return db_bytes(bytes ? bytes : "", (size_t)sqlite3_value_bytes(value));
}

static int run_set(struct sqlite *db, sqlite3_stmt *statement, struct db_call *call, size_t set,
                   struct error *err)
{
    const struct db_each *each = &call->each;
    const struct db_value *args = each->args + set * each->width;
    for (int i = 0; (size_t)i < each->width; i++) {
        int status = args[i].type == DB_INT
                         ? sqlite3_bind_int64(statement, i + 1, args[i].number)
                         : sqlite3_bind_blob64(statement, i + 1, args[i].bytes ? args[i].bytes : "",
                                               args[i].length, SQLITE_STATIC);
        if (status != SQLITE_OK)
            return failure(db, err);
    }
    for (int status; (status = sqlite3_step(statement)) != SQLITE_DONE; call->rows++) {
        if (status != SQLITE_ROW)
            return failure(db, err);
        struct db_row row = {sqlite3_column_count(statement), statement, read_column};
        if (each->visit && each->visit(each->context, set, &row, err) < 0)
            return -1;
    }
    call->changes = sqlite3_changes(db->handle);
    if (each->changes)
        each->changes[set] = call->changes;
    return 0;
}

static int run(void *state, struct db_statement *statement, struct db_call *call, struct error *err)
{
    struct sqlite *db = state;
    sqlite3_stmt *prepared = statement->prepared;
    if (!prepared &&
        sqlite3_prepare_v2(db->handle, statement->sql, -1, &prepared, NULL) != SQLITE_OK)
        return failure(db, err);
    statement->prepared = prepared;
    int result = 0;
    for (size_t set = 0; result == 0 && set < call->each.count; set++) {
        result = run_set(db, prepared, call, set, err);
        sqlite3_reset(prepared);
    }
    sqlite3_clear_bindings(prepared);
    return result;
}

static void forget(void *prepared)
{
    sqlite3_finalize(prepared);
}

static void close_sqlite(void *state)
{
    struct sqlite *db = state;
    sqlite3_close(db->handle);
    close_fd(&db->dir);
}

static int take_version(void *version, int columns, char **values, char **names)
{
    return !text_to_number(values[0], INT32_MAX, version);
}

static int check_version(struct sqlite *db, int version, struct error *err)
{
    int64_t found = 0;
    if (sqlite3_exec(db->handle, "PRAGMA user_version", take_version, &found, NULL) != SQLITE_OK)
        return failure(db, err);
    if (found > version)
        return db_refuse_format(found, err);
    if (sqlite3_db_readonly(db->handle, "main"))
        return 0;
    char stamp[80];
    snprintf(stamp, sizeof(stamp), "PRAGMA synchronous = 0; PRAGMA user_version = %d", version);
    if (found == 0 && sqlite3_exec(db->handle, stamp, NULL, NULL, NULL) != SQLITE_OK)
        return failure(db, err);
    return 0;
}

static int connect_db(struct sqlite *db, int dir, const char *name, int flags, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    if (name && (db->dir = fcntl(dir, F_DUPFD_CLOEXEC, 3)) < 0)
        return error_sys(err, "database");
    AUTO_FREE char *path = path_join(name ? path_of_fd(db->dir).text : "", name ? name : "", err);
    if (!path)
        return -1;
    if (sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, "millrace") != SQLITE_OK)
        return failure(db, err);
    sqlite3_busy_timeout(db->handle, 30000);
    return 0;
}

static struct db *open_db(int dir, const char *name, const char *sql, int version, int flags,
                          struct error *err)
{
    static const struct db_backend backend = {run, run_script, forget, close_sqlite};
    AUTO(db) db = db_create(&backend, sizeof(struct sqlite), sql, err);
    if (!db)
        return NULL;
    struct sqlite *sqlite = db->state;
    sqlite->dir = -1;
    if (connect_db(sqlite, dir, name, flags, err) < 0 || check_version(sqlite, version, err) < 0 ||
        (flags != SQLITE_OPEN_READONLY && db_script(db, "open", err) < 0)) {
        error_wrap(err, "%s", name ? name : "temporary table");
        return NULL;
    }
    return TAKE(db);
}

struct db *db_open(int dir, const char *name, const char *sql, int version, struct error *err)
{
    return open_db(dir, name, sql, version, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err);
}

struct db *db_open_to_read(int dir, const char *name, const char *sql, int version,
                           struct error *err)
{
    if (faccessat(dir, name, R_OK, AT_EACCESS) == 0)
        return open_db(dir, name, sql, version, SQLITE_OPEN_READONLY, err);
    error_sys(err, "%s", name);
    return NULL;
}
