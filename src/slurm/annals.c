#include "slurm/annals.h"

#include <string.h>
#include <sys/param.h>

#include "base/amount.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/user.h"

extern const char annals_sql[];
extern const char annals_postgres_sql[];

enum {
    MINUTE_MS = 60000,
    HOUR_MINUTES = 60,
    HOUR_MS = 3600000,
    DAY_MS = 86400000,
    REPORTS_MISSED = 3,
    GRACE_MS = 5000
};

const struct state_db annals_database = {
    "annals.db", annals_sql, {"millrace_annals", annals_postgres_sql, 1}};

const char *const annals_ways[WAYS] = {"staged", "written_back", "archived", "restored"};

struct annals {
    struct db *db;
    pthread_mutex_t lock;
    struct annals_counts counts;
    json_t *waits;          /* that are not yet stored, or NULL */
    pthread_mutex_t saving; /* so that a reader cannot overtake them */
};

struct annals *annals_open(const struct config *config, struct error *err)
{
    AUTO_FREE struct annals *annals = malloc(sizeof(*annals));
    if (!annals) {
        error_memory(err);
        return NULL;
    }
    *annals =
        (struct annals){state_db_open(config, &annals_database, err),
                        .lock = PTHREAD_MUTEX_INITIALIZER, .saving = PTHREAD_MUTEX_INITIALIZER};
    return annals->db ? TAKE(annals) : NULL;
}

static int take_record(void *records, struct db_row *row, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_t *record = db_take_bytes(&text, row, err) < 0 ? NULL : json_parse(&text, err);
    return !record ? -1 : json_array_append_new(records, record) < 0 ? error_memory(err) : 0;
}

static json_t *fetch(struct annals *annals, const char *statement, const struct db_value *args,
                     db_visitor *take, struct error *err)
{
    json_auto_t *records = json_array();
    if (!records)
        error_memory(err);
    return !records || db_run(annals->db, statement, args, take, records, err) < 0 ? NULL
                                                                                   : TAKE(records);
}

static struct db_value member(const json_t *object, const char *key)
{
    return db_int(json_int_at(object, key));
}

static struct db_value amount(const json_t *object, const char *key)
{
    return db_int(amount_at(object, key));
}

static int put_use(struct annals *annals, const json_t *use, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_append(&text, use);
    const struct db_value *row =
        DB_ARGS(member(use, "job"), db_text(json_text_at(use, "node")), member(use, "first_at"),
                member(use, "last_at"), member(use, "uid"), db_text(json_text_at(use, "name")),
                amount(use, "gpu_ms"), amount(use, "busy_ms"), amount(use, "unknown_ms"),
                amount(use, "idle_io_ms"), amount(use, "wait_ms"), amount(use, "read_bytes"),
                db_bytes(text.data, text.length));
    return buffer_check(&text, err) < 0 ? -1 : db_run(annals->db, "put_use", row, NULL, NULL, err);
}

/* Slurm counts no GPUs for a job that has shards or MPS, and yet it may be ranked. */
void annals_note_wait(struct annals *annals, const struct order *order, int64_t ms)
{
    int64_t now = clock_wall_ms();
    json_t *wait =
        json_pack("{sI sI sI so sI sI sI sI}", "job", (json_int_t)strtoll(order->job->id, NULL, 10),
                  "restarts", (json_int_t)order->job->restarts, "uid", (json_int_t)order->job->uid,
                  "name", json_bytes(order->name), "gpus", (json_int_t)order->gpus, "first_at",
                  (json_int_t)(now - ms), "last_at", (json_int_t)now, "wait_ms",
                  (json_int_t)ms * order->gpus);
    HOLD(&annals->lock);
    annals->waits = annals->waits ? annals->waits : json_array();
    json_array_append_new(annals->waits, wait);
    annals->counts.wait_ms = amount_add(annals->counts.wait_ms, ms * order->gpus);
}

static json_t *take_waits(struct annals *annals)
{
    HOLD(&annals->lock);
    return TAKE(annals->waits);
}

static void save_waits(struct annals *annals)
{
    struct error err;
    HOLD(&annals->saving);
    json_auto_t *waits = take_waits(annals);
    for (size_t i = 0; i < json_array_size(waits); i++)
        if (put_use(annals, json_array_get(waits, i), &err) < 0)
            log_line("job %lld: cannot record its wait: %s",
                     (long long)json_int_at(json_array_get(waits, i), "job"), err.text);
}

void annals_close(struct annals *annals)
{
    save_waits(annals);
    db_close(annals->db);
    free(annals);
}

int annals_sum_up(struct annals *annals, struct error *err)
{
    save_waits(annals);
    return db_script(annals->db, "sum_up", err);
}

void annals_note_traffic(struct annals *annals, enum annals_way way, int64_t bytes)
{
    struct error err;
    if (bytes <= 0)
        return;
    if (db_run(annals->db, "add_traffic",
               DB_ARGS(db_int(clock_wall_ms() / MINUTE_MS), db_int(way), db_int(bytes)), NULL, NULL,
               &err) < 0)
        log_line("cannot record traffic: %s", err.text);
    HOLD(&annals->lock);
    annals->counts.bytes[way] = amount_add(annals->counts.bytes[way], bytes);
}

/* A node's sums begin again with a new cache or a new daemon. Of a node that is new here, nobody
 * knows when its sums grew. */
static int64_t growth(const json_t *before, const json_t *now, const char *key)
{
    int64_t old = MAX(json_int_at(json_object_get(before, "sums"), key), 0);
    int64_t new = json_int_at(json_object_get(now, "sums"), key);
    return !before ? 0 : amount_of(new >= old ? new - old : new);
}

static void count_growth(struct annals *annals, const json_t *before, const json_t *now)
{
    for (enum annals_way way = WAY_STAGED; way <= WAY_WRITTEN_BACK; way++)
        annals_note_traffic(annals, way, growth(before, now, annals_ways[way]));
    HOLD(&annals->lock);
    struct annals_counts *counts = &annals->counts;
    counts->gpu_ms = amount_add(counts->gpu_ms, growth(before, now, "gpu_ms"));
    counts->busy_ms = amount_add(counts->busy_ms, growth(before, now, "busy_ms"));
    counts->idle_io_ms = amount_add(counts->idle_io_ms, growth(before, now, "idle_io_ms"));
}

static int put_node(struct annals *annals, const char *name, const json_t *report,
                    struct error *err)
{
    AUTO_BUFFER text = {0};
    int64_t now = clock_wall_ms();
    int64_t due = now + REPORTS_MISSED * MIN(amount_at(report, "interval_ms"), DAY_MS) + GRACE_MS;
    const json_t *cache = json_object_get(report, "cache");
    json_auto_t *record = json_copy((json_t *)report);
    json_object_del(record, "uses");
    if (json_object_update_new(record, json_pack("{so sI sI}", "name", json_bytes(name), "heard_at",
                                                 (json_int_t)now, "due_at", (json_int_t)due)) < 0)
        return error_memory(err);
    json_append(&text, record);
    const struct db_value *row =
        DB_ARGS(db_text(name), db_int(now), db_int(due), amount(cache, "used"),
                amount(cache, "size"), db_bytes(text.data, text.length));
    return buffer_check(&text, err) < 0 ? -1 : db_run(annals->db, "put_node", row, NULL, NULL, err);
}

int annals_hear_node(struct annals *annals, const char *name, const json_t *report,
                     struct error *err)
{
    const json_t *uses = json_object_get(report, "uses");
    if (!json_is_array(uses) || !json_is_array(json_object_get(report, "gpus")))
        return error_set(err, EINVAL, "a node's report needs the arrays gpus and uses");
    for (size_t i = 0; i < json_array_size(uses); i++) {
        json_auto_t *use = json_copy(json_array_get(uses, i));
        if (json_object_set_new(use, "node", json_bytes(name)) < 0)
            return error_set(err, EINVAL, "each of a node's uses must be an object");
        if (put_use(annals, use, err) < 0)
            return -1;
    }
    json_auto_t *before = fetch(annals, "node", DB_ARGS(db_text(name)), take_record, err);
    if (!before || put_node(annals, name, report, err) < 0)
        return -1;
    count_growth(annals, json_array_get(before, 0), report);
    return 0;
}

int annals_expire(struct annals *annals, int64_t history_ms, struct error *err)
{
    int64_t now = clock_wall_ms();
    const struct db_value *oldest = DB_ARGS(db_int(now - history_ms));
    if (db_run(annals->db, "expire_uses", oldest, NULL, NULL, err) < 0 ||
        annals_sum_up(annals, err) < 0 ||
        db_run(annals->db, "expire_users", NULL, NULL, NULL, err) < 0 ||
        db_run(annals->db, "expire_traffic", oldest, NULL, NULL, err) < 0)
        return -1;
    return db_run(annals->db, "expire_nodes", DB_ARGS(db_int(now - DAY_MS)), NULL, NULL, err);
}

json_t *annals_nodes(struct annals *annals, const char *after, int64_t limit, struct error *err)
{
    json_t *nodes =
        fetch(annals, "nodes", DB_ARGS(db_text(after), db_int(limit)), take_record, err);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        json_object_set_new(node, "is_silent",
                            json_boolean(json_int_at(node, "due_at") < clock_wall_ms()));
        json_object_del(node, "due_at");
    }
    return nodes;
}

static int take_totals(void *totals, struct db_row *row, struct error *err)
{
    *(struct node_totals *)totals = (struct node_totals){db_row_int(row, 0), db_row_int(row, 1),
                                                         db_row_int(row, 2), db_row_int(row, 3)};
    return 0;
}

int annals_node_totals(struct annals *annals, struct node_totals *totals, struct error *err)
{
    return db_run(annals->db, "node_totals", DB_ARGS(db_int(clock_wall_ms())), take_totals, totals,
                  err);
}

/* A step that is out of range was counted before the clock was put back. */
static int take_traffic(void *traffic, struct db_row *row, struct error *err)
{
    int64_t way = db_row_int(row, 1);
    if (way >= 0 && way < WAYS)
        json_array_set_new(json_object_get(traffic, annals_ways[way]), (size_t)db_row_int(row, 0),
                           json_integer(db_row_int(row, 2)));
    return 0;
}

json_t *annals_traffic(struct annals *annals, int64_t steps, int64_t minutes_each,
                       struct error *err)
{
    int64_t span = minutes_each < HOUR_MINUTES ? 1 : HOUR_MINUTES;
    minutes_each = roundup(minutes_each, span);
    int64_t first = (clock_wall_ms() / MINUTE_MS / minutes_each - steps + 1) * minutes_each;
    json_auto_t *traffic = json_pack("{sI sI}", "began_at", (json_int_t)first * MINUTE_MS,
                                     "step_ms", (json_int_t)minutes_each * MINUTE_MS);
    for (int way = 0; way < WAYS; way++) {
        json_t *series = json_array();
        for (int64_t i = 0; i < steps; i++)
            json_array_append_new(series, json_integer(0));
        if (json_object_set_new(traffic, annals_ways[way], series) < 0) {
            error_memory(err);
            return NULL;
        }
    }
    return db_run(annals->db, "traffic", DB_ARGS(db_int(first), db_int(minutes_each), db_int(span)),
                  take_traffic, traffic, err) < 0
               ? NULL
               : TAKE(traffic);
}

struct annals_counts annals_counts(struct annals *annals)
{
    HOLD(&annals->lock);
    return annals->counts;
}

json_t *annals_uses(struct annals *annals, int64_t job, int64_t uid, struct error *err)
{
    save_waits(annals);
    return fetch(annals, "uses_of_job", DB_ARGS(db_int(job), db_int(uid)), take_record, err);
}

static int take_rank(void *ranks, struct db_row *row, struct error *err)
{
    static const char *const columns[] = {"uid",        "jobs",    "jobs_with_directives",
                                          "gpu_ms",     "busy_ms", "unknown_ms",
                                          "idle_io_ms", "wait_ms", "read_bytes"};
    size_t length;
    const char *name = db_row_bytes(row, COUNT_OF(columns), &length);
    json_t *rank = json_pack("{ss%}", "name", length ? name : "", length);
    for (int i = 0; i < (int)COUNT_OF(columns); i++)
        json_object_set_new(rank, columns[i], json_integer(db_row_int(row, i)));
    return json_array_append_new(ranks, rank) < 0 ? error_memory(err) : 0;
}

/* A job's row has its id, and whether it was staged, where a user's has counts. */
static void name_job(json_t *rank)
{
    json_object_set_new(rank, "id", json_sprintf("%lld", (long long)json_int_at(rank, "jobs")));
    json_object_set_new(rank, "has_directives",
                        json_boolean(json_int_at(rank, "jobs_with_directives")));
    json_object_del(rank, "jobs");
    json_object_del(rank, "jobs_with_directives");
}

static json_t *fetch_ranks(struct annals *annals, const struct ranking *ranking, struct error *err)
{
    int64_t since = MAX(ranking->since, 0);
    struct db_value args[7] = {db_int(since), db_int(ranking->uid), db_int(ranking->limit),
                               db_int(ranking->skip)};
    if (!ranking->is_of_users)
        return fetch(annals, "rank_jobs", args, take_rank, err);
    args[4] = db_int(roundup(since, HOUR_MS));
    args[5] = db_int(roundup(since, DAY_MS));
    return fetch(annals, "rank_users", args, take_rank, err);
}

json_t *annals_rank(struct annals *annals, const struct ranking *ranking, struct error *err)
{
    json_t *ranks = annals_sum_up(annals, err) < 0 ? NULL : fetch_ranks(annals, ranking, err);
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        json_t *rank = json_array_get(ranks, i);
        AUTO_FREE char *user = user_name((uid_t)json_int_at(rank, "uid"), err);
        json_object_set_new(rank, "user", json_bytes(user ? user : ""));
        if (ranking->is_of_users)
            json_object_del(rank, "name");
        else
            name_job(rank);
    }
    return ranks;
}
