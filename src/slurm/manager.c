#include "slurm/manager.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/text.h"
#include "slurm/dispatch.h"
#include "slurm/lfsccm.h"
#include "slurm/query.h"
#include "slurm/summary.h"

enum {
    RESTART_MS = 3000,      /* how long a node daemon that refuses connections may be restarting */
    STAGE_GRACE_MS = 30000, /* beyond its own deadline, for a node to wind staging up */
    WAKE_DELAY_MS = 150,    /* for Slurm to learn that the hook has returned */
};

struct manager {
    const struct config *config;
    struct db *ledger;
    struct lfsccm lfsccm;
    pthread_mutex_t lock;
    char *id_to_wake;
    int64_t wake_at;
};

static int load_lfsccm(const struct config *config, struct lfsccm *lfsccm, struct error *err)
{
    AUTO_FREE char *slurm_dir = query_config_directory(err);
    return slurm_dir ? lfsccm_load(config, slurm_dir, lfsccm, err) : -1;
}

int manager_check(const struct config *config, struct error *err)
{
    AUTO_LFSCCM lfsccm = {0};
    return load_lfsccm(config, &lfsccm, err);
}

struct manager *manager_open(const struct config *config, struct error *err)
{
    AUTO(manager) manager = malloc(sizeof(*manager));
    if (!manager) {
        error_memory(err);
        return NULL;
    }
    *manager = (struct manager){.config = config, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (load_lfsccm(config, &manager->lfsccm, err) < 0 ||
        !(manager->ledger = ledger_open(config->manager.state_directory, err)))
        return NULL;
    return TAKE(manager);
}

void manager_close(struct manager *manager)
{
    cleanup_db(&manager->ledger);
    lfsccm_free(&manager->lfsccm);
    free(manager->id_to_wake);
    free(manager);
}

int manager_queue(struct manager *manager, const char *id, const json_t *request, struct error *err)
{
    AUTO_ORDER order = {0};
    if (order_make(manager->config, id, request, &order, err) < 0 ||
        (order.job->path_count > 0 && ledger_put_run(manager->ledger, &order, err) < 0))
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
    const struct patience *patience;
    int64_t deadline;
    const struct post *lead;
    const json_t *verdict;
};

static void round_free(struct round *round)
{
    run_record_free(&round->run);
}

#define AUTO_ROUND __attribute__((cleanup(round_free))) struct round

static void remember(const struct round *round, const struct post *post, bool is_new_start)
{
    struct error err;
    if (ledger_put_post(round->manager->ledger, run_record_key(&round->run), post, is_new_start,
                        &err) < 0)
        log_line("cannot record the state of node %s: %s", post->name, err.text);
}

static void on_each_node(struct round *round, void (*work)(void *round, size_t i))
{
    pool_for(round->run.post_count, DISPATCH_THREADS, work, round);
}

static bool is_worth_waiting(const struct round *round, int64_t until)
{
    return clock_steady_ms() < MIN(until, round->deadline) &&
           round->patience->holds(round->patience->context);
}

static void send_order(void *context, size_t i)
{
    struct round *round = context;
    struct post *post = &round->run.posts[i];
    struct error err;
    if (!post->is_open || post->report)
        return;
    bool was_reached = false;
    int64_t give_up = clock_steady_ms() + RESTART_MS;
    for (int64_t pause = 50;
         dispatch_order(round->manager->config, post, round->run.order, round->lead, &err) < 0;
         clock_back_off(&pause, 500)) {
        was_reached = was_reached || (client_may_retry(&err) && err.code != ECONNREFUSED);
        if (!client_may_retry(&err) || !is_worth_waiting(round, give_up)) {
            post->is_open = was_reached;
            log_line("job %s on %s: %s", json_text_at(round->run.order, "id"), post->name,
                     post->problem);
            break;
        }
    }
    remember(round, post, false);
}

/* Staging goes on while the node's daemon restarts, so it is worth waiting for. */
static void await_goal(struct round *round, struct post *post, const char *goal)
{
    const struct config *config = round->manager->config;
    struct error err;
    int64_t give_up = INT64_MAX;
    bool is_listing = strcmp(goal, "listed") == 0;
    for (int64_t pause = 50; post->is_open && dispatch_state_is(post, JOB_STAGING) &&
                             is_worth_waiting(round, give_up);) {
        if (dispatch_ask(config, post, run_record_key(&round->run), goal, &err) == 0) {
            give_up = INT64_MAX;
            if (is_listing && json_is_true(json_object_get(post->report, "listed")))
                break;
        } else {
            give_up = MIN(give_up, clock_steady_ms() + config->slurm.node_wait);
            clock_back_off(&pause, 1000);
        }
    }
    remember(round, post, false);
}

static void await_staged(void *context, size_t i)
{
    struct round *round = context;
    await_goal(round, &round->run.posts[i], "staged");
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

static int add_posts(struct round *round, const char *node_list, struct error *err)
{
    struct manager *manager = round->manager;
    struct run_record *run = &round->run;
    AUTO_TABLE nodes = {0};
    if (query_nodes(manager->config, node_list, &nodes, err) < 0)
        return -1;
    for (size_t i = 0; i < nodes.rows; i++) {
        char *const *row = table_row(&nodes, i);
        if (i > 0 && strcmp(row[NODE_NAME], table_row(&nodes, i - 1)[NODE_NAME]) == 0)
            continue;
        struct post *post = run_record_add_post(run, err);
        if (!post || text_replace(&post->name, row[NODE_NAME], err) < 0 ||
            text_replace(&post->address, row[NODE_ADDRESS], err) < 0 ||
            text_replace(&post->hostname, row[NODE_HOSTNAME], err) < 0)
            return -1;
        post->is_open = lfsccm_has_cache(&manager->lfsccm, post->name);
        if (!post->is_open &&
            !(post->problem = text_format(err, "the node is not in %s", manager->lfsccm.file)))
            return -1;
        /* Before the node hears of it, so that no crash leaves a node with a job that is not here.
         */
        if (ledger_put_post(manager->ledger, run_record_key(run), post, true, err) < 0)
            return -1;
    }
    return 0;
}

/* The first node that answers makes the listings for all. */
static void choose_lead(struct round *round)
{
    enum { MOST_TRIED = 2 };
    struct run_record *run = &round->run;
    for (size_t i = 0; run->post_count > 1 && i < MIN(run->post_count, MOST_TRIED) && !round->lead;
         i++) {
        send_order(round, i);
        await_goal(round, &run->posts[i], "listed");
        if (run->posts[i].is_open && !run->posts[i].problem)
            round->lead = &run->posts[i];
    }
}

int manager_start(struct manager *manager, const char *id, const json_t *request,
                  const struct patience *patience, struct error *err)
{
    AUTO_ORDER order = {0};
    AUTO_ROUND round = {
        .manager = manager,
        .patience = patience,
        .deadline = clock_steady_ms() + manager->config->slurm.stage_timeout + STAGE_GRACE_MS,
    };
    if (order_make(manager->config, id, request, &order, err) < 0)
        return -1;
    if (order.job->path_count == 0)
        return 0;
    if (!*order.node_list)
        return error_set(err, EINVAL, "job %s has no nodes", id);
    if (!(round.run.order = job_to_order(order.job)))
        return error_memory(err);
    if (ledger_put_run(manager->ledger, &order, err) < 0 ||
        add_posts(&round, order.node_list, err) < 0)
        return -1;
    choose_lead(&round);
    on_each_node(&round, send_order);
    on_each_node(&round, await_staged);
    if (!patience->holds(patience->context))
        return error_set(err, ESHUTDOWN, "the manager is stopping");

    /* The job's output is on one node, but its owner should hear from all of them. */
    json_auto_t *verdict = summary_verdict(&round.run, err);
    if (!(round.verdict = verdict))
        return -1;
    if (round.run.post_count > 1)
        on_each_node(&round, send_verdict);
    return 0;
}

static void release_node(void *context, size_t i)
{
    struct round *round = context;
    struct post *post = &round->run.posts[i];
    struct error ignored;
    if (!post->is_open)
        return;
    dispatch_release(round->manager->config, post, run_record_key(&round->run), &ignored);
    remember(round, post, false);
}

static void refresh_node(void *context, size_t i)
{
    struct round *round = context;
    struct post *post = &round->run.posts[i];
    struct error ignored;
    /* Without a report, the order is still on its way there. */
    if (!post->is_open || !post->report)
        return;
    dispatch_ask(round->manager->config, post, run_record_key(&round->run), NULL, &ignored);
    remember(round, post, false);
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
    remember(round, post, false);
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
    int is_live = order_is_live(manager->config, json_text_at(round->run.order, "id"), key, err);
    if (is_live != 0)
        return is_live < 0 ? -1 : 0;
    round->run.ended_at = clock_wall_ms();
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
    for (size_t i = 0; i < round.run.post_count; i++)
        if (!is_settled(&round, &round.run.posts[i]))
            return 0;
    return 1;
}

int manager_release(struct manager *manager, const char *id, struct error *err)
{
    AUTO_ROUND round = {.manager = manager};
    int has_ended = load_latest_if_ended(&round, id, err);
    if (has_ended > 0)
        on_each_node(&round, release_node);
    return has_ended < 0 ? -1 : 0;
}

struct gathering {
    struct manager *manager;
    const struct strings *keys;
    json_t **reports;
};

static void gather(void *context, size_t i)
{
    const struct gathering *gathering = context;
    AUTO_ROUND round = {.manager = gathering->manager};
    struct error ignored;
    if (ledger_get_run(round.manager->ledger, gathering->keys->items[i], &round.run, &ignored) < 0)
        return;
    on_each_node(&round, refresh_node);
    gathering->reports[i] = summary_report(&round.run, &ignored);
}

json_t *manager_report(struct manager *manager, const char *id, int64_t uid, int limit,
                       struct error *err)
{
    enum { RUN_THREADS = 8 };
    AUTO_STRINGS keys = {0};
    if (ledger_find(manager->ledger, id, uid, limit, &keys, err) < 0)
        return NULL;
    AUTO_FREE json_t **found = calloc(keys.count + 1, sizeof(json_t *));
    json_auto_t *reports = json_array();
    if (!found || !reports) {
        error_memory(err);
        return NULL;
    }
    pool_for(keys.count, RUN_THREADS, gather, &(struct gathering){manager, &keys, found});
    for (size_t i = keys.count; i-- > 0;)
        json_array_append_new(reports, found[i]);
    return TAKE(reports);
}

/* One query says which runs can be left alone, which is nearly all. */
static int catch_up(struct manager *manager, struct error *err)
{
    AUTO_STRINGS keys = {0};
    AUTO_STRINGS live = {0};
    if (ledger_expire(manager->ledger, clock_wall_ms() - manager->config->manager.history, err) <
            0 ||
        ledger_find_unfinished(manager->ledger, &keys, err) < 0 ||
        (keys.count > 0 && order_live_keys(manager->config, &live, err) < 0))
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_ROUND round = {.manager = manager};
        int has_ended = strings_contain_sorted(&live, keys.items[i])
                            ? 0
                            : load_if_ended(&round, keys.items[i], err);
        if (has_ended < 0)
            return -1;
        if (has_ended)
            on_each_node(&round, release_node);
    }
    return 0;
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
    if (catch_up(manager, &err) < 0)
        log_line("cannot catch up with Slurm: %s", err.text);
}
