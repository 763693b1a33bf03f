#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "slurm/recall_state.h"

enum {
    ASKERS = 64,
    USER_ASKERS = 4, /* so that one user's paths, which may hang, stop nobody else */
    ASK_TRIES = 5,
    ASK_AGAIN_MS = 5000,
    ADMIT_MS = 2000, /* in the hook, which must not keep its place for long */
    HURRY_FACTOR = 5,
    FIRST_RANK = 1,
};

static void recall_free(void *item)
{
    struct recall *recall = item;
    free(recall->id);
    json_decref(recall->order);
    json_decref(recall->progress);
    free(recall->problem);
    free(recall);
}

DEFINE_AUTO(recall, recall_free)

bool recalls_are_possible(const struct config *config)
{
    return config->filesystem.path && config->archives;
}

struct recalls *recalls_create(const struct config *config, struct db *ledger,
                               struct planner *planner, struct error *err)
{
    AUTO(recalls) recalls = malloc(sizeof(*recalls));
    if (!recalls) {
        error_memory(err);
        return NULL;
    }
    *recalls = (struct recalls){config,
                                ledger,
                                planner,
                                .askers = pool_create(ASKERS, err),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .askers_of = json_object(),
                                .tickets_of = json_object(),
                                .outputs = outputs_create(config, err)};
    return recalls->askers && recalls->outputs ? TAKE(recalls) : NULL;
}

void recalls_destroy(struct recalls *recalls)
{
    recalls->is_stopping = true;
    cleanup_pool(&recalls->askers);
    cleanup_outputs(&recalls->outputs);
    json_decref(recalls->askers_of);
    json_decref(recalls->tickets_of);
    map_clear(&recalls->jobs, recall_free);
    free(recalls);
}

void recalls_attach(struct recalls *recalls, struct queue *queue)
{
    recalls->queue = queue;
}

void recalls_follow_slurm(struct recalls *recalls)
{
    recalls->has_slurm = true;
}

void recall_forget(struct recalls *recalls, struct recall *recall)
{
    map_remove(&recalls->jobs, recall);
    recall_free(recall);
}

struct recall *recall_remember(struct recalls *recalls, const char *id, const json_t *order,
                               enum job_look look, struct error *err)
{
    struct recall *old = map_find(&recalls->jobs, id);
    bool is_same =
        old && strcmp(job_ticket_stem(old->order).text, job_ticket_stem(order).text) == 0;
    if (is_same && look <= old->look) {
        old->seen_at = clock_steady_ms();
        return old;
    }
    AUTO(recall) recall = malloc(sizeof(*recall));
    if (!recall) {
        error_memory(err);
        return NULL;
    }
    *recall = (struct recall){
        .order = json_deep_copy(order),
        .serial = ++recalls->serial,
        .look = look,
        .trusts_unchanged = look == LOOK_START && is_same && old->is_over && !old->problem,
        .planned_start = look == LOOK_START ? FIRST_RANK : LAST_RANK,
        .stuck_since = clock_steady_ms(),
        .is_over = !order,
        .is_deferred = old && old->is_deferred,
        .is_planned = look == LOOK_START || !order,
        .seen_at = clock_steady_ms(),
    };
    if (text_replace(&recall->id, id, err) < 0)
        return NULL;
    if (old)
        recall_forget(recalls, old);
    return map_add(&recalls->jobs, recall, err) < 0 ? NULL : TAKE(recall);
}

/* Takes `problem`. */
static void end(struct recalls *recalls, struct recall *recall, char *problem)
{
    recall->is_over = true;
    recall->problem = problem;
    if (problem)
        log_line("job %s: not all of its released files are back: %s", recall->id, problem);
    if (recall->shown_at)
        recalls->is_hurried = true;
}

/* Returns the new count for the order's user. */
static int64_t count_for(json_t *counts, const json_t *order, int64_t more)
{
    struct token user = token_from((uint64_t)json_int_at(order, "uid"));
    int64_t count = json_int_at(counts, user.text) + more;
    json_object_set_new(counts, user.text, json_integer(count));
    return count;
}

struct asking {
    struct recalls *recalls;
    int64_t serial;
    json_t *order;
    struct job_recall terms;
};

static bool goes_on(const void *context)
{
    return !((const struct recalls *)context)->is_stopping;
}

/* On a thread of its own, as it looks at the job's paths. */
static void ask(void *task)
{
    AUTO_FREE struct asking *asking = task;
    json_auto_t *order = asking->order;
    struct recalls *recalls = asking->recalls;
    struct error err;
    int64_t ticket = !goes_on(recalls)
                         ? error_set(&err, ESHUTDOWN, "the manager is stopping")
                         : job_ticket_recall(recalls->config, recalls->queue, &asking->terms,
                                             &(struct patience){goes_on, recalls}, &err);
    HOLD(&recalls->lock);
    recalls->asking--;
    count_for(recalls->askers_of, order, -1);
    struct recall *recall = map_find(&recalls->jobs, json_text_at(order, "id"));
    if (!recall || recall->serial != asking->serial || recall->is_over)
        return;
    recall->is_asking = false;
    recall->ticket = MAX(ticket, 0);
    recall->ask_at = clock_steady_ms() + ASK_AGAIN_MS;
    /* A full queue will have room again. */
    if (ticket > 0 || (ticket < 0 && err.code == E2BIG))
        recall->stuck_since = recall->ask_at;
    else if (ticket == 0 || err.code == ETIMEDOUT || ++recall->tries == ASK_TRIES)
        end(recalls, recall, ticket < 0 ? strdup(err.text) : NULL);
}

static bool may_ask(struct recalls *recalls, struct recall *recall)
{
    int64_t now = clock_steady_ms();
    int64_t limit = recalls->config->slurm.stage_timeout;
    if (recall->look != LOOK_START &&
        count_for(recalls->tickets_of, recall->order, 0) >= LIMIT_USER_TICKETS) {
        recall->stuck_since = now;
        return false;
    }
    if (limit > 0 && now - recall->stuck_since > limit)
        end(recalls, recall,
            text_format(&(struct error){0}, "its paths could not be looked at in %s",
                        units_duration(limit).text));
    return !recall->is_over && !recall->is_asking && now >= recall->ask_at &&
           recalls->asking < ASKERS &&
           count_for(recalls->askers_of, recall->order, 0) < USER_ASKERS;
}

static void begin_asking(struct recalls *recalls, struct recall *recall)
{
    if (!may_ask(recalls, recall))
        return;
    struct asking *asking = malloc(sizeof(*asking));
    if (!asking)
        return;
    *asking = (struct asking){
        recalls,
        recall->serial,
        json_incref(recall->order),
        {recall->order, recall->look, recall->planned_start, recall->trusts_unchanged}};
    recall->is_asking = true;
    recalls->asking++;
    count_for(recalls->askers_of, recall->order, 1);
    pool_submit(recalls->askers, ask, asking);
}

static void read_ticket(struct recalls *recalls, struct recall *recall)
{
    AUTO_TICKET ticket = {0};
    struct error err;
    if (queue_find(recalls->queue, recall->ticket, 0, NULL, &ticket, &err) < 0) {
        recall->ticket = err.code == ENOENT ? 0 : recall->ticket;
        return;
    }
    recall->stuck_since = clock_steady_ms();
    recall->is_cancelled = ticket.state == TICKET_CANCELLED || ticket.cancelled > 0;
    json_decref(recall->progress);
    recall->progress = job_ticket_progress(&ticket);
    if (ticket_is_settled(&ticket))
        end(recalls, recall, job_ticket_problem(recalls->queue, &ticket));
}

static void tend(struct recalls *recalls, struct recall *recall)
{
    struct error err;
    if (!recall->is_over)
        (recall->ticket ? read_ticket : begin_asking)(recalls, recall);
    if (recall->is_over && recall->is_admitted && !recall->is_planned)
        recall->is_planned = planner_add(recalls->planner, recall->order, &err) == 0;
}

/* Returns 1 if the job's recall is over, or fails if that was with a problem. */
static int check(struct recalls *recalls, const char *id, struct error *err)
{
    HOLD(&recalls->lock);
    struct recall *recall = map_find(&recalls->jobs, id);
    if (!recall)
        return 1;
    tend(recalls, recall);
    return recall->problem ? error_set(err, EIO, "%s", recall->problem) : recall->is_over;
}

static int await(struct recalls *recalls, const char *id, int64_t wait_ms,
                 const struct patience *patience, struct error *err)
{
    int64_t start = clock_steady_ms();
    for (int64_t pause = 2;; clock_back_off(&pause, 50)) {
        int result = check(recalls, id, err);
        if (result != 0 || clock_steady_ms() - start >= wait_ms ||
            !patience->holds(patience->context))
            return result;
    }
}

static int admit(struct recalls *recalls, const json_t *order, struct error *err)
{
    HOLD(&recalls->lock);
    struct recall *recall =
        recall_remember(recalls, json_text_at(order, "id"), order, LOOK_PENDING, err);
    if (recall)
        recall->is_admitted = true;
    return recall ? 0 : -1;
}

int recalls_admit(struct recalls *recalls, const json_t *order, struct error *err)
{
    const char *id = json_text_at(order, "id");
    if (!recalls->queue)
        return planner_add(recalls->planner, order, err);
    recalls_follow_slurm(recalls);
    if (admit(recalls, order, err) < 0)
        return -1;
    return await(recalls, id, ADMIT_MS, &(struct patience){goes_on, recalls}, err) == 0
               ? recall_defer(recalls, id, err)
               : 0;
}

/* What has failed may have been mended since. What somebody has cancelled is left. */
static int look_again(struct recalls *recalls, const json_t *order, struct error *err)
{
    HOLD(&recalls->lock);
    const char *id = json_text_at(order, "id");
    struct recall *recall = recall_remember(recalls, id, order, LOOK_PENDING, err);
    if (recall)
        recall->is_planned = true;
    return recall && (recall->is_cancelled || recall_remember(recalls, id, order, LOOK_START, err))
               ? 0
               : -1;
}

int recalls_complete(struct recalls *recalls, const json_t *order, int64_t wait_ms,
                     const struct patience *patience, struct error *err)
{
    if (!recalls->queue)
        return 0;
    int result = look_again(recalls, order, err) < 0
                     ? -1
                     : await(recalls, json_text_at(order, "id"), wait_ms, patience, err);
    if (result == 0)
        error_set(err, ETIMEDOUT, "the job has waited %s for them on its nodes",
                  units_duration(wait_ms).text);
    return result > 0 ? 0 : error_wrap(err, "not all of the job's released files are back");
}

static void drop(struct recalls *recalls, const json_t *order)
{
    HOLD(&recalls->lock);
    struct recall *recall = map_find(&recalls->jobs, json_text_at(order, "id"));
    if (!recall || strcmp(json_text_at(recall->order, "key"), json_text_at(order, "key")) != 0)
        return;
    if (!recall->is_over)
        recalls->is_hurried = true;
    recall_forget(recalls, recall);
}

void recalls_conclude(struct recalls *recalls, const struct run_record *run)
{
    bool is_written = true;
    drop(recalls, run->order);
    for (size_t i = 0; i < run->post_count; i++)
        is_written = is_written && !run->posts[i].is_open;
    if (is_written && recalls_are_possible(recalls->config))
        outputs_add(recalls->outputs, run->order);
}

void recalls_report(struct recalls *recalls, const json_t *order, json_t *report)
{
    if (outputs_has(recalls->outputs, order))
        json_object_set_new(report, "archive",
                            job_ticket_progress(&(struct ticket){.estimate_ms = -1}));
    if (recalls->queue)
        job_ticket_report(recalls->queue, order, report);
}

static int by_ticket_and_start(const void *a, const void *b)
{
    const struct recall *one = *(struct recall *const *)a;
    const struct recall *other = *(struct recall *const *)b;
    int64_t difference = one->ticket != other->ticket ? one->ticket - other->ticket
                                                      : one->planned_start - other->planned_start;
    return (difference > 0) - (difference < 0);
}

static int amend(struct queue *queue, const struct recall *recall, struct error *err)
{
    AUTO_TICKET ticket = {0};
    if (queue_find(queue, recall->ticket, 0, NULL, &ticket, err) < 0 ||
        ticket.planned_start == recall->planned_start)
        return 0;
    ticket.planned_start = recall->planned_start;
    return queue_amend(queue, &ticket, err);
}

/* A ticket that several jobs share gets the soonest of their starts. */
static int tend_all(struct recalls *recalls, struct error *err)
{
    HOLD(&recalls->lock);
    AUTO_FREE struct recall **all = (struct recall **)map_items(&recalls->jobs, err);
    size_t open = 0;
    if (!all)
        return -1;
    for (size_t i = 0; i < recalls->jobs.count; i++) {
        tend(recalls, all[i]);
        if (!all[i]->is_over && all[i]->ticket)
            all[open++] = all[i];
    }
    qsort(all, open, sizeof(struct recall *), by_ticket_and_start);
    json_object_clear(recalls->tickets_of);
    for (size_t i = 0; i < open; i++) {
        if (i > 0 && all[i]->ticket == all[i - 1]->ticket)
            continue;
        count_for(recalls->tickets_of, all[i]->order, 1);
        if (amend(recalls->queue, all[i], err) < 0)
            return -1;
    }
    return 0;
}

void recalls_work(struct recalls *recalls)
{
    struct error err;
    int64_t interval = recalls->config->planner.interval / (recalls->is_hurried ? HURRY_FACTOR : 1);
    outputs_work(recalls->outputs, recalls->queue);
    int result = tend_all(recalls, &err);
    if (result >= 0) {
        if (!recalls->has_slurm || clock_steady_ms() - recalls->followed_at < interval)
            return;
        recalls->is_hurried = false;
        result = recall_follow(recalls, &err);
        recalls->followed_at = clock_steady_ms();
    }
    if (result < 0 && !recalls->was_failing)
        log_line("cannot recall for pending jobs: %s", err.text);
    recalls->was_failing = result < 0;
}
