#include "slurm/overview.h"

#include <string.h>

#include "base/clock.h"
#include "base/pool.h"
#include "slurm/dispatch.h"
#include "slurm/gpu_report.h"
#include "slurm/order_paths.h"
#include "slurm/summary.h"
#include "slurm/timeline.h"

enum {
    RUN_THREADS = 8,
    ASKING_MS =
        4000, /* after which last answers must do, or silent nodes would silence the manager */
};

struct inquiry {
    struct manager *manager;
    struct run_record *run;
    bool asks_all; /* else only nodes that are staging */
};

static void refresh_node(void *context, size_t i)
{
    const struct inquiry *inquiry = context;
    struct post *post = &inquiry->run->posts[i];
    const char *key = run_record_key(inquiry->run);
    struct error ignored;
    /* Without a report, the order is still on its way there. */
    if (!post->is_open || !post->report ||
        !(inquiry->asks_all || dispatch_state_is(post, JOB_STAGING)))
        return;
    dispatch_ask(inquiry->manager->config, post, key, NULL, &ignored);
    ledger_update_post(inquiry->manager->ledger, key, post);
}

struct gathering {
    struct manager *manager;
    const struct strings *keys;
    bool asks_all; /* else not of runs that are running: the hooks keep those up to date */
    bool is_detailed;
    int64_t deadline;
    json_t **reports;
};

static size_t count_open(const struct run_record *run)
{
    size_t count = 0;
    for (size_t i = 0; i < run->post_count; i++)
        count += run->posts[i].is_open;
    return count;
}

static void gather(void *context, size_t i)
{
    const struct gathering *gathering = context;
    struct manager *manager = gathering->manager;
    AUTO_RUN_RECORD run = {0};
    struct error ignored;
    if (ledger_get_run(manager->ledger, gathering->keys->items[i], &run, &ignored) < 0)
        return;
    size_t open = count_open(&run);
    if (clock_steady_ms() < gathering->deadline)
        pool_for(run.post_count, DISPATCH_THREADS, refresh_node,
                 &(struct inquiry){manager, &run, gathering->asks_all || run.ended_at});
    /* Nothing else looks at a run once its last node is done. */
    if (run.ended_at && count_open(&run) < open)
        recalls_conclude(manager->recalls, &run);
    json_t *report = gathering->reports[i] = summary_report(&run, &ignored);
    if (gathering->is_detailed) {
        recalls_report(manager->recalls, run.order, report);
        timeline_add(report, run.ended_at);
    }
    json_t *prefetch = run.post_count == 0 && !run.ended_at
                           ? planner_report(manager->planner, json_text_at(run.order, "id"))
                           : NULL;
    if (prefetch)
        json_object_set_new(report, "prefetch", prefetch);
}

static json_t *gather_all(struct manager *manager, const struct strings *keys, bool asks_all,
                          bool is_detailed, struct error *err)
{
    AUTO_FREE json_t **found = calloc(keys->count + 1, sizeof(json_t *));
    json_auto_t *reports = json_array();
    if (!found || !reports) {
        error_memory(err);
        return NULL;
    }
    pool_for(keys->count, RUN_THREADS, gather,
             &(struct gathering){manager, keys, asks_all, is_detailed,
                                 clock_steady_ms() + ASKING_MS, found});
    for (size_t i = keys->count; i-- > 0;)
        json_array_append_new(reports, found[i]);
    return TAKE(reports);
}

json_t *overview_jobs(struct manager *manager, const struct job_query *query, struct error *err)
{
    AUTO_STRINGS keys = {0};
    struct db *ledger = manager->ledger;
    int limit = (int)query->limit;
    int found = query->before && !query->id
                    ? ledger_find_before(ledger, query->before, query->uid, limit, &keys, err)
                    : ledger_find(ledger, query->id, query->uid, limit, &keys, err);
    json_auto_t *reports =
        found < 0 ? NULL : gather_all(manager, &keys, !query->is_quiet, true, err);
    if (reports && query->id &&
        gpu_report_job(manager->annals, query->id, query->uid, reports, err) < 0)
        return NULL;
    return TAKE(reports);
}

static const char *const job_states[] = {
    "pending",           "staging",   "running",     "writing-back",
    "write-back-failed", "lingering", "unreachable", NULL};

json_t *overview_totals(struct manager *manager, struct error *err)
{
    AUTO_STRINGS keys = {0};
    int64_t pending = 0;
    json_auto_t *reports = ledger_find_open(manager->ledger, NULL, &keys, err) < 0 ||
                                   ledger_count_pending(manager->ledger, &pending, err) < 0
                               ? NULL
                               : gather_all(manager, &keys, false, false, err);
    if (!reports)
        return NULL;
    json_t *jobs = json_object();
    for (const char *const *state = job_states; *state; state++) {
        json_int_t count = state == job_states ? pending : 0;
        for (size_t i = 0; i < json_array_size(reports); i++)
            count += strcmp(json_text_at(json_array_get(reports, i), "state"), *state) == 0;
        json_object_set_new(jobs, *state, json_integer(count));
    }
    return json_pack("{so so sI sI}", "jobs", jobs, "prefetch", planner_totals(manager->planner),
                     "starts", (json_int_t)manager->starts, "hits", (json_int_t)manager->hits);
}

static void describe_counts(struct buffer *out, const char *title, const json_t *counts,
                            const char *const *names)
{
    buffer_add_text(out, title);
    for (; *names; names++)
        buffer_printf(out, " %s=%lld", *names, (long long)json_int_at(counts, *names));
    buffer_add_text(out, "\n");
}

void overview_describe(const json_t *totals, struct buffer *out)
{
    describe_counts(out, "Jobs:", json_object_get(totals, "jobs"), job_states);
    describe_counts(out, "Prefetches:", json_object_get(totals, "prefetch"),
                    (const char *[]){"waiting", "copying", "ready", "failed", NULL});
    buffer_printf(out, "Starts that copied nothing: %lld of %lld\n",
                  (long long)json_int_at(totals, "hits"), (long long)json_int_at(totals, "starts"));
}

int overview_output(struct manager *manager, const char *node, struct strings *ids,
                    struct error *err)
{
    AUTO_STRINGS keys = {0};
    if (ledger_find_open(manager->ledger, node, &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_RUN_RECORD run = {0};
        if (ledger_get_run(manager->ledger, keys.items[i], &run, err) < 0)
            return -1;
        bool writes =
            order_has_output(run.order) || strings_contain_sorted(&manager->site.relayed, node);
        if (writes && strings_add(ids, json_text_at(run.order, "id"), err) < 0)
            return -1;
    }
    return 0;
}
