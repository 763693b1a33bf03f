#include "cache/watchdog.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "cache/agenda.h"

enum { POLL_MS = 25 };

struct watchdog {
    const struct cache *cache;
    const struct job *job;
    struct mover *mover;
    struct actor *actor;
    atomic_bool is_done;
    pthread_t thread;
};

/* Returns false if the prefetch is withdrawn. One that a job waits for is the job's own staging. */
static bool follow_agenda(const struct watchdog *watchdog)
{
    AUTO_AGENDA agenda = {0};
    const struct job *job = watchdog->job;
    int64_t own_limit = watchdog->cache->config->cache.bandwidth;
    if (job_is_urgent(job)) {
        mover_set_bandwidth(watchdog->mover, own_limit);
        return true;
    }
    agenda_load(watchdog->cache->root, &agenda);
    if (!agenda.active || !job->wish || strcmp(agenda.active, job->wish) != 0)
        return false;
    bool is_lower = agenda.bandwidth > 0 && (own_limit == 0 || agenda.bandwidth < own_limit);
    mover_set_bandwidth(watchdog->mover, is_lower ? agenda.bandwidth : own_limit);
    return true;
}

static bool may_go_on(const struct watchdog *watchdog)
{
    const struct job *job = watchdog->job;
    return !job_is_late(job) && !file_exists(job->dir, JOB_FLAG_ENDED) &&
           !file_exists(job->dir, JOB_FLAG_RELEASED) &&
           (job->purpose != JOB_PREFETCHES || follow_agenda(watchdog));
}

static void *watch(void *context)
{
    struct watchdog *watchdog = context;
    for (int64_t pause = 1; !watchdog->is_done; clock_back_off(&pause, POLL_MS)) {
        if (!may_go_on(watchdog)) {
            watchdog->mover->cancelled = true;
            /* It may hang on the shared file system, or its user may have stopped it. */
            actor_interrupt(watchdog->actor);
            break;
        }
    }
    return NULL;
}

struct watchdog *watchdog_start(const struct cache *cache, const struct job *job,
                                struct mover *mover, struct actor *actor, struct error *err)
{
    AUTO_FREE struct watchdog *watchdog = malloc(sizeof(*watchdog));
    if (!watchdog) {
        error_memory(err);
        return NULL;
    }
    *watchdog = (struct watchdog){.cache = cache, .job = job, .mover = mover, .actor = actor};
    mover->cancelled = !may_go_on(watchdog);
    if ((errno = pthread_create(&watchdog->thread, NULL, watch, watchdog)) != 0) {
        error_sys(err, "cannot start a thread");
        return NULL;
    }
    return TAKE(watchdog);
}

void watchdog_stop(struct watchdog *watchdog)
{
    watchdog->is_done = true;
    pthread_join(watchdog->thread, NULL);
    free(watchdog);
}
