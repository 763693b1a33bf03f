#include "base/db.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>

#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"

enum { MOST_STATEMENTS = 64 };

struct db {
    sqlite3 *handle;
    int dir;
    const char *sql;
    pthread_mutex_t lock;
    struct {
        const char *name;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];
};

struct db_row {
    sqlite3_stmt *statement;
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

static int failure(struct db *db, struct error *err)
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

static char *find_part(const struct db *db, const char *name, struct error *err)
{
    char marker[64];
    snprintf(marker, sizeof(marker), "-- name: %s\n", name);
    const char *start = strstr(db->sql, marker);
    if (!start) {
        error_set(err, ENOENT, "database: no statement is named %s", name);
        return NULL;
    }
    const char *end = strstr(start + 1, "-- name: ");
    return text_format(err, "%.*s", end ? (int)(end - start) : (int)strlen(start), start);
}

int db_script(struct db *db, const char *name, struct error *err)
{
    AUTO_FREE char *sql = find_part(db, name, err);
    if (!sql)
        return -1;
    HOLD(&db->lock);
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : failure(db, err);
}

static int take_version(void *version, int columns, char **values, char **names)
{
    return !text_to_number(values[0], INT32_MAX, version);
}

static int check_version(struct db *db, int version, struct error *err)
{
    int64_t found = 0;
    if (sqlite3_exec(db->handle, "PRAGMA user_version", take_version, &found, NULL) != SQLITE_OK)
        return failure(db, err);
    if (found > version)
        return error_set(err, EPROTO, "a newer millrace wrote it, in format %d; upgrade this one",
                         (int)found);
    if (sqlite3_db_readonly(db->handle, "main"))
        return 0;
    char stamp[80];
    snprintf(stamp, sizeof(stamp), "PRAGMA synchronous = 0; PRAGMA user_version = %d", version);
    if (found == 0 && sqlite3_exec(db->handle, stamp, NULL, NULL, NULL) != SQLITE_OK)
        return failure(db, err);
    return 0;
}

static int connect_db(struct db *db, int dir, const char *name, int flags, struct error *err)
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
    AUTO(db) db = calloc(1, sizeof(*db));
    if (!db) {
        error_memory(err);
        return NULL;
    }
    db->dir = -1;
    db->sql = sql;
    pthread_mutex_init(&db->lock, NULL);
    if (connect_db(db, dir, name, flags, err) < 0 || check_version(db, version, err) < 0 ||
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

void db_close(struct db *db)
{
    for (size_t i = 0; i < MOST_STATEMENTS; i++)
        sqlite3_finalize(db->prepared[i].statement);
    sqlite3_close(db->handle);
    close_fd(&db->dir);
    free(db);
}

static sqlite3_stmt *prepare(struct db *db, const char *name, struct error *err)
{
    /* Names are literals, so the same call comes with the same address. */
    for (size_t i = 0; i < MOST_STATEMENTS && db->prepared[i].name; i++)
        if (db->prepared[i].name == name)
            return db->prepared[i].statement;
    size_t i = 0;
    while (i < MOST_STATEMENTS - 1 && db->prepared[i].name &&
           strcmp(db->prepared[i].name, name) != 0)
        i++;
    if (db->prepared[i].name && strcmp(db->prepared[i].name, name) == 0)
        return db->prepared[i].statement;

    AUTO_FREE char *sql = find_part(db, name, err);
    sqlite3_stmt *statement;
    if (!sql)
        return NULL;
    if (sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL) != SQLITE_OK) {
        failure(db, err);
        return NULL;
    }
    sqlite3_finalize(db->prepared[i].statement);
    db->prepared[i].name = name;
    return db->prepared[i].statement = statement;
}

static int step_all(struct db *db, sqlite3_stmt *statement, db_visitor *visit, void *context,
                    struct error *err)
{
    for (int rows = 0;; rows++) {
        int status = sqlite3_step(statement);
        if (status != SQLITE_ROW)
            return status == SQLITE_DONE ? rows : failure(db, err);
        if (visit && visit(context, &(struct db_row){statement}, err) < 0)
            return -1;
    }
}

/* It binds `args` up to DB_END, or `most` of them. */
static int run_once(struct db *db, sqlite3_stmt *statement, const struct db_value *args,
                    size_t most, db_visitor *visit, void *context, struct error *err)
{
    for (int i = 0; args && (size_t)i < most && args[i].type != DB_END; i++) {
        int status = args[i].type == DB_INT
                         ? sqlite3_bind_int64(statement, i + 1, args[i].number)
                         : sqlite3_bind_blob64(statement, i + 1, args[i].bytes ? args[i].bytes : "",
                                               args[i].length, SQLITE_STATIC);
        if (status != SQLITE_OK)
            return failure(db, err);
    }
    int rows = step_all(db, statement, visit, context, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return rows;
}

int db_run(struct db *db, const char *name, const struct db_value *args, db_visitor *visit,
           void *context, struct error *err)
{
    HOLD(&db->lock);
    sqlite3_stmt *statement = prepare(db, name, err);
    return statement ? run_once(db, statement, args, SIZE_MAX, visit, context, err) : -1;
}

struct set_visit {
    const struct db_each *each;
    size_t set;
};

static int visit_set(void *context, struct db_row *row, struct error *err)
{
    const struct set_visit *at = context;
    return at->each->visit(at->each->context, at->set, row, err);
}

int db_run_each(struct db *db, const char *name, const struct db_each *each, struct error *err)
{
    HOLD(&db->lock);
    sqlite3_stmt *statement = prepare(db, name, err);
    for (size_t set = 0; statement && set < each->count; set++) {
        if (run_once(db, statement, each->args + set * each->width, each->width,
                     each->visit ? visit_set : NULL, &(struct set_visit){each, set}, err) < 0)
            return -1;
        if (each->changes)
            each->changes[set] = sqlite3_changes(db->handle);
    }
    return statement ? 0 : -1;
}

int db_changes(struct db *db)
{
    HOLD(&db->lock);
    return sqlite3_changes(db->handle);
}

struct db_value db_int(int64_t number)
{
    return (struct db_value){.type = DB_INT, .number = number};
}

struct db_value db_bytes(const void *bytes, size_t length)
{
    return (struct db_value){.type = DB_BYTES, .bytes = bytes, .length = length};
}

struct db_value db_text(const char *text)
{
    return db_bytes(text, strlen(text));
}

int64_t db_row_int(struct db_row *row, int column)
{
    return sqlite3_column_int64(row->statement, column);
}

const char *db_row_bytes(struct db_row *row, int column, size_t *length)
{
    const char *bytes = sqlite3_column_blob(row->statement, column);
    *length = (size_t)sqlite3_column_bytes(row->statement, column);
    return bytes ? bytes : "";
}

void db_row_values(struct db_row *row, struct db_value *values, int room)
{
    int count = sqlite3_column_count(row->statement);
    for (int i = 0; i < count && i < room; i++) {
        sqlite3_value *value = sqlite3_column_value(row->statement, i);
        int type = sqlite3_value_type(value);
        if (type == SQLITE_BLOB || type == SQLITE_TEXT) {
            const void *bytes = sqlite3_value_blob(value);
            values[i] = db_bytes(bytes ? bytes : "", (size_t)sqlite3_value_bytes(value));
        } else {
            values[i] = db_int(sqlite3_value_int64(value));
        }
    }
}

int db_take_int(void *context, struct db_row *row, struct error *err)
{
    *(int64_t *)context = db_row_int(row, 0);
    return 0;
}

int db_take_bytes(void *context, struct db_row *row, struct error *err)
{
    size_t length;
    const char *bytes = db_row_bytes(row, 0, &length);
    buffer_add(context, bytes, length);
    return buffer_check(context, err);
}

int db_take_strings(void *context, struct db_row *row, struct error *err)
{
    size_t length;
    const char *bytes = db_row_bytes(row, 0, &length);
    return strings_addf(context, err, "%.*s", (int)length, bytes);
}
