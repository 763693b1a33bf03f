#include "gpu/sampler.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/pool.h"
#include "gpu/use.h"

enum { SEARCH_MS = 60000, MOST_USES = 500, LONGEST_GAP = 3 /* intervals */ };

struct sampler {
    int64_t interval_ms;
    struct nvml *nvml;
    int64_t nvml_due_ms;
    struct census census;
    int64_t steady_ms; /* of the last census */
    bool had_jobs;
    bool has_gpus;

    pthread_mutex_t lock;
    struct error problem;
    json_t *gpus;
    int64_t sampled_at;
    struct gpu_use *uses[MOST_USES]; /* oldest first; one that missed the last sample has ended */
    size_t use_count;
    struct gpu_sums forgotten; /* of those that are no longer here */
};

struct sampler *sampler_create(int64_t interval_ms, struct error *err)
{
    struct sampler *sampler = malloc(sizeof(*sampler));
    if (sampler)
        *sampler = (struct sampler){interval_ms, .lock = PTHREAD_MUTEX_INITIALIZER};
    else
        error_memory(err);
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    if (sampler->nvml)
        nvml_close(sampler->nvml);
    census_free(&sampler->census);
    json_decref(sampler->gpus);
    while (sampler->use_count > 0)
        free(sampler->uses[--sampler->use_count]);
    free(sampler);
}

static void drop_use(struct sampler *sampler, size_t i)
{
    gpu_sums_add(&sampler->forgotten, &sampler->uses[i]->sums);
    free(sampler->uses[i]);
    for (sampler->use_count--; i < sampler->use_count; i++)
        sampler->uses[i] = sampler->uses[i + 1];
}

static void account(struct sampler *sampler, const struct presence *job,
                    const struct gpu_sample *sample)
{
    size_t oldest_ended = MOST_USES;
    for (size_t i = sampler->use_count; i-- > 0;) {
        struct gpu_use *use = sampler->uses[i];
        if (use->last_at != sampler->sampled_at && use->last_at != sample->at) {
            oldest_ended = i;
        } else if (use->presence.job == job->job && use->presence.restarts == job->restarts) {
            gpu_use_add(use, job, sample);
            return;
        }
    }
    AUTO_FREE struct gpu_use *use = calloc(1, sizeof(*use));
    if (!use || !gpu_use_add(use, job, sample))
        return;
    if (sampler->use_count == MOST_USES && oldest_ended < MOST_USES)
        drop_use(sampler, oldest_ended);
    if (sampler->use_count < MOST_USES)
        sampler->uses[sampler->use_count++] = TAKE(use);
}

static json_t *figure(int64_t value)
{
    return value < 0 ? json_null() : json_integer(value);
}

static json_t *describe(const struct gpu *gpu, const struct census *census)
{
    const struct presence *all = (const void *)census->jobs.data;
    json_t *jobs = json_array();
    for (size_t i = 0; i < census->jobs.length / sizeof(*all); i++) {
        size_t j = 0;
        while (j < gpu->process_count && census_job_of(census, gpu->processes[j].pid) != all[i].job)
            j++;
        if (j < gpu->process_count)
            json_array_append_new(jobs, json_pack("{sIsI}", "id", (json_int_t)all[i].job, "uid",
                                                  (json_int_t)all[i].uid));
    }
    return json_pack("{so so sb so so so so so}", "name", json_bytes(gpu->name), "uuid",
                     json_bytes(gpu->uuid), "is_mig", gpu->is_mig, "busy", figure(gpu->busy),
                     "memory_used", figure(gpu->memory_used), "memory_total",
                     figure(gpu->memory_total), "milliwatts", figure(gpu->milliwatts), "jobs",
                     jobs);
}

static void publish(struct sampler *sampler, const struct buffer *gpus, int64_t ms)
{
    const struct census *census = &sampler->census;
    const struct presence *jobs = (const void *)census->jobs.data;
    HOLD(&sampler->lock);
    struct gpu_sample sample = {MAX(clock_wall_ms(), sampler->sampled_at + 1), ms,
                                (const void *)gpus->data, gpus->length / sizeof(struct gpu),
                                census};
    for (size_t i = 0; ms > 0 && i < census->jobs.length / sizeof(*jobs); i++)
        account(sampler, &jobs[i], &sample);
    json_decref(sampler->gpus);
    sampler->gpus = json_array();
    for (size_t i = 0; i < sample.gpu_count; i++)
        json_array_append_new(sampler->gpus, describe(&sample.gpus[i], census));
    sampler->sampled_at = sample.at;
}

static void read_gpus(struct sampler *sampler, struct buffer *gpus)
{
    struct error err = {0};
    if (!sampler->nvml && clock_steady_ms() >= sampler->nvml_due_ms) {
        sampler->nvml = nvml_open(&err);
        sampler->nvml_due_ms = sampler->nvml ? 0 : clock_steady_ms() + SEARCH_MS;
        HOLD(&sampler->lock);
        sampler->problem = err;
    }
    if (sampler->nvml)
        nvml_read(sampler->nvml, gpus);
    amd_read("/sys/class", gpus);
    sampler->has_gpus = gpus->length > 0;
}

int64_t sampler_work(struct sampler *sampler)
{
    AUTO_BUFFER gpus = {0};
    struct error ignored;
    int64_t now = clock_steady_ms();
    /* A sample cannot speak for a long pause. */
    int64_t ms = sampler->census.was_taken
                     ? MIN(now - sampler->steady_ms, LONGEST_GAP * sampler->interval_ms)
                     : 0;
    if (sampler->has_gpus && census_take(&sampler->census, "/proc", &ignored) < 0)
        return sampler->interval_ms;
    bool had_gpus = sampler->has_gpus;
    bool has_jobs = had_gpus && sampler->census.jobs.length > 0;
    if (!had_gpus || has_jobs || sampler->had_jobs) {
        read_gpus(sampler, &gpus);
        publish(sampler, &gpus, had_gpus ? ms : 0);
    }
    if (!has_jobs && sampler->nvml)
        nvml_close(TAKE(sampler->nvml));
    sampler->had_jobs = has_jobs;
    sampler->steady_ms = now;
    sampler->census.was_taken = sampler->census.was_taken && had_gpus;
    return !sampler->has_gpus ? SEARCH_MS : had_gpus ? sampler->interval_ms : 0;
}

json_t *sampler_report(struct sampler *sampler)
{
    json_t *uses = json_array();
    HOLD(&sampler->lock);
    struct gpu_sums sums = sampler->forgotten;
    for (size_t i = 0; i < sampler->use_count; i++) {
        json_array_append_new(uses, gpu_use_to_json(sampler->uses[i]));
        gpu_sums_add(&sums, &sampler->uses[i]->sums);
    }
    return json_pack("{so so so sI so*}", "sums", fields_to_json(gpu_sums_fields, &sums), "gpus",
                     sampler->gpus ? json_deep_copy(sampler->gpus) : json_array(), "uses", uses,
                     "sampled_at", (json_int_t)sampler->sampled_at, "gpu_problem",
                     sampler->problem.code == ENODEV ? json_bytes(sampler->problem.text) : NULL);
}

void sampler_acknowledge(struct sampler *sampler, const json_t *report)
{
    HOLD(&sampler->lock);
    for (size_t i = sampler->use_count; i-- > 0;)
        if (sampler->uses[i]->last_at < json_int_at(report, "sampled_at"))
            drop_use(sampler, i);
}

bool sampler_has_news(struct sampler *sampler)
{
    HOLD(&sampler->lock);
    for (size_t i = 0; i < sampler->use_count; i++)
        if (sampler->uses[i]->last_at < sampler->sampled_at)
            return true;
    return false;
}
