/* A relayed job's output. */
#include "cache/relay.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "cache/logs.h"
#include "cache/mirror.h"

enum { FIRST_LOGS_MS = 200, LOGS_EVERY_MS = 5000 };

struct relay {
    const struct cache *cache;
    struct job *job;
    int64_t logs_due;
    int64_t logs_pause; /* short at first, so that the shared file soon exists */
    struct {
        struct mirror *mirror;
        int64_t due;
        bool is_unwritten; /* the twin has changes that are not yet written back */
    } paths[];
};

static int push(struct uplink *uplink, struct mirror *mirror, size_t i, struct error *err)
{
    int64_t changes = mirror_find(mirror, err);
    if (changes <= 0)
        return (int)changes;
    bool in_order = uplink->job->paths[i].request.sync_every_ms > 0;
    json_auto_t *ready = uplink_call(uplink, "push",
                                     json_pack("{si sb sI}", "path", (int)i, "in_order", in_order,
                                               "bytes", (json_int_t)mirror_bytes(mirror)),
                                     NULL, err);
    if (!ready)
        return -1;
    if (mirror_send(mirror, uplink->line, err) == 0)
        return 1;
    uplink_close(uplink);
    return error_wrap(err, "cannot send it to the gateway %s", uplink->config->gateway.host);
}

static void adopt_figures(struct job *job, const json_t *report)
{
    AUTO_STRINGS warnings = {0};
    AUTO_STRINGS known = {0};
    struct error ignored;
    for (size_t i = 0; i < job->path_count; i++) {
        const json_t *twin = json_array_get(json_object_get(report, "paths"), i);
        job->paths[i].written_files = json_int_at(twin, "written_files");
        job->paths[i].written_bytes = json_int_at(twin, "written_bytes");
        job->paths[i].deleted_files = json_int_at(twin, "deleted_files");
        job->paths[i].conflicts = json_int_at(twin, "conflicts");
    }
    json_to_strings(json_object_get(report, "warnings"), &warnings, &ignored);
    job_read_warnings(job, &known, &ignored);
    for (size_t i = 0; i < warnings.count; i++)
        if (!strings_contain(&known, warnings.items[i]))
            job_warn(job, "%s", warnings.items[i]);
}

static int have_written(struct uplink *uplink, struct job *job, bool is_final, struct error *err)
{
    json_auto_t *report = uplink_call(uplink, is_final ? "end" : "sync",
                                      json_pack("{sb}", "yields", job->is_abandoned), NULL, err);
    if (!report)
        return -1;
    adopt_figures(job, report);
    if (!json_is_string(json_object_get(report, "error")))
        return 0;
    AUTO_FREE char *problem = json_to_bytes(json_object_get(report, "error"), err);
    return problem
               ? error_set(err, EIO, "on the gateway %s, %s", uplink->config->gateway.host, problem)
               : -1;
}

int relay_write_back(const struct cache *cache, struct job *job, bool is_final, struct error *err)
{
    AUTO_UPLINK uplink = {cache->config, job, NULL, NULL};
    const struct job_path *first = NULL;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        if (!job_path_has_output(path) || path->written_back)
            continue;
        first = first ? first : path;
        AUTO(mirror) mirror = mirror_open(cache, job, path, false, err);
        if (!mirror || push(&uplink, mirror, i, err) < 0)
            return job_path_is_stuck(cache, path, err);
    }
    /* A twin without output holds nothing but space, and ends by itself in time. */
    bool is_told =
        (!first && !is_final) || !job->twin || have_written(&uplink, job, is_final, err) == 0;
    if (first && !is_told)
        return err->code == EIO ? -1 : job_path_is_stuck(cache, first, err);
    for (size_t i = 0; is_final && i < job->path_count; i++)
        job->paths[i].written_back = job_path_has_output(&job->paths[i]);
    return 0;
}

int relay_send_logs(const struct cache *cache, const struct job *job, struct error *err)
{
    AUTO_UPLINK uplink = {cache->config, job, NULL, NULL};
    return logs_send(&uplink, job, err);
}

struct relay *relay_start(const struct cache *cache, struct job *job, struct error *err)
{
    struct relay *relay = calloc(1, sizeof(*relay) + job->path_count * sizeof(*relay->paths));
    if (!relay) {
        error_memory(err);
        return NULL;
    }
    relay->cache = cache;
    relay->job = job;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        relay->paths[i].due = clock_steady_ms() + path->request.sync_every_ms;
        if (job_path_has_output(path) && path->request.sync_every_ms > 0 &&
            !(relay->paths[i].mirror = mirror_open(cache, job, path, true, err)))
            job_warn(job, "%s: --sync-every cannot start: %s", path->request.path, err->text);
    }
    return relay;
}

void relay_stop(struct relay *relay)
{
    for (size_t i = 0; i < relay->job->path_count; i++)
        cleanup_mirror(&relay->paths[i].mirror);
    free(relay);
}

static int sync_path(struct relay *relay, size_t i, struct error *err)
{
    AUTO_UPLINK uplink = {relay->cache->config, relay->job, NULL, NULL};
    int pushed = push(&uplink, relay->paths[i].mirror, i, err);
    relay->paths[i].is_unwritten = relay->paths[i].is_unwritten || pushed != 0;
    if (pushed < 0 ||
        (relay->paths[i].is_unwritten && have_written(&uplink, relay->job, false, err) < 0))
        return -1;
    relay->paths[i].is_unwritten = false;
    return 0;
}

void relay_tend(struct relay *relay)
{
    struct job *job = relay->job;
    struct error err;
    for (size_t i = 0; i < job->path_count; i++) {
        if (!relay->paths[i].mirror || clock_steady_ms() < relay->paths[i].due)
            continue;
        relay->paths[i].due = clock_steady_ms() + job->paths[i].request.sync_every_ms;
        bool was_failing = relay->paths[i].is_unwritten;
        if (sync_path(relay, i, &err) < 0 && !was_failing)
            job_warn(job, "%s: --sync-every will try again: %s", job->paths[i].request.path,
                     err.text);
    }
    if (clock_steady_ms() >= relay->logs_due) {
        relay_send_logs(relay->cache, job, &err);
        relay->logs_pause = MIN(relay->logs_pause * 2 + FIRST_LOGS_MS, LOGS_EVERY_MS);
        relay->logs_due = clock_steady_ms() + relay->logs_pause;
    }
}
