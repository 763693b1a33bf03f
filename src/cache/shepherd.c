#include "cache/shepherd.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/enter.h"
#include "cache/finish.h"
#include "cache/logs.h"
#include "cache/relay.h"
#include "cache/view.h"
#include "cache/watchdog.h"

enum {
    POLL_MS = 100,
    FIRST_RETRY_MS = 2000,
    LONGEST_RETRY_MS = 5 * 60 * 1000,
    LINGER_POLL_MS = 10000,
    FORGOTTEN_MS = 6 * 3600 * 1000,
};

/* A twin, or an administrator's order, that whoever made it has failed to end. */
static bool has_served(const struct job *job)
{
    return job->purpose != JOB_RUNS && job->state == JOB_RUNNING && !job_has_output(job) &&
           clock_wall_ms() - job->staged_at > FORGOTTEN_MS;
}

/* A twin's job goes on running on its own node. */
static bool has_crashed(const struct job *job)
{
    return job->purpose != JOB_RELAYS && job_predates_boot(job);
}

static bool needs_following(const struct job *job)
{
    return job->purpose == JOB_RUNS && (syncs_wanted(job) || job->logs.count > 0);
}

/* The controller lets go of a cancelled job while its processes are still writing. */
static bool is_over(const struct job *job)
{
    return job->state > JOB_RUNNING || has_served(job) || file_exists(job->dir, JOB_FLAG_ENDED) ||
           (file_exists(job->dir, JOB_FLAG_RELEASED) && !enter_anyone_inside(job));
}

static bool needs_shepherd(const struct job *job)
{
    return job->is_slurm &&
           (job->state != JOB_RUNNING || needs_following(job) || is_over(job) || has_crashed(job));
}

int shepherd_summon(const struct shepherd *shepherd, const struct job *job, int log,
                    struct error *err)
{
    if (!needs_shepherd(job) || file_is_locked(job->dir, JOB_FILE_LOCK))
        return 0;
    const char *file = shepherd->config->file;
    const char *argv[] = {shepherd->worker, "tend", file ? file : "", job->key, NULL};
    pid_t pid = process_start(argv, (int[]){-1, -1, log}, true, err);
    if (pid < 0)
        return -1;
    return process_wait(pid) == 0 ? 0 : error_set(err, EIO, "%s did not start", shepherd->worker);
}

static bool has_reached(const struct job *job, enum goal goal)
{
    if (goal >= GOAL_WRITTEN_BACK)
        return job->state >= (goal == GOAL_TRIED ? JOB_STUCK : JOB_LINGERING);
    return job->state != JOB_STAGING ||
           (goal == GOAL_LISTED && file_exists(job->dir, JOB_FILE_SURVEYS));
}

int shepherd_await(const struct shepherd *shepherd, const char *key, const struct wait *wait,
                   struct error *err)
{
    int64_t deadline = clock_steady_ms() + wait->timeout_ms;
    int64_t summoned = INT64_MIN / 2;
    for (int64_t pause = 5;; clock_back_off(&pause, POLL_MS)) {
        AUTO(job) job = job_open(shepherd->cache, key, JOB_READ, err);
        if (!job)
            return err->code == ENOENT ? 1 : -1;
        if (has_reached(job, wait->goal))
            return 1;
        /* A new shepherd needs a moment to take the job's lock. */
        if (clock_steady_ms() - summoned > 5 * POLL_MS) {
            if (shepherd_summon(shepherd, job, wait->log, err) < 0)
                return -1;
            summoned = clock_steady_ms();
        }
        if (clock_steady_ms() >= deadline || (wait->may_wait && !wait->may_wait(wait->context)))
            return 0;
    }
}

struct actor *shepherd_start_actor(const struct shepherd *shepherd, const struct job *job,
                                   struct error *err)
{
    return actor_start(shepherd->worker, (uid_t)job->uid, (gid_t)job->gid, err);
}

static int stage_watched(const struct shepherd *shepherd, struct job *job, struct error *err)
{
    const struct config *config = shepherd->config;
    struct mover mover = {.bandwidth = job->bandwidth ? job->bandwidth : config->cache.bandwidth,
                          .threads = (int)config->cache.threads};
    AUTO(actor) actor = shepherd_start_actor(shepherd, job, err);
    struct watchdog *watchdog =
        actor ? watchdog_start(shepherd->cache, job, &mover, actor, err) : NULL;
    if (!watchdog)
        return -1;
    struct stage stage = {shepherd->cache, actor, &mover, true};
    int result = (job->is_relayed ? relay_stage : stage_job)(&stage, job, err);
    watchdog_stop(watchdog);
    if (result < 0 || job->purpose != JOB_RUNS)
        return result;
    /* Paths that made it in time are still good, but the first actor is not. */
    AUTO(actor) second = mover.cancelled ? shepherd_start_actor(shepherd, job, err) : NULL;
    if (mover.cancelled && !second)
        return -1;
    view_build(shepherd->cache, job, second ? second : actor);
    return 0;
}

static int stage(const struct shepherd *shepherd, struct job *job, struct error *err)
{
    if (stage_watched(shepherd, job, err) < 0)
        for (size_t i = 0; i < job->path_count; i++)
            if (job->paths[i].placement != PLACED_SHARED)
                stage_give_up(job, &job->paths[i], err->text);
    AUTO_STRINGS warnings = {0};
    job_read_warnings(job, &warnings, err);
    job->staging_warnings = (int64_t)warnings.count;
    if (job->purpose == JOB_PREFETCHES)
        return 0;
    job->state = JOB_RUNNING;
    return job_save(job, err);
}

static void add_line(struct buffer *out, const char *prefix, const char *text)
{
    buffer_add_text(out, prefix);
    text_escape(out, text);
    buffer_add_text(out, "\n");
}

/* The job's error file is where its owner will look, even when the job is over. */
static void tell_owner(struct actor *actor, const struct job *job, bool of_error)
{
    AUTO_STRINGS warnings = {0};
    AUTO_BUFFER file = {0};
    AUTO_BUFFER seen = {0};
    AUTO_BUFFER lines = {0};
    struct error ignored;
    int64_t first = job->staging_warnings;
    if (file_read(job->dir, JOB_FILE_STDERR, LIMIT_PATH_BYTES, &file, &ignored) < 0 &&
        job->error_file)
        buffer_add_text(&file, job->error_file);
    if (file.length == 0 || job_read_warnings(job, &warnings, &ignored) < 0)
        return;
    if (file_read(job->dir, JOB_FLAG_TOLD, 32, &seen, &ignored) == 0)
        text_to_number(buffer_text(&seen), INT32_MAX, &first);
    for (size_t i = (size_t)first; i < warnings.count; i++)
        add_line(&lines, "millrace: warning: ", warnings.items[i]);
    if (of_error && job->error)
        add_line(&lines, "millrace: error, will be tried again: ", job->error);
    if (lines.length > 0 && logs_append(actor, file.data, &lines, 0, &ignored) == 0)
        job_mark_told(job, warnings.count);
}

static int follow(const struct shepherd *shepherd, struct job *job, struct error *err)
{
    AUTO(actor) actor = shepherd_start_actor(shepherd, job, err);
    struct finish finish = {shepherd->cache, actor, (int)shepherd->config->cache.threads, NULL};
    AUTO(syncs) syncs = actor && !job->is_relayed ? syncs_start(&finish, job, err) : NULL;
    AUTO(relay) relay = actor && job->is_relayed ? relay_start(shepherd->cache, job, err) : NULL;
    if (!syncs && !relay)
        return -1;
    for (int polls = 1; !is_over(job); polls++) {
        clock_sleep_ms(2 * POLL_MS);
        if (polls % 25 == 0)
            tell_owner(actor, job, false);
        if (relay)
            relay_tend(relay);
    }
    return 0;
}

static int write_back_once(const struct shepherd *shepherd, struct job *job, struct error *err)
{
    AUTO(actor) actor = shepherd_start_actor(shepherd, job, err);
    if (!actor && job_has_output(job))
        return -1;
    bool was_stuck = job->state == JOB_STUCK;
    struct finish finish = {shepherd->cache, actor, (int)shepherd->config->cache.threads,
                            actor ? tell_owner : NULL};
    int result = finish_write_back(&finish, job, err);
    if (result < 0 && !was_stuck)
        log_line("job %s: %s", job->id, err->text);
    return result;
}

/* What keeps a node from its gateway may have been mended in the configuration since. */
static void write_back_as_configured(const struct shepherd *shepherd, struct job *job,
                                     struct error *err)
{
    const char *file = shepherd->config->file;
    AUTO(config) latest =
        file && job->is_relayed && job->state == JOB_STUCK ? config_load(file, err) : NULL;
    struct cache cache = *shepherd->cache;
    if (latest && config_require_safe(latest, err) == 0)
        cache.config = latest;
    write_back_once(&(struct shepherd){cache.config, &cache, shepherd->worker}, job, err);
}

/* Cut short by `millrace cache flush`, which wants an answer now, and by `discard`. */
static void pause_for(const struct job *job, int64_t ms)
{
    for (int64_t end = clock_steady_ms() + ms; clock_steady_ms() < end; clock_sleep_ms(5 * POLL_MS))
        if (unlinkat(job->dir, JOB_FLAG_RETRY, 0) == 0 || file_exists(job->dir, JOB_FLAG_DISCARD))
            return;
}

static int finish(const struct shepherd *shepherd, struct job *job, struct error *err)
{
    for (int64_t pause = FIRST_RETRY_MS;;
         pause = pause < LONGEST_RETRY_MS / 2 ? 2 * pause : LONGEST_RETRY_MS) {
        if (unlinkat(job->dir, JOB_FLAG_DISCARD, 0) == 0 &&
            finish_discard(shepherd->cache, job, err) == 0)
            return 0;
        write_back_as_configured(shepherd, job, err);
        if (job->state == JOB_DONE)
            return finish_release(shepherd->cache, job, err);
        /* Jobs that follow may go ahead of a lingering one, and must not be overwritten later. */
        job->is_abandoned = job->is_abandoned || job->state == JOB_LINGERING;
        pause_for(job,
                  job->state == JOB_LINGERING && pause > LINGER_POLL_MS ? LINGER_POLL_MS : pause);
    }
}

int shepherd_tend(const struct shepherd *shepherd, const char *key, struct error *err)
{
    AUTO(job) job = job_open(shepherd->cache, key, JOB_OWN, err);
    if (!job)
        return err->code == EWOULDBLOCK || err->code == ENOENT ? 0 : -1;
    if (has_crashed(job) || file_exists(job->dir, JOB_FLAG_LATE)) {
        job->is_abandoned = true;
        return finish(shepherd, job, err);
    }
    if (job->state == JOB_STAGING && stage(shepherd, job, err) < 0)
        return -1;
    if (job->purpose == JOB_PREFETCHES)
        return finish(shepherd, job, err);
    if (!is_over(job) && needs_following(job) && follow(shepherd, job, err) < 0)
        return -1;
    return is_over(job) ? finish(shepherd, job, err) : 0;
}
