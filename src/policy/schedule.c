#include "policy/schedule.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "policy/candidates.h"
#include "policy/past_runs.h"

enum { LOOK_AGAIN_MS = 1000, RETRY_MS = 5 * 60 * 1000, LONGEST_WAIT_MS = 60 * 1000 };

struct slot {
    struct schedule *schedule;
    const struct policy *policy;
    pthread_t thread;
    bool has_thread;
    int64_t prepare_ms; /* when to look at the catalog's index next, by the steady clock */
    /* These are under the schedule's lock. */
    bool is_running;
    struct engine *engine;
    int64_t due_ms; /* by the steady clock */
};

struct schedule {
    struct engine_setup setup;
    struct policies *policies;
    struct slot *slots;
    pthread_mutex_t lock;
    bool is_stopping;
};

void schedule_stop(struct schedule *schedule)
{
    HOLD(&schedule->lock);
    schedule->is_stopping = true;
    for (size_t i = 0; schedule->slots && i < schedule->policies->count; i++)
        if (schedule->slots[i].engine)
            engine_stop(schedule->slots[i].engine);
}

void schedule_close(struct schedule *schedule)
{
    schedule_stop(schedule);
    for (size_t i = 0; schedule->slots && i < schedule->policies->count; i++)
        if (schedule->slots[i].has_thread)
            pthread_join(schedule->slots[i].thread, NULL);
    cleanup_policies(&schedule->policies);
    free(schedule->slots);
    free(schedule);
}

static int load(struct schedule *schedule, const struct config *config, struct reporter log,
                struct reporter notes, struct error *err)
{
    struct policies *policies = schedule->policies = policies_load(config, NULL, &log, &log, err);
    if (!policies)
        return -1;
    schedule->setup = (struct engine_setup){config, policies, log, log, notes, false};
    if (policies->changelog_user && !config->lustre.changelog_user &&
        !schedule_changelog_user(schedule))
        report(&log,
               "the ChangeLog block is not used, as robinhood may still need its records; give "
               "millrace a user of its own in lustre { changelog_user }");
    /* They can name commands, which root will run. */
    for (size_t i = 0; i < policies->files.count; i++)
        if (config_require_safe(&(struct config){.file = policies->files.items[i]}, err) < 0)
            return -1;
    if (!(schedule->slots = calloc(policies->count + 1, sizeof(*schedule->slots))))
        return error_memory(err);
    for (const struct policy *at = policies->first; at; at = at->next) {
        bool is_barred = at->triggers && trigger_require_allowed(config, at, err) < 0;
        if (is_barred)
            report(&log, "%s is not run: %s", at->name, err->text);
        schedule->slots[at->index] =
            (struct slot){schedule, at, .due_ms = is_barred ? INT64_MAX : 0};
    }
    /* A file system that is not mounted yet is no mistake; one that is another is. */
    AUTO(engine) engine = policies->first ? engine_open(&schedule->setup, err) : NULL;
    if (engine)
        engine_check_names(engine);
    return policies->first && !engine && err->code == EINVAL ? -1 : 0;
}

struct schedule *schedule_open(const struct config *config, struct reporter log,
                               struct reporter notes, struct error *err)
{
    AUTO(schedule) schedule = calloc(1, sizeof(*schedule));
    if (!schedule) {
        error_memory(err);
        return NULL;
    }
    pthread_mutex_init(&schedule->lock, NULL);
    return load(schedule, config, log, notes, err) < 0 ? NULL : TAKE(schedule);
}

const char *schedule_changelog_user(const struct schedule *schedule)
{
    const struct config *config = schedule->setup.config;
    return config->lustre.hsm && !config->lustre.observe_only ? schedule->policies->changelog_user
                                                              : NULL;
}

static int fire(struct engine *engine, const struct policy *policy, const struct trigger *trigger,
                struct error *err)
{
    struct firing firing = {engine, policy, "", .lineup = NULL};
    AUTO_BUFFER summary = {0};
    int64_t began_at = clock_wall_ms();
    int has_run = trigger_fire(&firing, trigger, err);
    past_runs_add(&firing, began_at, has_run, err);
    cleanup_db(&firing.lineup);
    trigger_summarise(&firing, &summary);
    if (firing.totals.done > 0 || firing.totals.failed > 0)
        report(&engine->setup.notices, "%s", buffer_text(&summary));
    return has_run;
}

/* Fires it if it is due. Returns the milliseconds until it next is. */
static int64_t look_at(struct engine *engine, const struct policy *policy,
                       const struct trigger *trigger, int number, struct error *err)
{
    struct marks *marks = engine->marks[policy->index];
    char looked_name[32], fired_name[32];
    int64_t looked, fired, now = clock_wall_ms();
    snprintf(looked_name, sizeof(looked_name), "looked %d", number);
    snprintf(fired_name, sizeof(fired_name), "fired %d", number);
    if (marks_get_number(marks, looked_name, &looked, err) < 0 ||
        marks_get_number(marks, fired_name, &fired, err) < 0)
        return -1;
    /* A time in the future means that the clock was put back. */
    int64_t due = MAX(looked > now ? 0 : looked + trigger->interval_ms,
                      fired > now ? 0 : fired + trigger->rest_ms);
    if (looked > 0 && now < due)
        return due - now;
    int has_run = fire(engine, policy, trigger, err);
    if (has_run < 0 || marks_set_number(marks, looked_name, now, err) < 0 ||
        (has_run && trigger->rest_ms > 0 &&
         marks_set_number(marks, fired_name, clock_wall_ms(), err) < 0))
        return -1;
    return MAX(now + trigger->interval_ms - clock_wall_ms(), 0);
}

static void set_engine(struct slot *slot, struct engine *engine)
{
    HOLD(&slot->schedule->lock);
    slot->engine = engine;
    if (engine && slot->schedule->is_stopping)
        engine_stop(engine);
}

/* Returns when to come back, by the steady clock. A trigger that fails holds up no other. */
static int64_t look_at_all(struct slot *slot)
{
    const struct engine_setup *setup = &slot->schedule->setup;
    const struct policy *policy = slot->policy;
    struct error err;
    int has_catalog = trigger_has_catalog(setup->config, &err);
    AUTO(engine) engine = has_catalog > 0 ? engine_open(setup, &err) : NULL;
    bool is_ready = engine && engine_lock(engine, policy, false, &err) == 0;
    if (has_catalog == 0 || (engine && !is_ready && err.code == EWOULDBLOCK))
        return clock_steady_ms() + LOOK_AGAIN_MS;
    int64_t due = INT64_MAX;
    int number = 0;
    set_engine(slot, engine);
    for (const struct trigger *at = policy->triggers; at; at = at->next) {
        int64_t wait = is_ready ? look_at(engine, policy, at, ++number, &err) : -1;
        if (wait < 0 && err.code != ECANCELED && (is_ready || at == policy->triggers))
            report(&setup->problems, "%s: %s", policy->name, err.text);
        due = MIN(due, clock_steady_ms() + (wait < 0 ? MIN(at->interval_ms, RETRY_MS) : wait));
    }
    set_engine(slot, NULL);
    return due;
}

/* A dry run cannot index the catalog for itself. Returns when to try again, by the steady clock. */
static int64_t prepare_catalog(const struct slot *slot)
{
    const struct engine_setup *setup = &slot->schedule->setup;
    struct error err;
    int has_catalog = trigger_has_catalog(setup->config, &err);
    if (has_catalog <= 0)
        return clock_steady_ms() + (has_catalog < 0 ? RETRY_MS : LOOK_AGAIN_MS);
    int64_t began_ms = clock_steady_ms();
    int is_made = candidates_prepare(setup->config, slot->policy, &err);
    if (is_made > 0)
        report(&setup->notices, "%s: indexed the catalog's access times in %lld ms",
               slot->policy->name, (long long)(clock_steady_ms() - began_ms));
    if (is_made < 0 && err.code != EBUSY)
        report(&setup->problems, "%s: %s", slot->policy->name, err.text);
    return is_made < 0 ? clock_steady_ms() + RETRY_MS : INT64_MAX;
}

static void *attend(void *context)
{
    struct slot *slot = context;
    if (slot->prepare_ms <= clock_steady_ms())
        slot->prepare_ms = prepare_catalog(slot);
    int64_t due = slot->policy->triggers ? look_at_all(slot) : slot->prepare_ms;
    HOLD(&slot->schedule->lock);
    slot->due_ms = due;
    slot->is_running = false;
    return NULL;
}

int64_t schedule_run_due(struct schedule *schedule)
{
    int64_t wait = LONGEST_WAIT_MS;
    HOLD(&schedule->lock);
    for (size_t i = 0; i < schedule->policies->count && !schedule->is_stopping; i++) {
        struct slot *slot = &schedule->slots[i];
        int64_t left = slot->due_ms - clock_steady_ms();
        if (!slot->policy->rules)
            continue;
        if (!slot->is_running && left <= 0) {
            if (slot->has_thread)
                pthread_join(slot->thread, NULL);
            int code = pthread_create(&slot->thread, NULL, attend, slot);
            slot->has_thread = slot->is_running = code == 0;
            if (code != 0)
                report(&schedule->setup.problems, "%s: cannot start a thread: %s",
                       slot->policy->name, strerror(code));
        }
        wait = MIN(wait, left > 0 ? left : LOOK_AGAIN_MS / 4);
    }
    return wait;
}
