#include "cache/history.h"

#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "cache/traffic.h"

json_t *history_report(const struct cache *cache, const char *key, struct error *err)
{
    AUTO(job) job = job_open(cache, key, JOB_READ, err);
    json_t *report = job && job->state != JOB_DONE ? job_report(job, err) : NULL;
    if (report || (!job && err->code != ENOENT) || !job_key_is_valid(key))
        return report;
    if (job && !file_exists(cache->history, key))
        return job_report(job, err);
    return json_read(cache->history, key, err);
}

static int compare_creation(const void *a, const void *b)
{
    int64_t first = json_int_at(*(json_t *const *)a, "created_at");
    int64_t second = json_int_at(*(json_t *const *)b, "created_at");
    return (first > second) - (first < second);
}

json_t *history_reports(const struct cache *cache, struct error *err)
{
    AUTO_STRINGS keys = {0};
    if (dir_list(cache->jobs, &keys, err) < 0 || dir_list(cache->history, &keys, err) < 0)
        return NULL;
    AUTO_FREE json_t **found = calloc(keys.count + 1, sizeof(json_t *));
    json_auto_t *reports = json_array();
    if (!found || !reports) {
        error_memory(err);
        return NULL;
    }
    size_t count = 0;
    for (size_t i = 0; i < keys.count; i++)
        if ((found[count] = history_report(cache, keys.items[i], err)))
            count++;
    qsort(found, count, sizeof(json_t *), compare_creation);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(reports, found[i]);
    return TAKE(reports);
}

/* Only now and then, and by the files' times, so that a short job does not pay for it. */
static void trim_history(const struct cache *cache)
{
    AUTO_STRINGS keys = {0};
    AUTO_STRINGS by_age = {0};
    struct error ignored;
    struct entry file;
    if (dir_list(cache->history, &keys, &ignored) < 0 || keys.count < LIMIT_NODE_HISTORY * 11 / 10)
        return;
    for (size_t i = 0; i < keys.count; i++)
        if (entry_stat(cache->history, keys.items[i], ENTRY_CACHED, &file) == 0)
            strings_addf(&by_age, &ignored, "%020lld %s", (long long)entry_time_ns(file.mtime),
                         keys.items[i]);
    strings_sort(&by_age);
    for (size_t i = 0; i + LIMIT_NODE_HISTORY < by_age.count; i++)
        io_unlink(cache->history, strchr(by_age.items[i], ' ') + 1, 0);
}

void history_add(const struct cache *cache, const struct job *job)
{
    struct error ignored;
    json_auto_t *report = job_report(job, &ignored);
    if (report)
        json_write(cache->history, job->key, report, FILE_ATOMIC, &ignored);
    traffic_count(cache, job, TRAFFIC_WRITTEN_BACK);
    trim_history(cache);
}
