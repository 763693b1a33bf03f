#include "cache/run.h"

#include <string.h>

#include "base/dir.h"
#include "base/text.h"
#include "base/token.h"
#include "cache/command.h"
#include "cache/enter.h"
#include "cache/finish.h"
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
        report(&run->warnings, "the command left processes running; what they still write stays in "
                               "the cache until the next run, or: millrace cache flush");
    return ran;
}
