#include <string.h>

#include "api/routes.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/host.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/agenda.h"
#include "cache/held.h"
#include "cache/history.h"
#include "cache/peer.h"
#include "cache/stage.h"
#include "cache/supply.h"
#include "doctor/doctor.h"

enum { LONGEST_WAIT_MS = 10000, DATASET_WAIT_MS = 1000, DOWNLOAD_MS = 5 * 60 * 1000 };

static int reply_with_report(const struct shepherd *shepherd, const char *key, struct call *call,
                             struct error *err)
{
    AUTO_FD int dir = job_key_is_valid(key) ? dir_open(shepherd->cache->jobs, key) : -1;
    bool is_listed = dir >= 0 && file_exists(dir, JOB_FILE_SURVEYS);
    if (!(call->reply = history_report(shepherd->cache, key, err)))
        return err->code == ENOENT ? error_set(err, ENOENT, "this node has no job %s", key) : -1;
    if (is_listed && strcmp(json_text_at(call->reply, "state"), job_state_name(JOB_STAGING)) == 0)
        json_object_set_new(call->reply, "listed", json_true());
    return 0;
}

static int fetch_listings(const struct endpoint *lead, struct job *job, struct error *err)
{
    AUTO_FREE char *target = text_format(err, "/v1/node/jobs/%s/files/" JOB_FILE_SURVEYS, job->key);
    json_auto_t *surveys =
        target ? client_call(lead, &(struct client_request){"GET", target, NULL, DOWNLOAD_MS}, err)
               : NULL;
    if (!surveys || stage_adopt_surveys(job, surveys, err) < 0)
        return -1;
    for (size_t i = 0; i < job->path_count; i++) {
        struct job_part listing = job_part("listing", i);
        if (!job->paths[i].survey.digest)
            continue;
        AUTO_FREE char *source =
            text_format(err, "/v1/node/jobs/%s/files/%s", job->key, listing.name);
        AUTO_FD int fd = io_create(job->dir, listing.name, 0600);
        if (fd < 0)
            return error_sys(err, "cannot write to the cache");
        if (!source ||
            client_download(lead, &(struct client_request){"GET", source, NULL, DOWNLOAD_MS}, fd,
                            err) < 0)
            return -1;
    }
    return job_save(job, err);
}

/* If this fails, the job's record has no surveys, and this node makes its own. */
static void take_listings(const struct config *config, const json_t *lead, struct job *job)
{
    struct error err;
    struct host audience = host_shorten(json_text_at(lead, "hostname"));
    struct endpoint endpoint = peer_endpoint(config, json_text_at(lead, "address"), &audience);
    if (fetch_listings(&endpoint, job, &err) < 0)
        log_line("job %s: cannot take its listings from %s: %s", job->id, audience.name, err.text);
}

static int create(void *context, struct call *call, struct error *err)
{
    const struct shepherd *shepherd = context;
    const json_t *lead = json_object_get(call->body, "lead");
    AUTO(job) job = job_from_order(json_object_get(call->body, "job"), err);
    if (!job)
        return -1;
    /* The job may have started without its views since, and all its tasks must see the same. */
    if (!call_may_wait(call))
        return error_set(err, ECANCELED, "the order came too late");
    job->is_slurm = true;
    if (job_create(shepherd->cache, job, err) == 0) {
        if (lead)
            take_listings(shepherd->config, lead, job);
        close_fd(&job->lock);
        if (shepherd_summon(shepherd, job, STDERR_FILENO, err) < 0)
            return -1;
    } else if (err->code != EEXIST) {
        return -1;
    }
    return reply_with_report(shepherd, job->key, call, err);
}

/* It takes a key, or the id of a job that is here now. */
static int show(void *context, struct call *call, struct error *err)
{
    static const char *const goals[] = {
        [GOAL_LISTED] = "listed", [GOAL_STAGED] = "staged", [GOAL_WRITTEN_BACK] = "written-back"};
    const struct shepherd *shepherd = context;
    const char *until = call_query(call, "until");
    struct wait wait = {0, LONGEST_WAIT_MS, STDERR_FILENO, call_patience(call).holds, call};
    while (until && wait.goal < COUNT_OF(goals) && strcmp(until, goals[wait.goal]) != 0)
        wait.goal++;
    if (wait.goal == COUNT_OF(goals))
        return error_set(err, EINVAL, "until must be listed, staged or written-back");
    AUTO_FREE char *current = job_current_key(shepherd->cache, call->parts[0], err);
    const char *key = current ? current : call->parts[0];
    if (until && shepherd_await(shepherd, key, &wait, err) < 0)
        return -1;
    return reply_with_report(shepherd, key, call, err);
}

static int send_file(void *context, struct call *call, struct error *err)
{
    const struct shepherd *shepherd = context;
    const char *name = call->parts[1];
    AUTO(job) job = job_open(shepherd->cache, call->parts[0], JOB_READ, err);
    if (!job)
        return -1;
    if (strcmp(name, JOB_FILE_SURVEYS) != 0 && !text_starts_with(name, "listing-"))
        return error_set(err, ENOENT, "a job has no file %s", name);
    return (call->reply_file = dir_open_below(job->dir, name, O_RDONLY)) < 0
               ? error_sys(err, "%s", name)
               : 0;
}

static int take_verdict(void *context, struct call *call, struct error *err)
{
    const struct shepherd *shepherd = context;
    if (!json_is_array(json_object_get(call->body, "warnings")) ||
        !json_is_array(json_object_get(call->body, "failures")))
        return error_set(err, EINVAL, "a verdict needs the arrays warnings and failures");
    AUTO(job) job = job_open(shepherd->cache, call->parts[0], JOB_READ, err);
    if (!job || json_write(job->dir, JOB_FILE_VERDICT, call->body, FILE_ATOMIC, err) < 0)
        return -1;
    return reply_with_report(shepherd, job->key, call, err);
}

static int release(void *context, struct call *call, struct error *err)
{
    const struct shepherd *shepherd = context;
    AUTO(job) job = job_open(shepherd->cache, call->parts[0], JOB_READ, err);
    if ((!job || file_touch(job->dir, JOB_FLAG_RELEASED, err) < 0) && err->code != ENOENT)
        return -1;
    return reply_with_report(shepherd, call->parts[0], call, err);
}

static int take_agenda(void *context, struct call *call, struct error *err)
{
    const struct cache *cache = ((const struct shepherd *)context)->cache;
    AUTO_AGENDA agenda = {0};
    if (fields_from_json(agenda_fields, call->body, &agenda, err) < 0)
        return -1;
    return (call->reply = cache_take_agenda(cache, &agenda, err)) ? 0 : -1;
}

static int list_output(void *context, struct call *call, struct error *err)
{
    AUTO_STRINGS ids = {0};
    if (held_list(((const struct shepherd *)context)->cache, &ids, err) < 0)
        return -1;
    call->reply = json_pack("{so}", "jobs", json_strings(&ids));
    return 0;
}

/* The job is looked at first: once it has left staging, its tree is there. */
static const char *dataset_state(const struct cache *cache, const char *dataset, const char *digest,
                                 const char *key)
{
    struct error ignored;
    AUTO(job) job = job_open(cache, key, JOB_READ, &ignored);
    if (supply_is_ready(cache, dataset, digest))
        return "ready";
    if (job)
        return job->state == JOB_STAGING ? "coming" : "absent";
    return job_key_is_valid(key) && file_exists(cache->history, key) ? "absent" : "unknown";
}

static int show_dataset(void *context, struct call *call, struct error *err)
{
    const struct cache *cache = ((const struct shepherd *)context)->cache;
    const char *digest = call_query(call, "digest");
    const char *key = call_query(call, "job");
    if (!digest || !key)
        return error_set(err, EINVAL, "it needs the parameters digest and job");
    int64_t end = clock_steady_ms() + DATASET_WAIT_MS;
    const char *state;
    for (int64_t pause = 5;
         strcmp(state = dataset_state(cache, call->parts[0], digest, key), "coming") == 0 &&
         clock_steady_ms() < end && call_may_wait(call);
         clock_back_off(&pause, 50))
        if (call_query(call, "urgent"))
            job_hurry(cache, key);
    call->reply = json_pack("{ss}", "state", state);
    return 0;
}

static int check_up(void *context, struct call *call, struct error *err)
{
    call->reply = doctor_examine_node(((const struct shepherd *)context)->config, call->body, err);
    return call->reply ? 0 : -1;
}

const struct route node_routes[] = {
    {"POST", "/v1/node/checkup", PRIVILEGED, check_up},
    {"PUT", "/v1/node/agenda", PRIVILEGED, take_agenda},
    {"GET", "/v1/node/output", PRIVILEGED, list_output},
    {"GET", "/v1/node/datasets/*", ROOT_ONLY, show_dataset},
    {"POST", PEER_LINE_ROUTE, ROOT_ONLY, node_converse},
    {"POST", "/v1/node/jobs", PRIVILEGED, create},
    {"GET", "/v1/node/jobs/*", PRIVILEGED, show},
    {"GET", "/v1/node/jobs/*/files/*", PRIVILEGED, send_file},
    {"PUT", "/v1/node/jobs/*/verdict", PRIVILEGED, take_verdict},
    {"POST", "/v1/node/jobs/*/release", PRIVILEGED, release},
    {0},
};

void node_tend_jobs(const struct shepherd *shepherd)
{
    AUTO_STRINGS keys = {0};
    struct error err;
    if (dir_list(shepherd->cache->jobs, &keys, &err) < 0)
        log_line("%s/jobs: %s", shepherd->cache->path, err.text);
    for (size_t i = 0; i < keys.count; i++) {
        AUTO(job) job = job_open(shepherd->cache, keys.items[i], JOB_READ, &err);
        /* Taking a directory that a crash left without a record removes it. */
        AUTO(job) leftover = !job && err.code == ENOENT
                                 ? job_open(shepherd->cache, keys.items[i], JOB_OWN, &err)
                                 : NULL;
        if (job ? shepherd_summon(shepherd, job, STDERR_FILENO, &err) < 0
                : !leftover && err.code != ENOENT && err.code != EWOULDBLOCK)
            log_line("job %s: %s", keys.items[i], err.text);
    }
}
