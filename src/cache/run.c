#include "cache/run.h"

#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/text.h"
#include "base/token.h"
#include "cache/command.h"
#include "cache/door.h"
#include "cache/enter.h"
#include "cache/finish.h"
#include "cache/history.h"
#include "cache/stage.h"
#include "cache/view.h"

struct job *run_new_job(struct error *err)
{
    AUTO(job) job = job_new(err);
    struct token token = token_random();
    if (!job || !(job->key = text_format(err, "run-%s", token.text)) ||
        !(job->id = text_format(err, "run-%.8s", token.text)))
        return NULL;
    job->uid = geteuid();
    job->gid = getegid();
    return TAKE(job);
}

static int conclude(const struct run *run, struct actor *actor, struct job *job, size_t *shown,
                    struct error *err)
{
    struct finish finish = {run->cache, actor, run->mover->threads, NULL};
    int result = finish_write_back(&finish, job, err);
    job_show_warnings(job, &run->warnings, shown);
    if (job->state == JOB_STUCK)
        return error_set(err, EIO, "%s; when the cause is mended, run: millrace cache flush",
                         job->error);
    return result < 0 || job->state != JOB_DONE ? result : finish_release(run->cache, job, err);
}

/* Returns 1 if the job still has output here. */
static int recover_one(const struct run *run, struct actor *actor, const char *key,
                       struct error *err)
{
    AUTO(job) job = text_starts_with(key, "run-") ? job_open(run->cache, key, JOB_OWN, err) : NULL;
    if (!job)
        return !text_starts_with(key, "run-") || err->code == ENOENT || err->code == EWOULDBLOCK
                   ? 0
                   : -1;
    if (job->is_slurm || enter_anyone_inside(job))
        return !job->is_slurm && job_has_output(job);

    AUTO_STRINGS earlier = {0};
    if (job_read_warnings(job, &earlier, err) < 0)
        return -1;
    if (job->state != JOB_STAGING && job->state != JOB_LINGERING && job_has_output(job))
        report(&run->warnings, "writing back the output that %s left", job->id);
    job->is_abandoned = true;
    size_t shown = earlier.count;
    return conclude(run, actor, job, &shown, err);
}

int run_recover(const struct run *run, struct error *err)
{
    AUTO_STRINGS keys = {0};
    AUTO(actor) actor = actor_self(err);
    if (!actor || dir_list(run->cache->jobs, &keys, err) < 0)
        return -1;
    int left = 0;
    for (size_t i = 0; i < keys.count; i++) {
        int result = recover_one(run, actor, keys.items[i], err);
        if (result < 0)
            report(&run->warnings, "%s", err->text);
        left += result != 0;
    }
    return left;
}

static int stage_and_run(const struct run *run, struct actor *actor, struct job *job,
                         char *const argv[], size_t *shown, int *status, struct error *err)
{
    struct stage stage = {run->cache, actor, run->mover, view_probe(run->cache, err) == 0};
    if (!stage.can_mount && argv && job->path_count > 0)
        job_warn(job,
                 "%s, so the usual paths show the shared files; the local copies are at "
                 "$MILLRACE_PATH_0, $MILLRACE_PATH_1 and so on",
                 err->text);
    int result = stage_job(&stage, job, err);
    if (run->staged)
        run->staged(run->context, job);
    job_show_warnings(job, &run->warnings, shown);
    if (result < 0)
        return -1;
    if (job->failure)
        return error_set(err, EIO, "%s", job->failure);
    if (!argv)
        return 0;
    job->state = JOB_RUNNING;
    if (job_save(job, err) < 0)
        return -1;
    struct command command = {{run->cache, actor, run->mover->threads, NULL},
                              job,
                              argv,
                              stage.can_mount,
                              run->warnings,
                              shown};
    return command_run(&command, status, err);
}

int run_job(const struct run *run, struct job *job, char *const argv[], int *status,
            struct error *err)
{
    AUTO(actor) actor = actor_self(err);
    size_t shown = 0;
    if (!actor || run_recover(run, err) < 0 || job_create(run->cache, job, err) < 0)
        return -1;
    int ran = stage_and_run(run, actor, job, argv, &shown, status, err);
    struct error later;
    if (conclude(run, actor, job, &shown, ran < 0 ? &later : err) < 0)
        return -1;
    if (job->state == JOB_LINGERING && job_has_output(job))
        report(&run->warnings,
               "processes are still in the job's view; what they write from now on goes back "
               "when their millrace enter ends, at the next run, or with: millrace cache flush");
    return ran;
}

static int explain_absence(const struct cache *cache, const char *id, struct error *err)
{
    json_auto_t *reports = history_reports(cache, err);
    for (size_t i = 0; i < json_array_size(reports); i++)
        if (strcmp(json_text_at(json_array_get(reports, i), "id"), id) == 0)
            return error_set(err, ESRCH, "job %s has ended", id);
    return error_set(err, ENOENT,
                     "you have no job %s on this machine, and only your own can be entered; see: "
                     "millrace jobs --local",
                     id);
}

static struct job *find_job(const struct cache *cache, const char *id, struct error *err)
{
    AUTO_STRINGS keys = {0};
    if (dir_list(cache->jobs, &keys, err) < 0)
        return NULL;
    for (size_t i = 0; i < keys.count; i++) {
        AUTO(job) job = text_starts_with(keys.items[i], id)
                            ? job_open(cache, keys.items[i], JOB_READ, err)
                            : NULL;
        if (job && !job->is_slurm && strcmp(job->id, id) == 0)
            return TAKE(job);
    }
    explain_absence(cache, id, err);
    return NULL;
}

static int require_open(const struct job *job, struct error *err)
{
    if (door_is_open(job))
        return 0;
    if (job->state > JOB_RUNNING)
        return error_set(err, ESRCH, "job %s has ended", job->id);
    if (!file_is_locked(job->dir, JOB_FILE_LOCK))
        return error_set(err, ESRCH, "job %s has ended: its millrace run was killed", job->id);
    return job->state == JOB_STAGING
               ? error_set(err, EAGAIN, "job %s is still being staged", job->id)
               : error_set(err, EAGAIN, "job %s is just starting or ending", job->id);
}

/* A job that ended with guests inside is left for the last of them to finish. */
static int finish_after_host(const struct run *run, const struct job *job, struct error *err)
{
    AUTO(actor) actor = actor_self(err);
    if (!actor)
        return -1;
    /* This waits out the host's own pass, which may have begun while we were inside. */
    int lock = file_lock(job->dir, JOB_FILE_LOCK, LOCK_EX, err);
    if (lock < 0)
        return err->code == ENOENT ? 0 : -1;
    close_fd(&lock);
    int left = recover_one(run, actor, job->key, err);
    if (left > 0)
        report(&run->warnings,
               "job %s has ended, and other processes are still in its view; what was written "
               "since goes back after the last, at the latest with: millrace cache flush",
               job->id);
    return left < 0 ? -1 : 0;
}

int run_enter(const struct run *run, const char *id, char *const argv[], int *status,
              struct error *err)
{
    AUTO(job) job = find_job(run->cache, id, err);
    if (!job || require_open(job, err) < 0)
        return -1;
    struct command command = {
        .finish.cache = run->cache, .job = job, .argv = argv, .warnings = run->warnings};
    if (command_visit(&command, status, err) < 0)
        return -1;
    return door_is_open(job) ? 0 : finish_after_host(run, job, err);
}
