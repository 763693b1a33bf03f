#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "slurm/deferral.h"
#include "slurm/recall_state.h"

enum { NOTES_A_CYCLE = 20 /* on average, of those that only show progress */ };

/* The planned start of a job that is held, or for which Slurm has no plan yet. */
#define UNPLANNED (INT64_C(1) << 52)

enum {
    ID,
    STATE = DEFERRAL_COLUMN_COUNT,
    START,
    PRIORITY,
    STAGE,
    ARRAY_ID,
    ARRAY_TASK,
    DEPENDENCY,
    BURST_BUFFER
};

static const char *const columns[] = {
    DEFERRAL_COLUMNS, "State",       "StartTime",  "PriorityLong", "BurstBufferState",
    "ArrayJobID",     "ArrayTaskID", "Dependency", "BurstBuffer",  NULL};

struct cycle {
    struct recalls *recalls;
    int64_t began_at;
    int64_t note_ms; /* how long a job's note stands */
    int adoptions;   /* that may still be made */
    bool has_missed_jobs;
};

static bool is_staged(char *const *row)
{
    return strcmp(row[STAGE], "staging-in") == 0 || strcmp(row[STAGE], "staged-in") == 0;
}

/* Slurm plans nothing for a deferred job. So its last plan stands until that has passed, and from
 * then on its priority ranks it, which is the order in which Slurm would start such jobs. */
static int64_t plan_start(const struct recall *recall, char *const *row)
{
    int64_t priority = 0;
    int64_t start = query_moment(row[START]);
    text_to_number(row[PRIORITY], UINT32_MAX, &priority);
    if (recall->is_deferred)
        start = recall->planned_start < UNPLANNED - LAST_RANK ? recall->planned_start : 0;
    if (priority > 0 && start > clock_wall_ms())
        return start;
    return (priority > 0 && recall->is_admitted ? LAST_RANK + 1 : UNPLANNED) - priority;
}

static bool has_found_files(const struct recall *recall)
{
    return json_int_at(recall->progress, "files") > 0;
}

/* Returns whether Slurm is to be told. A job whose paths are only being searched again, as after a
 * restart, is not deferred for that: it would lose the priority that its age has earned. */
static bool decide(struct cycle *cycle, char *const *row, bool is_new, struct deferral *deferral,
                   struct buffer *note)
{
    HOLD(&cycle->recalls->lock);
    struct recall *recall = map_find(&cycle->recalls->jobs, row[ID]);
    deferral->was_deferred = deferral_is_noted(row) || (recall && recall->is_deferred);
    if (!recall)
        return true;
    recall->seen_at = clock_steady_ms();
    recall->is_deferred = deferral->was_deferred;
    recall->is_admitted = recall->is_admitted || is_staged(row) || recall->is_deferred;
    if (recall->is_over || recall->look == LOOK_START || query_phase(row[STATE]) != PHASE_PENDING)
        return true;
    recall->planned_start = plan_start(recall, row);
    if (!is_new && !recall->is_deferred && !has_found_files(recall))
        return false;
    deferral->lease_ms = recall->is_admitted ? DEFERRAL_LEASE_MS : 0;
    if (recall->shown_at && recall->seen_at - recall->shown_at < cycle->note_ms &&
        !(recall->is_admitted && deferral_is_due(row)))
        return false;
    job_ticket_describe(recall->progress, note);
    deferral->note = buffer_text(note);
    recall->shown_at = recall->seen_at;
    return true;
}

static void note_deferral(struct recalls *recalls, const char *id, bool is_deferred)
{
    HOLD(&recalls->lock);
    struct recall *recall = map_find(&recalls->jobs, id);
    if (recall)
        recall->is_deferred = is_deferred;
}

static int tell_slurm(struct cycle *cycle, char *const *row, bool is_new, struct error *err)
{
    AUTO_BUFFER note = {0};
    struct deferral deferral = {0};
    if (!decide(cycle, row, is_new, &deferral, &note))
        return 0;
    if (deferral_apply(cycle->recalls->config, row, &deferral, err) < 0)
        return -1;
    note_deferral(cycle->recalls, row[ID], deferral.lease_ms > 0);
    return 0;
}

int recall_defer(struct recalls *recalls, const char *id, struct error *err)
{
    AUTO_TABLE table = {0};
    char *const *row = query_job(recalls->config, id, columns, &table, err);
    return row ? tell_slurm(&(struct cycle){.recalls = recalls}, row, true, err) : -1;
}

static enum job_look look_of(char *const *row)
{
    return *query_cell(row[DEPENDENCY]) && !is_staged(row) ? LOOK_AHEAD : LOOK_PENDING;
}

static bool is_known(struct recalls *recalls, char *const *row)
{
    HOLD(&recalls->lock);
    const struct recall *recall = map_find(&recalls->jobs, row[ID]);
    return recall && (!recall->order || recall->look >= look_of(row));
}

/* One that slurmctld was too busy for is tried again. One that is malformed is not. */
static int adopt(struct cycle *cycle, char *const *row, struct error *err)
{
    struct recalls *recalls = cycle->recalls;
    AUTO_ORDER order = {0};
    int result = order_of_job(recalls->config, row[ID], &order, err);
    if (result < 0 && (err->code == EIO || err->code == ETIMEDOUT))
        return -1;
    json_auto_t *record = result == 0 && order.job->path_count > 0 ? job_to_order(order.job) : NULL;
    if (record && ledger_put_run(recalls->ledger, &order, err) < 0)
        return -1;
    HOLD(&recalls->lock);
    return recall_remember(recalls, row[ID], record, look_of(row), err) ? 0 : -1;
}

static int follow_job(struct cycle *cycle, char *const *row, struct error *err)
{
    /* Until its stage-in, a task that has its array's id stands for all that have none yet. */
    bool lacks_id = isdigit((unsigned char)*row[ARRAY_TASK]) &&
                    strcmp(row[ID], row[ARRAY_ID]) == 0 && !is_staged(row) &&
                    !deferral_is_noted(row);
    bool is_pending = query_phase(row[STATE]) == PHASE_PENDING;
    bool is_wanted = strcmp(row[PRIORITY], "0") != 0 || is_staged(row) || deferral_is_noted(row);
    if (is_pending && lacks_id)
        return 0;
    if (is_pending && is_wanted && !is_known(cycle->recalls, row)) {
        if (cycle->adoptions-- <= 0) {
            cycle->has_missed_jobs = true;
            return 0;
        }
        if (adopt(cycle, row, err) < 0)
            return -1;
    }
    return tell_slurm(cycle, row, false, err);
}

/* Forgets the jobs that are gone, and lists the stems of the others. */
static int sweep(struct cycle *cycle, struct strings *stems, struct error *err)
{
    struct recalls *recalls = cycle->recalls;
    HOLD(&recalls->lock);
    AUTO_FREE void **all = map_items(&recalls->jobs, err);
    for (size_t i = 0, count = recalls->jobs.count; all && i < count; i++) {
        struct recall *recall = all[i];
        if (recall->seen_at < cycle->began_at)
            recall_forget(recalls, recall);
        else if (strings_add(stems, job_ticket_stem(recall->order).text, err) < 0)
            return -1;
    }
    strings_sort(stems);
    return all ? 0 : -1;
}

/* The tickets are listed first: a job is remembered before it has one. */
static int cancel_unneeded(struct cycle *cycle, struct error *err)
{
    struct queue *queue = cycle->recalls->queue;
    AUTO_STRINGS names = {0};
    AUTO_STRINGS stems = {0};
    if (queue_list_named(queue, JOB_TICKET_PREFIX, &names, err) < 0 ||
        sweep(cycle, &stems, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        struct job_stem stem;
        snprintf(stem.text, sizeof(stem.text), "%s", names.items[i]);
        int64_t id = strings_contain_sorted(&stems, stem.text)
                         ? 0
                         : queue_find_named(queue, names.items[i], err);
        if (id < 0 ||
            (id > 0 && queue_cancel(queue, &(struct cancellation){.uid = -1, .id = id}, err) < 0))
            return -1;
    }
    return 0;
}

static int64_t count_unfinished(struct recalls *recalls)
{
    HOLD(&recalls->lock);
    int64_t count = 0;
    AUTO_FREE struct recall **all = (struct recall **)map_items(&recalls->jobs, &(struct error){0});
    for (size_t i = 0; all && i < recalls->jobs.count; i++)
        count += !all[i]->is_over;
    return count;
}

int recall_follow(struct recalls *recalls, struct error *err)
{
    AUTO_TABLE table = {0};
    int result = 0;
    struct cycle cycle = {recalls, clock_steady_ms(),
                          recalls->config->planner.interval * count_unfinished(recalls) /
                              NOTES_A_CYCLE,
                          .adoptions = ORDER_MOST_ADOPTED};
    if (query_queue(recalls->config, "all", columns, &table, err) < 0)
        return -1;
    for (size_t i = 0; i < table.rows && !recalls->is_stopping; i++) {
        char *const *row = table_row(&table, i);
        struct error trouble;
        if (query_phase(row[STATE]) > PHASE_RUNNING || !*query_cell(row[BURST_BUFFER]) ||
            follow_job(&cycle, row, &trouble) == 0)
            continue;
        result = error_set(err, trouble.code, "job %s: %s", row[ID], trouble.text);
        cycle.has_missed_jobs = cycle.has_missed_jobs || !is_known(recalls, row);
        if (trouble.code == ETIMEDOUT)
            return -1;
    }
    return !cycle.has_missed_jobs && !recalls->is_stopping && cancel_unneeded(&cycle, err) < 0
               ? -1
               : result;
}
