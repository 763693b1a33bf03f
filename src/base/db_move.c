/* db_move(). A table has the same name and columns on both sides. The only names that go into a
 * statement's text are those that the schema's own SQL has just made. */
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/db_session.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

extern const char db_move_sql[];

/* Of any number of rows, in any order. */
struct digest {
    int64_t rows;
    uint64_t sum;
};

struct move {
    struct db *from;
    struct db *to;
    struct strings old_tables;
    struct digest all;
};

struct reading {
    struct db *db;
    char *select;
    struct pipeline *sink; /* may be NULL */
    struct digest digest;
};

int db_require_unused(const char *file, struct error *err)
{
    /* Every connection to a database with a log keeps a lock on it. */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    AUTO_FD int fd = open(file, O_RDWR | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0)
        return error_sys(err, "cannot open %s", file);
    if (lock.l_type == F_UNLCK)
        return 0;
    return error_set(err, EBUSY,
                     "process %d is using %s; stop the manager, and let other commands end",
                     lock.l_pid, file);
}

static int take_row(void *context, struct db_row *row, struct error *err)
{
    struct reading *reading = context;
    struct db_value values[DB_MOST_COLUMNS];
    uint64_t hash = 0;
    int count = MIN(row->columns, DB_MOST_COLUMNS);
    for (int i = 0; i < count; i++) {
        struct db_value value = values[i] = row->value(row->source, i);
        hash = value.type == DB_BYTES ? XXH3_64bits_withSeed(value.bytes, value.length, hash)
                                      : XXH3_64bits_withSeed(&value.number, sizeof(value.number),
                                                             hash + value.type + 1);
    }
    reading->digest.rows++;
    reading->digest.sum += hash;
    return reading->sink ? pipeline_copy_row(reading->sink, values, (size_t)count, err) : 0;
}

static int read_all(void *context, struct error *err)
{
    struct reading *reading = context;
    return db_run_text(reading->db, reading->select, NULL, take_row, reading, err) < 0 ? -1 : 0;
}

static int ask(struct db *db, const char *name, const struct db_value *args, struct strings *answer,
               struct error *err)
{
    AUTO_FREE char *sql = db_part(session_sql, name, err);
    return sql ? db_run_text(db, sql, args, answer ? db_take_strings : NULL, answer, err) : -1;
}

/* A column that numbers its rows goes on where it was. */
static int set_counter(struct move *move, const char *table, struct error *err)
{
    AUTO_STRINGS column = {0};
    int64_t highest = 0;
    int64_t given = 0;
    int found = ask(move->to, "counted_column", DB_ARGS(db_text(table)), &column, err);
    if (found <= 0)
        return found;
    AUTO_FREE char *sql = text_format(err, "SELECT max(\"%s\") FROM %s", *column.items, table);
    if (!sql || db_run_text(move->to, sql, NULL, db_take_int, &highest, err) < 0 ||
        (strings_contain(&move->old_tables, "sqlite_sequence") &&
         db_run(move->from, "counter", DB_ARGS(db_text(table)), db_take_int, &given, err) < 0))
        return -1;
    return ask(move->to, "set_counter",
               DB_ARGS(db_text(table), db_text(*column.items), db_int(MAX(MAX(highest, given), 1))),
               NULL, err);
}

static char *make_select(struct move *move, const char *table, struct error *err)
{
    AUTO_STRINGS columns = {0};
    AUTO_STRINGS old = {0};
    AUTO_BUFFER sql = {0};
    if (ask(move->to, "columns", DB_ARGS(db_text(table)), &columns, err) < 0 ||
        db_run(move->from, "columns", DB_ARGS(db_text(table)), db_take_strings, &old, err) < 0)
        return NULL;
    bool is_same = old.count == columns.count;
    buffer_add_text(&sql, "-- streamed\nSELECT");
    for (size_t i = 0; i < columns.count; i++) {
        is_same = is_same && strings_contain(&old, columns.items[i]);
        buffer_printf(&sql, "%s \"%s\"", i > 0 ? "," : "", columns.items[i]);
    }
    buffer_printf(&sql, " FROM %s", table);
    if (!is_same)
        error_set(err, EINVAL, "it has other columns than millrace's");
    return is_same ? buffer_take(&sql, err) : NULL;
}

static int move_table(struct move *move, const char *table, bool copies, struct error *err)
{
    AUTO_FREE char *select = make_select(move, table, err);
    AUTO_FREE char *copy = text_format(err, "COPY %s FROM STDIN (FORMAT binary)", table);
    struct pipeline *pipeline = session_pipeline(move->to);
    struct reading old = {move->from, select, copies ? pipeline : NULL, {0}};
    struct reading new = {move->to, select, NULL, {0}};
    if (!select || !copy ||
        (copies ? pipeline_copy(pipeline, copy, read_all, &old, err) : read_all(&old, err)) < 0)
        return -1;
    move->all.rows += old.digest.rows;
    move->all.sum += old.digest.sum;
    if (!copies)
        return 0;
    AUTO_FREE char *analyze = text_format(err, "ANALYZE %s", table);
    if (!analyze || read_all(&new, err) < 0 || set_counter(move, table, err) < 0)
        return -1;
    if (new.digest.rows != old.digest.rows || new.digest.sum != old.digest.sum)
        return error_set(err, EIO, "its rows read back otherwise than they were written");
    return pipeline_script(pipeline, analyze, err);
}

static int move_tables(struct move *move, bool copies, struct error *err)
{
    AUTO_STRINGS tables = {0};
    if (ask(move->to, "tables", NULL, &tables, err) < 0 ||
        db_run(move->from, "tables", NULL, db_take_strings, &move->old_tables, err) < 0)
        return -1;
    for (size_t i = 0; i < move->old_tables.count; i++) {
        const char *table = move->old_tables.items[i];
        if (!text_starts_with(table, "sqlite_") && !strings_contain(&tables, table))
            return error_set(err, EINVAL, "it has a table %s, which is not millrace's", table);
    }
    for (size_t i = 0; i < tables.count; i++)
        if (strings_contain(&move->old_tables, tables.items[i]) &&
            move_table(move, tables.items[i], copies, err) < 0)
            return error_wrap(err, "table %s", tables.items[i]);
    return 0;
}

/* The schema's comment says which rows it was given, so a move that was killed after its commit is
 * known again, even if the schema has been used since. */
static int fill_schema(struct move *move, const struct db_schema *schema, struct error *err)
{
    AUTO_BUFFER found = {0};
    char remark[80];
    int exists =
        session_begin_making(move->to, err) < 0 ? -1 : session_find_schema(move->to, &found, err);
    if (exists < 0 || (!exists && session_make_schema(move->to, err) < 0) ||
        move_tables(move, !exists, err) < 0)
        return -1;
    snprintf(remark, sizeof(remark), ", begun with %lld rows of digest %016llx",
             (long long)move->all.rows, (unsigned long long)move->all.sum);
    if (!exists)
        return session_end_making(move->to, remark, err);
    if (strcmp(remark, buffer_text(&found)) == 0)
        return 0;
    return error_set(err, EEXIST,
                     "PostgreSQL has other rows already. To keep those, remove the file; to "
                     "replace them, stop all managers and run DROP SCHEMA %s CASCADE",
                     schema->name);
}

static void move_free(struct move *move)
{
    cleanup_db(&move->from);
    cleanup_db(&move->to);
    strings_free(&move->old_tables);
}

int64_t db_move(const char *file, const struct db_schema *schema, const char *server,
                struct error *err)
{
    __attribute__((cleanup(move_free))) struct move move = {0};
    AUTO_FREE char *real = realpath(file, NULL);
    AUTO_FREE char *parent = path_parent(real ? real : file, err);
    const char *name = path_name(real ? real : file);
    AUTO_FREE char *new_name = text_format(err, "%s" DB_MOVED_ENDING, name);
    if (!parent || !new_name || db_require_unused(file, err) < 0)
        return -1;
    AUTO_FD int dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_sys(err, "cannot open %s", parent);
    struct db_target target = {.server = server, .is_one_session = true};
    if (!(move.to = session_open(schema, &target, err)) ||
        !(move.from = db_open(dir, name, db_move_sql, schema->version, err)) ||
        fill_schema(&move, schema, err) < 0)
        return error_wrap(err, "cannot move %s", file);
    if (io_rename(dir, name, dir, new_name, 0) < 0 || io_sync(dir) < 0)
        return error_sys(err, "cannot rename %s", file);
    return move.all.rows;
}
