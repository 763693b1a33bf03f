#include "slurm/manager.h"

#include <string.h>
#include <sys/param.h>

#include "base/amount.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/text.h"
#include "slurm/dispatch.h"
#include "slurm/hostlist.h"
#include "slurm/inputs.h"
#include "slurm/muster.h"
#include "slurm/order_paths.h"
#include "slurm/query.h"
#include "slurm/summary.h"

enum {
    STAGE_GRACE_MS = 30000, /* beyond its own deadline, for a node to wind staging up */
    OUTPUT_MS = 86400000,   /* for so long, output may have been waiting for room in the queue */
    WAKE_DELAY_MS = 150,    /* for Slurm to learn that the hook has returned */
};

int manager_check(const struct config *config, struct error *err)
{
    AUTO_SITE site = {0};
    return site_load(config, &site, err);
}

/* Takes up the pending jobs, and learns from the latest others which nodes have what. Where files
 * can be released, pending jobs reach the planner through their recalls. */
static int resume(struct manager *manager, struct error *err)
{
    AUTO_STRINGS keys = {0};
    if (ledger_find(manager->ledger, NULL, -1, LIMIT_JOBS_LISTED, &keys, err) < 0 ||
        ledger_find_unfinished(manager->ledger, &keys, err) < 0)
        return -1;
    for (size_t i = keys.count; i-- > 0;) {
        AUTO_RUN_RECORD run = {0};
        if (ledger_get_run(manager->ledger, keys.items[i], &run, err) < 0 ||
            (!run.ended_at && run.post_count == 0 && !recalls_are_possible(manager->config) &&
             planner_add(manager->planner, run.order, err) < 0))
            return -1;
        for (size_t j = 0; j < run.post_count; j++)
            holdings_settle(manager->holdings, &run.posts[j], run.order);
        if (run.ended_at > clock_wall_ms() - OUTPUT_MS)
            recalls_conclude(manager->recalls, &run);
    }
    return 0;
}

struct manager *manager_open(const struct config *config, struct error *err)
{
    AUTO(manager) manager = malloc(sizeof(*manager));
    if (!manager) {
        error_memory(err);
        return NULL;
    }
    *manager = (struct manager){.config = config, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (site_load(config, &manager->site, err) < 0 ||
        !(manager->ledger = ledger_open(config, err)) ||
        !(manager->annals = annals_open(config, err)) ||
        !(manager->holdings = holdings_create(err)) ||
        !(manager->planner = planner_create(&manager->site, manager->holdings, err)) ||
        !(manager->recalls = recalls_create(config, manager->ledger, manager->planner, err)) ||
        resume(manager, err) < 0)
        return NULL;
    return TAKE(manager);
}

void manager_close(struct manager *manager)
{
    cleanup_recalls(&manager->recalls);
    cleanup_planner(&manager->planner);
    cleanup_holdings(&manager->holdings);
    cleanup_annals(&manager->annals);
    cleanup_db(&manager->ledger);
    site_free(&manager->site);
    free(manager->id_to_wake);
    strings_free(&manager->passed_over);
    free(manager);
}

static int take_up(struct manager *manager, const struct order *order, struct error *err)
{
    json_auto_t *record = job_to_order(order->job);
    if (ledger_put_run(manager->ledger, order, err) < 0 ||
        recalls_admit(manager->recalls, record, err) < 0)
        return -1;
    if (manager->config->planner.steer && planner_steer(manager->planner, record, err) < 0)
        log_line("cannot steer job %s: %s; is each node's name one of its features?",
                 order->job->id, err->text);
    return 0;
}

int manager_queue(struct manager *manager, const char *id, const json_t *request, struct error *err)
{
    AUTO_ORDER order = {0};
    if (order_make(manager->config, id, request, &order, err) < 0 ||
        (order.job->path_count > 0 && take_up(manager, &order, err) < 0))
        return -1;
    /* Before 23.02.3, Slurm would leave the job waiting for its next backfill pass. */
    HOLD(&manager->lock);
    if (!manager->id_to_wake)
        manager->wake_at = clock_steady_ms() + WAKE_DELAY_MS;
    return text_replace(&manager->id_to_wake, id, err);
}

/* One run, and what is being done on each of its nodes. */
struct round {
    struct manager *manager;
    struct run_record run;
    const json_t *verdict;
};

static void round_free(struct round *round)
{
    run_record_free(&round->run);
}

#define AUTO_ROUND __attribute__((cleanup(round_free))) struct round

static void remember(const struct round *round, const struct post *post)
{
    ledger_update_post(round->manager->ledger, run_record_key(&round->run), post);
}

static void on_each_node(struct round *round, void (*work)(void *round, size_t i))
{
    pool_for(round->run.post_count, DISPATCH_THREADS, work, round);
}

static void release_node(void *context, size_t i)
{
    struct round *round = context;
    struct post *post = &round->run.posts[i];
    struct error ignored;
    if (!post->is_open)
        return;
    dispatch_release(round->manager->config, post, run_record_key(&round->run), &ignored);
    remember(round, post);
}

static void release_nodes(struct round *round)
{
    on_each_node(round, release_node);
    recalls_conclude(round->manager->recalls, &round->run);
}

/* A node that is writing back is waited for as long as it takes. One that is silent, or whose job
 * will not die, may be lost for good, and must not keep the job from running elsewhere. */
static bool is_settled(const struct round *round, const struct post *post)
{
    if (!post->is_open || dispatch_state_is(post, JOB_LINGERING))
        return true;
    if (!post->problem && dispatch_is_writing(post))
        return false;
    return clock_wall_ms() - MAX(round->run.ended_at, post->heard_at) >
           round->manager->config->slurm.node_wait;
}

static void settle_node(void *context, size_t i)
{
    struct round *round = context;
    struct post *post = &round->run.posts[i];
    struct error ignored;
    release_node(round, i);
    if (post->problem || is_settled(round, post))
        return;
    dispatch_ask(round->manager->config, post, run_record_key(&round->run), "written-back",
                 &ignored);
    remember(round, post);
}

static int record_missed_start(struct round *round, const char *node_list, struct error *err)
{
    static char problem[] = "the manager was not reached when the job started";
    AUTO_STRINGS names = {0};
    if (hostlist_expand(node_list, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (ledger_put_post(round->manager->ledger, run_record_key(&round->run),
                            &(struct post){.name = names.items[i], .problem = problem}, POST_MISSED,
                            err) < 0)
            return -1;
    return 0;
}

/* Loads a run and marks it as ended, unless Slurm has it running: hooks can come late, or twice.
 * Returns 1 if it has ended. */
static int load_if_ended(struct round *round, const char *key, struct error *err)
{
    struct manager *manager = round->manager;
    if (ledger_get_run(manager->ledger, key, &round->run, err) < 0)
        return -1;
    if (round->run.ended_at)
        return 1;
    AUTO_FREE char *nodes = NULL;
    int is_live =
        order_is_live(manager->config, json_text_at(round->run.order, "id"), key, &nodes, err);
    if (nodes && round->run.post_count == 0 && record_missed_start(round, nodes, err) < 0)
        return -1;
    if (is_live != 0)
        return is_live < 0 ? -1 : 0;
    round->run.ended_at = clock_wall_ms();
    inputs_note_use(manager->config, &round->run);
    return ledger_end_run(manager->ledger, key, err) < 0 ? -1 : 1;
}

static int load_latest_if_ended(struct round *round, const char *id, struct error *err)
{
    AUTO_STRINGS keys = {0};
    int found = ledger_find(round->manager->ledger, id, -1, 1, &keys, err);
    return found <= 0 ? found : load_if_ended(round, keys.items[0], err);
}

int manager_settle(struct manager *manager, const char *id, struct error *err)
{
    AUTO_ROUND round = {.manager = manager};
    int has_ended = load_latest_if_ended(&round, id, err);
    if (has_ended <= 0)
        return has_ended < 0 ? -1 : 1;
    on_each_node(&round, settle_node);
    recalls_conclude(manager->recalls, &round.run);
    for (size_t i = 0; i < round.run.post_count; i++)
        if (!is_settled(&round, &round.run.posts[i]))
            return 0;
    return 1;
}

static int release_if_ended(struct manager *manager, const char *key, struct error *err)
{
    AUTO_ROUND round = {.manager = manager};
    int has_ended = load_if_ended(&round, key, err);
    if (has_ended > 0)
        release_nodes(&round);
    return has_ended < 0 ? -1 : 0;
}

int manager_release(struct manager *manager, const char *id, struct error *err)
{
    AUTO_STRINGS keys = {0};
    int found = ledger_find(manager->ledger, id, -1, 1, &keys, err);
    return found <= 0 ? found : release_if_ended(manager, keys.items[0], err);
}

static void send_verdict(void *context, size_t i)
{
    struct round *round = context;
    struct post *post = &round->run.posts[i];
    struct error ignored;
    if (post->is_open && !post->problem)
        dispatch_verdict(round->manager->config, post, run_record_key(&round->run), round->verdict,
                         &ignored);
}

/* A start is a hit if it found all its copies on its nodes. */
static void count_start(struct manager *manager, const struct run_record *run)
{
    bool is_hit = true;
    for (size_t i = 0; i < run->post_count; i++) {
        const json_t *paths = json_object_get(run->posts[i].report, "paths");
        is_hit = is_hit && paths;
        for (size_t j = 0; j < json_array_size(paths); j++) {
            const json_t *path = json_array_get(paths, j);
            is_hit = is_hit && json_int_at(path, "copied_files") == 0 && order_path_is_local(path);
        }
    }
    manager->starts++;
    manager->hits += is_hit;
}

/* Before any node hears of it, so that no crash leaves a node with a job that is not here. */
static int record_start(struct round *round, const struct order *order, struct error *err)
{
    struct manager *manager = round->manager;
    struct run_record *run = &round->run;
    if (!(run->order = job_to_order(order->job)))
        return error_memory(err);
    if (ledger_put_run(manager->ledger, order, err) < 0 ||
        site_add_posts(&manager->site, order->node_list, run, err) < 0)
        return -1;
    for (size_t i = 0; i < run->post_count; i++)
        if (ledger_put_post(manager->ledger, run_record_key(run), &run->posts[i], POST_STARTED,
                            err) < 0)
            return -1;
    return 0;
}

int manager_start(struct manager *manager, const char *id, const json_t *request,
                  const struct patience *patience, struct error *err)
{
    AUTO_ORDER order = {0};
    AUTO_ROUND round = {.manager = manager};
    planner_mark_started(manager->planner, id);
    if (order_make(manager->config, id, request, &order, err) < 0)
        return -1;
    if (order.job->path_count == 0)
        return 0;
    if (!*order.node_list)
        return error_set(err, EINVAL, "job %s has no nodes", id);
    int64_t timeout = order.job->stage_timeout_ms;
    int64_t allowed = amount_at(request, "stage_timeout_ms");
    if (allowed > 0 && (timeout == 0 || allowed < timeout))
        timeout = order.job->stage_timeout_ms = allowed;
    if (record_start(&round, &order, err) < 0)
        return -1;
    /* Half of the time is kept for staging. */
    struct error missing;
    int64_t began = clock_steady_ms();
    bool is_whole = recalls_complete(manager->recalls, round.run.order,
                                     timeout ? timeout / 2 : INT64_MAX, patience, &missing) == 0;
    muster_stage(
        &(struct muster){.config = manager->config,
                         .holdings = manager->holdings,
                         .ledger = manager->ledger,
                         .run = &round.run,
                         .patience = patience,
                         .began_at = began,
                         .deadline = timeout ? began + timeout + STAGE_GRACE_MS : INT64_MAX});
    count_start(manager, &round.run);
    annals_note_wait(manager->annals, &order, clock_steady_ms() - began);
    inputs_note_use(manager->config, &round.run);
    if (!patience->holds(patience->context)) {
        /* The job may have been cancelled. Slurm then kills this hook, and at times the teardown
         * hook too, so the nodes are released here. A teardown that came before a node had the
         * order has closed its post in the ledger, so this round's own posts are the ones to
         * release. */
        AUTO_ROUND recorded = {.manager = manager};
        if (load_if_ended(&recorded, run_record_key(&round.run), err) > 0)
            release_nodes(&round);
        return error_set(err, ESHUTDOWN, "the manager is stopping");
    }

    /* The job's output is on one node, but its owner should hear from all of them. */
    json_auto_t *verdict = summary_verdict(&round.run, is_whole ? NULL : missing.text, err);
    if (!(round.verdict = verdict))
        return -1;
    if (round.run.post_count > 1 || !is_whole)
        on_each_node(&round, send_verdict);
    return 0;
}

/* Does for a pending job what its data_in hook could not. Returns 0 if it names no path. */
static int adopt(struct manager *manager, const char *id, struct error *err)
{
    AUTO_ORDER order = {0};
    if (order_of_job(manager->config, id, &order, err) < 0)
        return -1;
    if (order.job->path_count == 0)
        return 0;
    return take_up(manager, &order, err) < 0 ? -1 : 1;
}

static int adopt_strays(struct manager *manager, const struct roll *roll, struct error *err)
{
    AUTO_STRINGS earlier = manager->passed_over;
    manager->passed_over = (struct strings){0};
    strings_sort(&earlier);
    for (size_t i = 0, tried = 0; i < roll->ready_keys.count; i++) {
        const char *key = roll->ready_keys.items[i];
        AUTO_RUN_RECORD run = {0};
        if (!strings_contain_sorted(&earlier, key)) {
            if (ledger_get_run(manager->ledger, key, &run, err) == 0 ||
                tried++ >= ORDER_MOST_ADOPTED)
                continue;
            /* One that slurmctld was too busy for is tried again. One that is malformed is not. */
            int adopted = adopt(manager, roll->ready_ids.items[i], err);
            if (adopted < 0 && (err->code == EIO || err->code == ETIMEDOUT))
                return -1;
            if (adopted > 0)
                continue;
        }
        if (strings_add(&manager->passed_over, key, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_as_recorded(struct manager *manager, const struct roll *roll, const char *key)
{
    AUTO_RUN_RECORD run = {0};
    struct error ignored;
    return strings_contain_sorted(&roll->waiting, key) ||
           (strings_contain_sorted(&roll->running, key) &&
            ledger_get_run(manager->ledger, key, &run, &ignored) == 0 && run.post_count > 0);
}

/* One query says which runs can be left alone, which is nearly all. */
static int catch_up(struct manager *manager, struct error *err)
{
    AUTO_STRINGS keys = {0};
    AUTO_ROLL roll = {0};
    if (ledger_expire(manager->ledger, clock_wall_ms() - manager->config->manager.history, err) <
            0 ||
        ledger_find_unfinished(manager->ledger, &keys, err) < 0 ||
        order_call_roll(manager->config, &roll, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++)
        if (!is_as_recorded(manager, &roll, keys.items[i]) &&
            release_if_ended(manager, keys.items[i], err) < 0)
            return -1;
    return adopt_strays(manager, &roll, err);
}

static char *take_id_to_wake(struct manager *manager)
{
    HOLD(&manager->lock);
    return clock_steady_ms() >= manager->wake_at ? TAKE(manager->id_to_wake) : NULL;
}

void manager_wake_scheduler(struct manager *manager)
{
    struct error ignored;
    AUTO_FREE char *id = take_id_to_wake(manager);
    if (id)
        query_wake_scheduler(manager->config, id, &ignored);
}

void manager_catch_up(struct manager *manager)
{
    struct error err;
    recalls_follow_slurm(manager->recalls);
    holdings_expire(manager->holdings);
    if (catch_up(manager, &err) < 0)
        log_line("cannot catch up with Slurm: %s", err.text);
}
