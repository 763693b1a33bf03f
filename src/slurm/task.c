#include "slurm/task.h"

#include "base/clock.h"
#include "cache/enter.h"
#include "cache/logs.h"
#include "cache/skeleton.h"

enum { STAGE_GRACE_MS = 30000 };

static struct job *open_current(const struct cache *cache, const char *id, struct error *err)
{
    AUTO_FREE char *key = job_current_key(cache, id, err);
    return key ? job_open(cache, key, JOB_READ, err) : NULL;
}

/* If pre_run was cut short, the job starts while its staging goes on. All its tasks must see the
 * same files, so they wait. */
static struct job *open_staged(const struct shepherd *shepherd, const char *id, struct error *err)
{
    AUTO(job) job = open_current(shepherd->cache, id, err);
    if (!job || job->state != JOB_STAGING)
        return TAKE(job);
    int64_t left = job->created_at + job->stage_timeout_ms + STAGE_GRACE_MS - clock_wall_ms();
    if (shepherd_await(shepherd, job->key, &(struct wait){GOAL_STAGED, left, -1, NULL, NULL}, err) <
        0)
        return NULL;
    return open_current(shepherd->cache, id, err);
}

/* A requeued job keeps its id, and SPANK's restart count is always 0. But each run has one batch
 * step, so a record that has had its own is of an earlier run whose epilog never came. */
static bool is_record_of(const struct job *job, const struct task *task)
{
    return job->uid == task->uid && job->state == JOB_RUNNING && !job_predates_boot(job) &&
           !file_exists(job->dir, JOB_FLAG_ENDED) &&
           !(task->is_batch_step && file_exists(job->dir, JOB_FLAG_TOLD));
}

static int read_verdict(const struct job *job, struct strings *warnings, struct strings *failures,
                        struct error *err)
{
    json_auto_t *verdict = json_read(job->dir, JOB_FILE_VERDICT, err);
    if (verdict)
        return json_to_strings(json_object_get(verdict, "warnings"), warnings, err) < 0
                   ? -1
                   : json_to_strings(json_object_get(verdict, "failures"), failures, err);
    return job_read_warnings(job, warnings, err);
}

/* Warnings are shown once: by the batch script, or else by the first task of the first step. */
static int deliver_verdict(const struct job *job, const struct task *task,
                           const struct reporter *messages, struct error *err)
{
    AUTO_STRINGS warnings = {0};
    AUTO_STRINGS failures = {0};
    AUTO_STRINGS own = {0};
    if (job_read_warnings(job, &own, err) < 0 || read_verdict(job, &warnings, &failures, err) < 0)
        return -1;
    bool speaks = task->is_batch_step || (!job->is_batch && task->is_first);
    if (speaks && file_touch(job->dir, JOB_FLAG_TOLD, err) > 0) {
        for (size_t i = 0; i < warnings.count; i++)
            report(messages, "%s", warnings.items[i]);
        job_mark_told(job, own.count);
    }
    const char *failure = failures.count > 0 ? failures.items[0] : job->failure;
    return failure ? error_set(err, ECANCELED, "%s", failure) : 0;
}

int task_enter(const struct shepherd *shepherd, const struct task *task,
               const struct reporter *messages, struct error *err)
{
    AUTO(job) job = open_staged(shepherd, task->job_id, err);
    if (!job)
        return -1;
    if (!is_record_of(job, task))
        return error_set(err, ENOENT, "this node has not staged job %s", task->job_id);
    if (deliver_verdict(job, task, messages, err) < 0)
        return -1;
    if (job->is_relayed && task->is_batch_step)
        logs_note_umask(job, getppid());
    if (job->is_relayed && skeleton_mount(shepherd->config, job, err) < 0)
        return -1;
    AUTO(actor) actor = shepherd_start_actor(shepherd, job, err);
    return actor ? enter_views(shepherd->cache, job, actor, messages, err) : -1;
}

int task_epilog(const struct shepherd *shepherd, const char *job_id, struct error *err)
{
    AUTO(job) job = open_current(shepherd->cache, job_id, err);
    if (!job)
        return err->code == ENOENT ? 0 : -1;
    if (file_touch(job->dir, JOB_FLAG_ENDED, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    /* Nobody needs to wait for a job that has nothing to write. */
    struct wait wait = {GOAL_WRITTEN_BACK,
                        job_has_output(job) ? shepherd->config->slurm.epilog_wait : 0, -1, NULL,
                        NULL};
    return shepherd_await(shepherd, job->key, &wait, err) < 0 ? -1 : 0;
}
