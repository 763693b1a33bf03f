#include <string.h>

#include "base/db_session.h"
#include "base/file.h"
#include "base/libpq.h"
#include "base/text.h"

extern const char election_sql[];

#define FORMAT_PREFIX "millrace format "

struct session {
    struct db *db;
    const struct db_schema *schema;
    char *server;
    int64_t term;
    bool is_one_session;
    struct pipeline *pipeline; /* NULL: the last try to connect failed */
};

char *db_describe(const char *server, struct error *err)
{
    return libpq_describe(server, err);
}

static int run_part(struct pipeline *pipeline, const char *sql, const char *name, struct error *err)
{
    AUTO_FREE char *text = db_part(sql, name, err);
    return text ? pipeline_script(pipeline, text, err) : -1;
}

/* Returns 1 if it gave a row. */
static int ask(struct pipeline *pipeline, const char *sql, const char *name, struct db_value arg,
               struct error *err)
{
    AUTO_FREE char *text = db_part(sql, name, err);
    struct db_statement statement = {.sql = text};
    struct db_call call = {.each = db_one_set(DB_ARGS(arg))};
    int result = text ? pipeline_run(pipeline, &statement, &call, err) : -1;
    free(statement.prepared);
    return result < 0 ? -1 : call.rows > 0;
}

/* Whoever begins a later term ends the connections that have enlisted by then. One that enlists
 * after that sees the new term. */
static int enlist(struct pipeline *pipeline, int64_t term, struct error *err)
{
    int is_current = ask(pipeline, election_sql, "enlist", db_int(term), err);
    if (is_current > 0)
        is_current = ask(pipeline, election_sql, "is_current", db_int(term), err);
    return is_current == 0 ? error_set(err, EIO, "another manager has taken over") : is_current;
}

static int connect_session(struct session *session, struct error *err)
{
    cleanup_pipeline(&session->pipeline);
    session->pipeline = NULL;
    for (size_t i = 0; i < DB_MOST_STATEMENTS; i++)
        free(TAKE(session->db->statements[i].prepared));
    AUTO(pipeline) pipeline = pipeline_open(session->server, err);
    if (!pipeline || run_part(pipeline, session_sql, "session", err) < 0 ||
        ask(pipeline, session_sql, "enter", db_text(session->schema->name), err) < 0 ||
        (session->term != 0 && enlist(pipeline, session->term, err) < 0) ||
        run_part(pipeline, session->schema->sql, "open", err) < 0)
        return -1;
    session->pipeline = TAKE(pipeline);
    return 0;
}

/* Returns 1 if `sql` is to be run, or 0 if it is a ROLLBACK that the server has done by itself. */
static int get_ready(struct session *session, const char *sql, struct error *err)
{
    if (session->pipeline && !pipeline_is_broken(session->pipeline))
        return 1;
    bool is_rollback = pipeline_starts_with(sql, "ROLLBACK");
    bool is_inside = session->pipeline && pipeline_is_in_transaction(session->pipeline) &&
                     !is_rollback && !pipeline_starts_with(sql, "BEGIN");
    if (session->is_one_session || is_inside)
        return error_set(err, EIO, "database: the connection to the server was lost");
    if (!is_rollback)
        return connect_session(session, err) < 0 ? error_wrap(err, "database") : 1;
    cleanup_pipeline(&session->pipeline);
    session->pipeline = NULL;
    return 0;
}

static int run(void *state, struct db_statement *statement, struct db_call *call, struct error *err)
{
    struct session *session = state;
    int is_ready = get_ready(session, statement->sql, err);
    return is_ready <= 0 ? is_ready : pipeline_run(session->pipeline, statement, call, err);
}

static int run_script(void *state, const char *sql, struct error *err)
{
    struct session *session = state;
    int is_ready = get_ready(session, sql, err);
    return is_ready <= 0 ? is_ready : pipeline_script(session->pipeline, sql, err);
}

static void close_session(void *state)
{
    struct session *session = state;
    cleanup_pipeline(&session->pipeline);
    free(session->server);
}

struct db *session_open(const struct db_schema *schema, const struct db_target *target,
                        struct error *err)
{
    static const struct db_backend backend = {run, run_script, free, close_session};
    AUTO(db) db = db_create(&backend, sizeof(struct session), schema->sql, err);
    if (!db)
        return NULL;
    struct session *session = db->state;
    *session = (struct session){db, schema, NULL, target->term, target->is_one_session, NULL};
    if (text_replace(&session->server, target->server, err) < 0 ||
        connect_session(session, err) < 0)
        return NULL;
    return TAKE(db);
}

struct pipeline *session_pipeline(struct db *db)
{
    return ((struct session *)db->state)->pipeline;
}

int session_find_schema(struct db *db, struct buffer *remark, struct error *err)
{
    const struct db_schema *schema = ((struct session *)db->state)->schema;
    AUTO_FREE char *sql = db_part(session_sql, "comment", err);
    AUTO_BUFFER comment = {0};
    int found =
        sql ? db_run_text(db, sql, DB_ARGS(db_text(schema->name)), db_take_bytes, &comment, err)
            : -1;
    if (found <= 0)
        return found;
    if (!text_starts_with(buffer_text(&comment), FORMAT_PREFIX))
        return error_set(err, EINVAL,
                         "the schema %s lacks millrace's comment; restore that, or use another "
                         "database",
                         schema->name);
    char *rest;
    int64_t format = strtoll(comment.data + strlen(FORMAT_PREFIX), &rest, 10);
    if (format > schema->version)
        return db_refuse_format(format, err);
    buffer_add_text(remark, rest);
    return 1;
}

int session_begin_making(struct db *db, struct error *err)
{
    return run_part(session_pipeline(db), session_sql, "begin_making", err);
}

static int add_to_schema(struct db *db, struct error *err)
{
    return strstr(db->sql, "-- name: additions\n") ? db_script(db, "additions", err) : 0;
}

int session_make_schema(struct db *db, struct error *err)
{
    const struct session *session = db->state;
    AUTO_FREE char *sql = text_format(err, "CREATE SCHEMA %s", session->schema->name);
    if (!sql || run_script(db->state, sql, err) < 0 || db_script(db, "schema", err) < 0)
        return -1;
    return add_to_schema(db, err);
}

int session_end_making(struct db *db, const char *remark, struct error *err)
{
    const struct db_schema *schema = ((struct session *)db->state)->schema;
    AUTO_FREE char *sql =
        text_format(err, "COMMENT ON SCHEMA %s IS '" FORMAT_PREFIX "%d%s'; COMMIT", schema->name,
                    schema->version, remark);
    return sql ? run_script(db->state, sql, err) : -1;
}

static int ensure_schema(struct db *db, const struct db_target *target, struct error *err)
{
    AUTO_BUFFER remark = {0};
    int found = session_find_schema(db, &remark, err);
    if (found != 0)
        return found < 0 ? -1 : add_to_schema(db, err);
    if (target->former_file && file_may_exist(AT_FDCWD, target->former_file))
        return error_set(err, EXDEV,
                         "its rows are still in %s; run millrace migrate, or remove that file to "
                         "start afresh",
                         target->former_file);
    if (target->must_exist)
        return error_set(err, ENOENT, "it is empty");
    if (session_begin_making(db, err) < 0 || (found = session_find_schema(db, &remark, err)) < 0)
        return -1;
    if (found)
        return run_script(db->state, "ROLLBACK", err);
    return session_make_schema(db, err) < 0 ? -1 : session_end_making(db, "", err);
}

struct db *db_connect(const struct db_schema *schema, const struct db_target *target,
                      struct error *err)
{
    AUTO(db) db = session_open(schema, target, err);
    return db && ensure_schema(db, target, err) >= 0 ? TAKE(db) : NULL;
}
