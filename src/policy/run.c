#include "policy/run.h"

#include <string.h>
#include <sys/param.h>

#include "base/amount.h"
#include "base/clock.h"
#include "catalog/scan.h"
#include "hsm/hints.h"
#include "policy/act.h"
#include "policy/audit.h"
#include "policy/batch.h"
#include "policy/candidates.h"

enum { PATHS_PER_SCAN = 4096, MARKS_PER_COMMIT = 1000, PACE_STEP_MS = 100 };

struct run {
    const struct run_order *order;
    struct engine *engine;
    const struct policy *policy;
    struct run_totals *totals;

    pthread_mutex_t lock; /* for all that follows, and for the engine */
    struct candidates candidates;
    struct run_limits taken;  /* done, or under way */
    int64_t gained, expected; /* towards the goal: by what is done, and by what is under way */
    int64_t tried, failed;
    struct run_limits paced; /* in this period */
    int64_t period_start_ms;
    struct batch batch;
    struct strings changed;   /* paths that the catalog should look at again */
    struct strings misjudged; /* files whose hints it has wrong */
    int unsaved_marks;
    struct first_error failure;
};

/* A failure is only a warning: the next scan mends it. */
static void refresh_catalog(struct run *run)
{
    struct error err;
    AUTO_STRINGS paths = run->changed;
    run->changed = (struct strings){0};
    if (paths.count == 0)
        return;
    strings_sort(&paths);
    struct engine *engine = run->engine;
    struct scan_options options = {.is_shallow = true};
    AUTO(catalog) catalog = catalog_open(&engine->setup.config->catalog, CATALOG_WRITE_TURN, &err);
    if (!catalog ||
        catalog_scan(catalog, engine->fs, &paths, &options, &(struct scan_totals){0}, &err) < 0)
        report(&engine->setup.warnings, "the catalog was not brought up to date: %s", err.text);
}

/* Left as they are, hints that say "new" would hide archived files from every release. */
static void mend_hints(struct run *run)
{
    struct error err;
    struct engine *engine = run->engine;
    AUTO_STRINGS paths = run->misjudged;
    run->misjudged = (struct strings){0};
    if (paths.count == 0)
        return;
    strings_sort(&paths);
    engine_close_readers(engine);
    if (engine_open_readers(engine, &err) < 0)
        report(&engine->setup.warnings, "the catalog was not brought up to date: %s", err.text);
    for (size_t i = 0; engine->readers && i < engine->reader_count; i++)
        hsm_update_catalog(&engine->readers[i], &paths);
}

static int note_state(struct run *run, const struct deed *deed, struct error *err)
{
    const struct subject *subject = &deed->subject;
    if (run->engine->setup.is_dry || !subject->knows_state || subject->is_foreign ||
        S_ISDIR(subject->item.entry.mode) || subject->item.hsm.state == deed->candidate.state)
        return 0;
    if (strings_add(&run->misjudged, deed->path.data, err) < 0)
        return -1;
    if (run->misjudged.count >= PATHS_PER_SCAN)
        mend_hints(run);
    return 0;
}

static int note_change(struct run *run, const struct deed *deed, struct error *err)
{
    bool has_target = (deed->kind == ACTION_MOVE || deed->kind == ACTION_COPY) && !deed->error_code;
    const char *target = has_target ? engine_below(run->engine, buffer_text(&deed->detail)) : NULL;
    if (run->engine->setup.is_dry || deed->candidate.archive_id)
        return 0;
    if (strings_add(&run->changed, deed->path.data, err) < 0 ||
        (target && strings_add(&run->changed, target, err) < 0))
        return -1;
    if (run->changed.count >= PATHS_PER_SCAN)
        refresh_catalog(run);
    return 0;
}

static bool keeps_marks(const struct policy *policy)
{
    return policy->manager >= MANAGER_BASIC && policy->manager <= MANAGER_ALERTER;
}

static int leave_mark(struct run *run, struct deed *deed, struct error *err)
{
    struct marks *marks = run->engine->marks[run->policy->index];
    struct mark *mark = &deed->mark;
    bool is_alerter = run->policy->manager == MANAGER_ALERTER;
    AUTO_BUFFER alert = {0};
    if (!keeps_marks(run->policy) || run->engine->setup.is_dry || (is_alerter && deed->error_code))
        return 0;
    if (is_alerter && deed_parameter(deed, "alert", &alert, err) < 0)
        return -1;
    bool is_positive = !is_alerter        ? !deed->error_code
                       : alert.length > 0 ? strcasecmp(alert.data, "clear") != 0
                                          : deed->kind != ACTION_NONE;
    snprintf(mark->status, sizeof(mark->status), "%s",
             is_alerter    ? is_positive ? "alert" : "clear"
             : is_positive ? "ok"
                           : "failed");
    mark->checked = clock_wall_ns();
    mark->succeeded = is_positive ? mark->checked : mark->succeeded;
    if (marks_put(marks, deed->subject.item.id, mark, err) < 0)
        return -1;
    return ++run->unsaved_marks % MARKS_PER_COMMIT == 0 ? marks_commit(marks, err) : 0;
}

static int count_failure(struct run *run, const struct deed *deed, struct error *err)
{
    const struct policy *policy = run->policy;
    AUTO_FREE char *path = subject_path(&deed->subject, err);
    if (!path)
        return -1;
    report(&run->engine->setup.problems, "%s: %s: %s", policy->name, path,
           deed->error_text ? deed->error_text : strerror(deed->error_code));
    run->totals->failed++;
    run->failed++;
    run->tried++;
    if (policy->error_share > 0 && policy->error_count > 0 && run->failed >= policy->error_count &&
        run->failed * WHOLE_SHARE >= policy->error_share * run->tried)
        run->totals->end = RUN_TOO_MANY_FAILURES;
    return run->engine->setup.is_dry ? 0 : audit_deed(deed, err);
}

/* Deleting one of a file's names frees nothing. */
static int64_t gain_of(const struct run *run, const struct deed *deed)
{
    const struct goal *goal = run->order->choice.goal;
    const struct entry *entry = &deed->subject.item.entry;
    if (!goal || (deed->kind == ACTION_UNLINK && entry->nlink > 1))
        return 0;
    return goal->counts_entries ? 1 : (int64_t)((double)entry->blocks * 512 * deed->share);
}

static void reserve(struct run *run, const struct deed *deed, int sign)
{
    run->taken.count += sign;
    run->taken.bytes = amount_add(run->taken.bytes, sign * (int64_t)deed->subject.item.entry.size);
    run->expected += sign * gain_of(run, deed);
}

/* Accounts for a deed that was reserved, and is over. */
static int settle(struct run *run, struct deed *deed, struct error *err)
{
    const struct run_listener *listener = &run->order->listener;
    if (deed->was_skipped || deed->error_code)
        reserve(run, deed, -1);
    run->totals->skipped += deed->was_skipped;
    if (deed->was_skipped)
        return 0;
    /* It was cut short with the run, whose error says why. */
    if (deed->error_code == ECANCELED)
        return audit_deed(deed, err);
    if (deed->error_code)
        return count_failure(run, deed, err) < 0 ? -1 : leave_mark(run, deed, err);
    run->tried++;
    run->expected -= gain_of(run, deed);
    run->gained += gain_of(run, deed);
    run->totals->done++;
    run->totals->bytes = amount_add(run->totals->bytes, (int64_t)deed->subject.item.entry.size);
    if (run->engine->setup.is_dry)
        return listener->hear ? listener->hear(listener->context, deed, err) : 0;
    if (audit_deed(deed, err) < 0 || leave_mark(run, deed, err) < 0)
        return -1;
    bool only_looks = deed->kind <= ACTION_ALERT || deed->kind == ACTION_CHECKSUM;
    return only_looks ? 0 : note_change(run, deed, err);
}

static int flush_batch(struct run *run, struct error *err)
{
    struct batch *batch = &run->batch;
    struct error later;
    int result = batch->count > 0 ? batch_perform(run->engine, batch, err) : 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (settle(run, batch->deeds[i], result < 0 ? &later : err) < 0)
            result = -1;
        deed_free(batch->deeds[i]);
    }
    batch->count = 0;
    return result;
}

static bool is_reached(struct run_limits amount, struct run_limits limits)
{
    return (limits.count > 0 && amount.count >= limits.count) ||
           (limits.bytes > 0 && amount.bytes >= limits.bytes);
}

/* Returns the reason to stop if all that is under way succeeds, or RUN_DONE if there is none. */
static int find_end(const struct run *run, struct error *err)
{
    const struct goal *goal = run->order->choice.goal;
    int64_t used = goal ? goal->used - run->gained : 0, measured = used, capacity;
    /* Others may be freeing room too. */
    if (goal && goal->kind == TRIGGER_GLOBAL && !run->engine->setup.is_dry &&
        usage_measure(run->engine, goal->counts_entries, &measured, &capacity, err) < 0)
        return -1;
    if (goal && goal->has_marks && (used - run->expected <= goal->low || measured <= goal->low))
        return RUN_AT_LOW_MARK;
    return is_reached(run->taken, run->order->limits) ? RUN_LIMITED : RUN_DONE;
}

static int keep_pace(struct run *run, struct error *err)
{
    if (run->engine->setup.is_dry || !is_reached(run->paced, run->policy->rate))
        return 0;
    if (flush_batch(run, err) < 0)
        return -1;
    for (int64_t left;
         !engine_is_stopping(run->engine) &&
         (left = run->period_start_ms + run->policy->period_ms - clock_steady_ms()) > 0;)
        clock_sleep_ms(MIN(left, PACE_STEP_MS));
    run->paced = (struct run_limits){0};
    run->period_start_ms = clock_steady_ms();
    return 0;
}

/* Returns 1 if another candidate may be taken. */
static int may_go_on(struct run *run, struct error *err)
{
    int end = find_end(run, err);
    if (end > 0 && run->batch.count > 0)
        end = flush_batch(run, err) < 0 ? -1 : find_end(run, err);
    if (end < 0 || (end == RUN_DONE && keep_pace(run, err) < 0))
        return -1;
    if (run->failure.claimed || run->totals->end == RUN_TOO_MANY_FAILURES)
        return 0;
    if (engine_is_stopping(run->engine))
        return error_set(err, ECANCELED, "it was stopped");
    run->totals->end = (enum run_end)end;
    return end == RUN_DONE;
}

static int pass_over(struct run *run, struct deed *deed, int finding, struct error *err)
{
    if (finding == FINDING_FAILED)
        return count_failure(run, deed, err);
    run->totals->claimed += finding == FINDING_CLAIMED;
    run->totals->skipped += finding == FINDING_STALE || finding == FINDING_PASSED;
    if (finding != FINDING_STALE)
        return 0;
    return note_state(run, deed, err) < 0 ? -1 : note_change(run, deed, err);
}

static int perform(struct run *run, struct deed *deed, struct error *err)
{
    struct error cause;
    pthread_mutex_unlock(&run->lock);
    /* Judging it may have taken a while: it can ask Slurm, or read the whole file. */
    int is_due = deed->subject.dir < 0 ? 1 : subject_is_unchanged(&deed->subject, &cause);
    deed->was_skipped = is_due == 0;
    if (is_due < 0 || (is_due && act_perform(deed, &cause) < 0))
        deed_fail(deed, &cause);
    pthread_mutex_lock(&run->lock);
    return settle(run, deed, err);
}

/* Returns 1, or 0 if no candidate is left. */
static int take_next(struct run *run, struct error *err)
{
    const struct choice *choice = &run->order->choice;
    AUTO(deed) deed = deed_create(run->engine, run->policy, run->order->trigger, err);
    int found = deed ? candidates_take(&run->candidates, deed, err) : -1;
    if (found <= 0)
        return found;
    int finding = choose_confirm(choice, deed, err);
    /* Or an owner whose files have gone since the catalog saw them would lose as much again. */
    run->gained += deed->overcharge;
    if (finding != FINDING_DUE)
        return finding < 0 || pass_over(run, deed, finding, err) < 0 ? -1 : 1;
    if (keeps_marks(run->policy)) {
        struct marks *marks = engine_marks(run->engine, run->policy, err);
        if (!marks || marks_get(marks, deed->subject.item.id, &deed->mark, err) < 0)
            return -1;
    }
    if (deed->kind == ACTION_NONE)
        return leave_mark(run, deed, err) < 0 ? -1 : 1;
    if (!run->engine->setup.is_dry &&
        audit_make_room(run->engine, run->batch.count + (size_t)run->policy->threads, err) < 0)
        return -1;
    reserve(run, deed, 1);
    run->paced.count++;
    run->paced.bytes = amount_add(run->paced.bytes, (int64_t)deed->subject.item.entry.size);
    if (run->engine->setup.is_dry || deed->kind < ACTION_ARCHIVE || deed->goes_to_lustre)
        return (run->engine->setup.is_dry ? settle : perform)(run, deed, err) < 0 ? -1 : 1;
    subject_close(&deed->subject);
    run->batch.deeds[run->batch.count++] = TAKE(deed);
    return run->batch.count == BATCH_DEEDS && flush_batch(run, err) < 0 ? -1 : 1;
}

static void work(void *context, size_t index)
{
    struct run *run = context;
    struct error err;
    HOLD(&run->lock);
    int result;
    while ((result = may_go_on(run, &err)) > 0 && (result = take_next(run, &err)) > 0)
        continue;
    if (result < 0)
        first_error_keep(&run->failure, &err);
}

/* Whatever has happened, what was done is accounted for. */
static int finish(struct run *run, struct error *err)
{
    struct engine *engine = run->engine;
    bool is_cut_short = run->failure.claimed || run->totals->end == RUN_TOO_MANY_FAILURES;
    while (is_cut_short && run->batch.count > 0)
        deed_free(run->batch.deeds[--run->batch.count]);
    if (flush_batch(run, err) < 0)
        first_error_keep(&run->failure, err);
    refresh_catalog(run);
    mend_hints(run);
    engine_close_readers(engine);
    if (!engine->setup.is_dry &&
        (marks_commit(engine->marks[run->policy->index], err) < 0 || audit_close(engine, err) < 0))
        first_error_keep(&run->failure, err);
    return first_error_get(&run->failure, err);
}

int run_policy(const struct run_order *order, struct run_totals *totals, int64_t *gained,
               struct error *err)
{
    struct engine *engine = order->choice.engine;
    bool is_limited = order->limits.count > 0 || order->limits.bytes > 0;
    AUTO_FREE struct run *run = malloc(sizeof(*run));
    if (!run)
        return error_memory(err);
    *run = (struct run){order, engine, order->choice.policy, totals,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((!engine->setup.is_dry && audit_open(engine, err) < 0) ||
        candidates_begin(&run->candidates, &order->choice, is_limited, err) < 0)
        return -1;
    run->period_start_ms = clock_steady_ms();
    int threads = engine->setup.is_dry ? 1 : (int)run->policy->threads;
    pool_for((size_t)threads, threads, work, run);
    int result = finish(run, err);
    *gained = run->gained;
    return result;
}
