#include "slurm/ledger.h"

#include "base/clock.h"
#include "base/log.h"

extern const char ledger_sql[];
extern const char ledger_postgres_sql[];

const struct state_db ledger_database = {
    "jobs.db", ledger_sql, {"millrace_jobs", ledger_postgres_sql, 1}};

static const struct field post_fields[] = {
    FIELD(post, name, TEXT),       FIELD(post, address, TEXT),
    FIELD(post, hostname, TEXT),   FIELD(post, problem, TEXT),
    FIELD(post, is_relayed, BOOL), FIELD(post, is_open, BOOL),
    FIELD(post, heard_at, INT),    {0},
};

void post_free(struct post *post)
{
    fields_free(post_fields, post);
    json_decref(post->report);
    *post = (struct post){0};
}

void run_record_free(struct run_record *run)
{
    for (size_t i = 0; i < run->post_count; i++)
        post_free(&run->posts[i]);
    free(run->posts);
    json_decref(run->order);
    *run = (struct run_record){0};
}

const char *run_record_key(const struct run_record *run)
{
    return json_text_at(run->order, "key");
}

struct post *run_record_add_post(struct run_record *run, struct error *err)
{
    struct post *grown = reallocarray(run->posts, run->post_count + 1, sizeof(*grown));
    if (!grown) {
        error_memory(err);
        return NULL;
    }
    run->posts = grown;
    grown[run->post_count] = (struct post){0};
    return &grown[run->post_count++];
}

struct db *ledger_open(const struct config *config, struct error *err)
{
    return state_db_open(config, &ledger_database, err);
}

int ledger_put_run(struct db *ledger, const struct order *order, struct error *err)
{
    const struct job *job = order->job;
    AUTO_BUFFER text = {0};
    json_auto_t *record = job_to_order(job);
    json_append(&text,
                json_object_set_new(record, "name", json_bytes(order->name)) < 0 ? NULL : record);
    if (buffer_check(&text, err) < 0)
        return -1;
    const struct db_value *row = DB_ARGS(db_text(job->key), db_text(job->id), db_int(job->uid),
                                         db_bytes(text.data, text.length), db_int(clock_wall_ms()));
    return db_run(ledger, "put_run", row, NULL, NULL, err);
}

int ledger_end_run(struct db *ledger, const char *key, struct error *err)
{
    return db_run(ledger, "end_run", DB_ARGS(db_text(key), db_int(clock_wall_ms())), NULL, NULL,
                  err);
}

int ledger_put_post(struct db *ledger, const char *key, const struct post *post,
                    enum post_news news, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_auto_t *record = fields_to_json(post_fields, post);
    json_append(
        &text, post->report && json_object_set(record, "report", post->report) < 0 ? NULL : record);
    if (buffer_check(&text, err) < 0)
        return -1;
    const struct db_value *row =
        DB_ARGS(db_text(key), db_text(post->name), db_bytes(text.data, text.length),
                db_int(post->is_open), db_int(news));
    return db_run(ledger, "put_post", row, NULL, NULL, err);
}

void ledger_update_post(struct db *ledger, const char *key, const struct post *post)
{
    struct error err;
    if (ledger_put_post(ledger, key, post, POST_ANSWERED, &err) < 0)
        log_line("cannot record the state of node %s: %s", post->name, err.text);
}

static json_t *first_column(struct db_row *row, struct error *err)
{
    AUTO_BUFFER text = {0};
    return db_take_bytes(&text, row, err) < 0 ? NULL : json_parse(&text, err);
}

static int take_run(void *context, struct db_row *row, struct error *err)
{
    struct run_record *run = context;
    run->queued_at = db_row_int(row, 1);
    run->ended_at = db_row_int(row, 2);
    return (run->order = first_column(row, err)) ? 0 : -1;
}

static int take_post(void *run, struct db_row *row, struct error *err)
{
    json_auto_t *record = first_column(row, err);
    struct post *post = record ? run_record_add_post(run, err) : NULL;
    if (!post)
        return -1;
    post->report = json_incref(json_object_get(record, "report"));
    return fields_from_json(post_fields, record, post, err);
}

int ledger_get_run(struct db *ledger, const char *key, struct run_record *run, struct error *err)
{
    int found = db_run(ledger, "run", DB_ARGS(db_text(key)), take_run, run, err);
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ENOENT, "there is no job %s", key);
    return db_run(ledger, "posts", DB_ARGS(db_text(key)), take_post, run, err) < 0 ? -1 : 0;
}

int ledger_find(struct db *ledger, const char *id, int64_t uid, int limit, struct strings *keys,
                struct error *err)
{
    const char *query = id ? "keys_of_job" : uid >= 0 ? "keys_of_user" : "keys_of_all";
    return db_run(ledger, query, DB_ARGS(db_text(id ? id : ""), db_int(uid), db_int(limit)),
                  db_take_strings, keys, err);
}

int ledger_find_before(struct db *ledger, const char *key, int64_t uid, int limit,
                       struct strings *keys, struct error *err)
{
    return db_run(ledger, uid >= 0 ? "keys_of_user_before" : "keys_of_all_before",
                  DB_ARGS(db_text(key), db_int(uid), db_int(limit)), db_take_strings, keys, err);
}

int ledger_find_unfinished(struct db *ledger, struct strings *keys, struct error *err)
{
    return db_run(ledger, "unfinished", NULL, db_take_strings, keys, err);
}

int ledger_find_open(struct db *ledger, const char *node, struct strings *keys, struct error *err)
{
    return db_run(ledger, "open_on", DB_ARGS(db_text(node ? node : "")), db_take_strings, keys,
                  err);
}

int ledger_count_pending(struct db *ledger, int64_t *count, struct error *err)
{
    return db_run(ledger, "count_pending", NULL, db_take_int, count, err);
}

int ledger_expire(struct db *ledger, int64_t ended_before, struct error *err)
{
    return db_run(ledger, "expire", DB_ARGS(db_int(ended_before)), NULL, NULL, err);
}
