#include "slurm/planner.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/text.h"
#include "slurm/dispatch.h"
#include "slurm/order_paths.h"
#include "slurm/plan.h"
#include "slurm/query.h"

enum { MOST_PREFERRED = 64 };

/* Only the working thread changes a plan's nodes. It does that under the lock, except for their
 * posts and whether they are ordered, which nobody else reads. */
struct planner {
    const struct site *site;
    struct holdings *holdings;
    pthread_mutex_t lock;
    struct plan plan;
    int64_t next_query;
    bool was_failing;
    _Atomic int64_t cycles;
    _Atomic int64_t cycle_us;
};

struct planner *planner_create(const struct site *site, struct holdings *holdings,
                               struct error *err)
{
    struct planner *planner = malloc(sizeof(*planner));
    if (planner)
        *planner = (struct planner){.site = site,
                                    .holdings = holdings,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .plan.config = site->config};
    else
        error_memory(err);
    return planner;
}

void planner_destroy(struct planner *planner)
{
    plan_free(&planner->plan);
    free(planner);
}

int planner_add(struct planner *planner, const json_t *order, struct error *err)
{
    HOLD(&planner->lock);
    return planner->site->config->planner.prefetch
               ? plan_add(&planner->plan, order, clock_wall_ms(), err)
               : 0;
}

void planner_mark_started(struct planner *planner, const char *id)
{
    HOLD(&planner->lock);
    plan_mark_started(&planner->plan, id, clock_wall_ms());
}

json_t *planner_report(struct planner *planner, const char *id)
{
    HOLD(&planner->lock);
    return plan_report(&planner->plan, id);
}

json_t *planner_totals(struct planner *planner)
{
    HOLD(&planner->lock);
    json_t *totals = plan_totals(&planner->plan);
    json_object_set_new(totals, "cycles", json_integer(planner->cycles));
    json_object_set_new(totals, "cycle_us", json_integer(planner->cycle_us));
    return totals;
}

int planner_steer(struct planner *planner, const json_t *order, struct error *err)
{
    static const char *const columns[] = {"JobID",   "JobArrayID", "ReqNodes",
                                          "Feature", "Prefer",     NULL};
    const struct config *config = planner->site->config;
    AUTO_STRINGS nodes = {0};
    AUTO_TABLE table = {0};
    AUTO_BUFFER setting = {0};
    if (holdings_find(planner->holdings, order, MOST_PREFERRED, &nodes, err) < 0)
        return -1;
    if ((int64_t)nodes.count < json_int_at(order, "node_count"))
        return 0;
    char *const *row = query_job(config, json_text_at(order, "id"), columns, &table, err);
    if (!row)
        return -1;
    for (size_t i = 2; columns[i]; i++)
        if (*query_cell(row[i]))
            return 0;
    for (size_t i = 0; i < nodes.count; i++)
        buffer_printf(&setting, "%s%s", i ? "|" : "Prefer=", nodes.items[i]);
    return buffer_check(&setting, err) < 0
               ? -1
               : query_update_job(config, query_exact_id(row), setting.data, err);
}

static bool has_jobs(struct planner *planner)
{
    HOLD(&planner->lock);
    return planner->plan.jobs.count > 0;
}

static int follow_slurm(struct planner *planner, struct error *err)
{
    enum { ID, START, ALLOCATED, PLANNED, REQUIRED, PRIORITY };
    static const char *const columns[] = {"JobID",    "StartTime",    "NodeList", "SchedNodes",
                                          "ReqNodes", "PriorityLong", NULL};
    AUTO_TABLE table = {0};
    int64_t now = clock_wall_ms();
    if (query_queue(planner->site->config, "PENDING,CONFIGURING", columns, &table, err) < 0)
        return -1;
    HOLD(&planner->lock);
    for (size_t i = 0; i < table.rows; i++) {
        char *const *row = table_row(&table, i);
        const char *nodes = query_cell(row[ALLOCATED]);
        const char *planned = query_cell(row[PLANNED]);
        const char *required = query_cell(row[REQUIRED]);
        struct sighting sighting = {
            .id = row[ID],
            .start = query_moment(row[START]),
            .node_list = *nodes     ? nodes
                         : *planned ? planned
                                    : required,
            .is_certain = *nodes || (!*planned && *required),
            .is_allocated = *nodes,
            .is_held = !*nodes && strcmp(row[PRIORITY], "0") == 0,
        };
        /* One job's odd list of nodes is no reason to leave the others. */
        if (plan_observe(&planner->plan, &sighting, now, err) < 0 && err->code == ENOMEM)
            return -1;
    }
    return plan_sweep(&planner->plan, now, err);
}

/* What is to be said to one node. */
struct errand {
    struct plan_node *node;
    json_t *agenda; /* may be NULL */
    uint64_t hash;
};

struct errands {
    struct planner *planner;
    struct errand *items;
    size_t count;
};

static void errands_free(struct errands *errands)
{
    for (size_t i = 0; i < errands->count; i++)
        json_decref(errands->items[i].agenda);
    free(errands->items);
}

#define AUTO_ERRANDS __attribute__((cleanup(errands_free))) struct errands

static int gather(struct errands *errands, bool with_news, struct error *err)
{
    const struct plan *plan = &errands->planner->plan;
    AUTO_FREE void **nodes = map_items(&plan->nodes, err);
    if (!nodes || !(errands->items = calloc(plan->nodes.count + 1, sizeof(struct errand))))
        return error_memory(err);
    for (size_t i = 0; i < plan->nodes.count; i++) {
        struct errand *errand = &errands->items[errands->count];
        errand->node = nodes[i];
        errand->agenda = with_news ? plan_news(plan, errand->node, &errand->hash) : NULL;
        errands->count += errand->agenda || errand->node->transfer;
    }
    return 0;
}

static void end_transfer(struct planner *planner, struct plan_node *node, enum plan_outcome outcome)
{
    if (node->is_ordered)
        holdings_settle(planner->holdings, &node->post, node->transfer);
    HOLD(&planner->lock);
    plan_end_transfer(&planner->plan, node, outcome, clock_wall_ms());
}

/* A writable directory may not exist before its job runs, and then there is nothing to miss. */
static enum plan_outcome judge(const struct plan_node *node)
{
    const json_t *paths = json_object_get(node->post.report, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (!order_path_is_local(path) &&
            (node->is_withdrawn || order_path_is(path, STAGE_RO) || json_int_at(path, "files") > 0))
            return PLAN_FAILED;
    }
    return PLAN_ARRIVED;
}

static void check_transfer(void *context, size_t i)
{
    const struct errands *errands = context;
    struct plan_node *node = errands->items[i].node;
    struct error err;
    if (!node->is_ordered)
        return;
    if (dispatch_ask(errands->planner->site->config, &node->post,
                     json_text_at(node->transfer, "key"), NULL, &err) < 0)
        end_transfer(errands->planner, node, PLAN_UNREACHABLE);
    else if (dispatch_state_is(&node->post, JOB_DONE))
        end_transfer(errands->planner, node, judge(node));
    else if (plan_is_overdue(&errands->planner->plan, node, clock_wall_ms()))
        end_transfer(errands->planner, node, PLAN_FAILED);
}

static int check_transfers(struct planner *planner, struct error *err)
{
    AUTO_ERRANDS errands = {.planner = planner};
    if (gather(&errands, false, err) < 0)
        return -1;
    pool_for(errands.count, DISPATCH_THREADS, check_transfer, &errands);
    return 0;
}

static bool is_starting(const struct plan_node *node)
{
    return node->transfer && !node->is_ordered;
}

/* For each start anew, since a cloud node may have another address each time that it is resumed. */
static int find_addresses(const struct errands *errands, struct error *err)
{
    AUTO_BUFFER names = {0};
    AUTO_RUN_RECORD found = {0};
    for (size_t i = 0; i < errands->count; i++) {
        struct plan_node *node = errands->items[i].node;
        if (is_starting(node)) {
            buffer_printf(&names, "%s%s", names.length ? "," : "", node->name);
            post_free(&node->post);
        }
    }
    if (buffer_check(&names, err) < 0 ||
        (names.length > 0 && site_add_posts(errands->planner->site, names.data, &found, err) < 0))
        return -1;
    for (size_t i = 0; i < found.post_count; i++) {
        struct plan_node *node = map_find(&errands->planner->plan.nodes, found.posts[i].name);
        if (node && is_starting(node) && found.posts[i].is_open && !node->post.name) {
            node->post = found.posts[i];
            found.posts[i] = (struct post){0};
        }
    }
    return 0;
}

static void hear(struct planner *planner, const struct errand *errand, const json_t *reply)
{
    HOLD(&planner->lock);
    plan_hear(errand->node, errand->hash, reply, clock_wall_ms());
}

static void send_agenda(void *context, size_t i)
{
    const struct errands *errands = context;
    const struct errand *errand = &errands->items[i];
    struct plan_node *node = errand->node;
    struct error err;
    if (!errand->agenda)
        return;
    json_auto_t *reply = node->post.name ? dispatch_agenda(errands->planner->site->config,
                                                           &node->post, errand->agenda, &err)
                                         : NULL;
    hear(errands->planner, errand, reply);
    if (!reply && is_starting(node))
        end_transfer(errands->planner, node, PLAN_UNREACHABLE);
}

static void send_order(void *context, size_t i)
{
    const struct errands *errands = context;
    struct planner *planner = errands->planner;
    struct plan_node *node = errands->items[i].node;
    struct error err;
    if (!is_starting(node))
        return;
    json_auto_t *order = holdings_claim(planner->holdings, &node->post, node->transfer);
    node->is_ordered = true;
    if (dispatch_order(planner->site->config, &node->post, order, NULL, NULL, &err) < 0)
        end_transfer(planner, node, PLAN_UNREACHABLE);
}

static int decide(struct errands *errands, struct error *err)
{
    struct plan *plan = &errands->planner->plan;
    HOLD(&errands->planner->lock);
    return plan_decide(plan, clock_wall_ms(), err) < 0 ? -1 : gather(errands, true, err);
}

static int work(struct planner *planner, struct error *err)
{
    AUTO_ERRANDS errands = {.planner = planner};
    int64_t start = clock_steady_ns();
    bool asks_slurm = clock_steady_ms() >= planner->next_query && has_jobs(planner);
    if (check_transfers(planner, err) < 0)
        return -1;
    /* While Slurm is away, its last plan stands. */
    int result = asks_slurm ? follow_slurm(planner, err) : 0;
    /* Counted from the answer, so that a slow slurmctld is not asked without a pause. */
    if (asks_slurm)
        planner->next_query = clock_steady_ms() + planner->site->config->planner.interval;
    if (decide(&errands, err) < 0)
        return -1;
    result |= find_addresses(&errands, err);
    /* The others' shares of the bandwidth shrink before a new transfer begins. */
    pool_for(errands.count, DISPATCH_THREADS, send_agenda, &errands);
    pool_for(errands.count, DISPATCH_THREADS, send_order, &errands);
    if (asks_slurm && result == 0) {
        planner->cycle_us = (clock_steady_ns() - start) / 1000;
        planner->cycles++;
        planner->was_failing = false;
    }
    return result;
}

void planner_work(struct planner *planner)
{
    struct error err;
    if (work(planner, &err) < 0 && !planner->was_failing) {
        log_line("cannot plan: %s", err.text);
        planner->was_failing = true;
    }
}
