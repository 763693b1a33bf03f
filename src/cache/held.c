#include "cache/held.h"

#include <string.h>

#include "base/dir.h"
#include "cache/finish.h"

int held_list(const struct cache *cache, struct strings *ids, struct error *err)
{
    AUTO_STRINGS keys = {0};
    if (dir_list(cache->jobs, &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        AUTO(job) job = job_open(cache, keys.items[i], JOB_READ, err);
        if (job ? job->state != JOB_DONE && job->state != JOB_STAGING && job_has_output(job) &&
                      strings_add(ids, job->id, err) < 0
                : err->code != ENOENT)
            return -1;
    }
    return 0;
}

int held_retry(const struct cache *cache, struct error *err)
{
    AUTO_STRINGS keys = {0};
    int count = 0;
    if (dir_list(cache->jobs, &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        AUTO(job) job = job_open(cache, keys.items[i], JOB_READ, err);
        count += job && job->is_slurm && job->state == JOB_STUCK &&
                 file_touch(job->dir, JOB_FLAG_RETRY, err) >= 0;
    }
    return count;
}

static int discard(const struct cache *cache, const struct job *seen, struct error *err)
{
    AUTO(job) job = job_open(cache, seen->key, JOB_OWN, err);
    if (job)
        return finish_discard(cache, job, err);
    /* Its shepherd has it, and will do it. */
    return err->code == EWOULDBLOCK && seen->is_slurm &&
                   file_touch(seen->dir, JOB_FLAG_DISCARD, err) >= 0
               ? 0
               : -1;
}

int held_discard(const struct cache *cache, const char *name, struct error *err)
{
    AUTO_STRINGS keys = {0};
    AUTO(job) found = NULL;
    if (dir_list(cache->jobs, &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        AUTO(job) job = job_open(cache, keys.items[i], JOB_READ, err);
        if (!job || (strcmp(job->id, name) != 0 && strcmp(job->key, name) != 0) ||
            (job->state != JOB_STUCK && (job->purpose != JOB_RELAYS || job->state != JOB_RUNNING)))
            continue;
        if (found)
            return error_set(err, ENOTUNIQ,
                             "job %s has output here from several nodes or runs; name one by its "
                             "key, such as %s or %s",
                             name, found->key, job->key);
        found = TAKE(job);
    }
    return found ? discard(cache, found, err)
                 : error_set(err, ENOENT,
                             "no job %s has output here that failed to be written back", name);
}
