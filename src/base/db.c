#include <string.h>
#include <sys/param.h>

#include "base/db_backend.h"
#include "base/pool.h"
#include "base/text.h"

struct db *db_create(const struct db_backend *backend, size_t state_size, const char *sql,
                     struct error *err)
{
    struct db *db = calloc(1, sizeof(*db) + state_size);
    if (!db) {
        error_memory(err);
        return NULL;
    }
    db->backend = backend;
    db->state = db + 1;
    db->sql = sql;
    pthread_mutex_init(&db->lock, NULL);
    return db;
}

void db_close(struct db *db)
{
    for (size_t i = 0; i < DB_MOST_STATEMENTS; i++) {
        db->backend->forget(db->statements[i].prepared);
        free(db->statements[i].sql);
    }
    db->backend->close(db->state);
    free(db);
}

int db_refuse_format(int64_t found, struct error *err)
{
    return error_set(err, EPROTO, "a newer millrace wrote it, in format %d; upgrade this one",
                     (int)found);
}

char *db_part(const char *sql, const char *name, struct error *err)
{
    char marker[64];
    snprintf(marker, sizeof(marker), "-- name: %s\n", name);
    const char *start = strstr(sql, marker);
    if (!start) {
        error_set(err, ENOENT, "database: no statement is named %s", name);
        return NULL;
    }
    const char *end = strstr(start + 1, "-- name: ");
    return text_format(err, "%.*s", end ? (int)(end - start) : (int)strlen(start), start);
}

int db_script(struct db *db, const char *name, struct error *err)
{
    AUTO_FREE char *sql = db_part(db->sql, name, err);
    HOLD(&db->lock);
    return sql ? db->backend->script(db->state, sql, err) : -1;
}

static struct db_statement *find_statement(struct db *db, const char *name, struct error *err)
{
    struct db_statement *end = db->statements + DB_MOST_STATEMENTS;
    struct db_statement *at;
    /* Names are literals, so the same call comes with the same address. */
    for (at = db->statements; at < end && at->name; at++)
        if (at->name == name)
            return at;
    for (at = db->statements; at < end && at->name; at++)
        if (strcmp(at->name, name) == 0)
            return at;
    if (at == end)
        error_set(err, ENOMEM, "database: there are too many statements");
    if (at == end || !(at->sql = db_part(db->sql, name, err)))
        return NULL;
    at->name = name;
    return at;
}

struct single {
    db_visitor *visit;
    void *context;
};

static int visit_single(void *context, size_t set, struct db_row *row, struct error *err)
{
    const struct single *single = context;
    return single->visit(single->context, row, err);
}

struct db_each db_one_set(const struct db_value *args)
{
    static const struct db_value none;
    struct db_each each = {.args = args ? args : &none, .count = 1};
    while (each.args[each.width].type != DB_END)
        each.width++;
    return each;
}

static int run_single(struct db *db, struct db_statement *statement, const struct db_value *args,
                      struct single single, struct error *err)
{
    struct db_call call = {.each = db_one_set(args)};
    call.each.visit = single.visit ? visit_single : NULL;
    call.each.context = &single;
    if (db->backend->run(db->state, statement, &call, err) < 0)
        return -1;
    db->changes = call.changes;
    return (int)MIN(call.rows, INT32_MAX);
}

int db_run(struct db *db, const char *name, const struct db_value *args, db_visitor *visit,
           void *context, struct error *err)
{
    HOLD(&db->lock);
    struct db_statement *statement = find_statement(db, name, err);
    return statement ? run_single(db, statement, args, (struct single){visit, context}, err) : -1;
}

int db_run_text(struct db *db, const char *sql, const struct db_value *args, db_visitor *visit,
                void *context, struct error *err)
{
    struct db_statement statement = {.sql = (char *)sql};
    HOLD(&db->lock);
    int rows = run_single(db, &statement, args, (struct single){visit, context}, err);
    db->backend->forget(statement.prepared);
    return rows;
}

int db_run_each(struct db *db, const char *name, const struct db_each *each, struct error *err)
{
    HOLD(&db->lock);
    struct db_statement *statement = find_statement(db, name, err);
    if (!statement || each->count == 0)
        return statement ? 0 : -1;
    return db->backend->run(db->state, statement, &(struct db_call){.each = *each}, err);
}

int db_changes(struct db *db)
{
    HOLD(&db->lock);
    return db->changes;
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
    return row->value(row->source, column).number;
}

const char *db_row_bytes(struct db_row *row, int column, size_t *length)
{
    struct db_value value = row->value(row->source, column);
    *length = value.length;
    return value.bytes ? value.bytes : "";
}

void db_row_values(struct db_row *row, struct db_value *values, int room)
{
    for (int i = 0; i < row->columns && i < room; i++) {
        values[i] = row->value(row->source, i);
        if (values[i].type == DB_END)
            values[i] = db_int(0);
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
