#include "api/routes.h"
#include "base/text.h"
#include "slurm/overview.h"
#include "slurm/warm.h"

enum { USUAL_LIMIT = 50 };

static int require_id(const char *id, struct error *err)
{
    int64_t number;
    return text_to_number(id, UINT32_MAX, &number)
               ? 0
               : error_set(err, EINVAL, "'%s' is not a job id", id);
}

static int done(struct call *call, int result)
{
    call->reply = json_object();
    return result;
}

static int queue(void *manager, struct call *call, struct error *err)
{
    return require_id(call->parts[0], err) < 0
               ? -1
               : done(call, manager_queue(manager, call->parts[0], call->body, err));
}

static int start(void *manager, struct call *call, struct error *err)
{
    struct patience patience = call_patience(call);
    if (require_id(call->parts[0], err) < 0)
        return -1;
    return done(call, manager_start(manager, call->parts[0], call->body, &patience, err));
}

static int settle(void *manager, struct call *call, struct error *err)
{
    int settled =
        require_id(call->parts[0], err) < 0 ? -1 : manager_settle(manager, call->parts[0], err);
    call->reply = json_pack("{sb}", "settled", settled > 0);
    return settled < 0 ? -1 : 0;
}

static int release(void *manager, struct call *call, struct error *err)
{
    return require_id(call->parts[0], err) < 0
               ? -1
               : done(call, manager_release(manager, call->parts[0], err));
}

/* To an ordinary user, another's job looks like no job at all. */
static int list(void *manager, struct call *call, struct error *err)
{
    const char *id = call->parts[0];
    struct job_query query = {id, call_query(call, "before"), call_viewer(call), USUAL_LIMIT,
                              call_query(call, "quiet")};
    if ((id && require_id(id, err) < 0) ||
        call_number(call, "limit", LIMIT_JOBS_LISTED, &query.limit, err) < 0)
        return -1;
    json_auto_t *jobs = overview_jobs(manager, &query, err);
    if (!jobs)
        return -1;
    if (id && json_array_size(jobs) == 0)
        return error_set(err, ENOENT, "you have no job %s with directives or GPUs", id);
    bool has_more = !id && json_array_size(jobs) == (size_t)query.limit;
    call->reply = json_pack("{sO sO?}", "jobs", jobs, "next",
                            has_more ? json_object_get(json_array_get(jobs, 0), "key") : NULL);
    return 0;
}

static int ping(void *context, struct call *call, struct error *err)
{
    const struct manager *manager = context;
    call->reply = json_pack("{sI ss}", "term", (json_int_t)manager->config->catalog.term, "version",
                            MILLRACE_VERSION);
    return 0;
}

static int status(void *manager, struct call *call, struct error *err)
{
    return (call->reply = overview_totals(manager, err)) ? 0 : -1;
}

static int output(void *manager, struct call *call, struct error *err)
{
    AUTO_STRINGS ids = {0};
    if (overview_output(manager, call->parts[0], &ids, err) < 0)
        return -1;
    call->reply = json_pack("{so}", "jobs", json_strings(&ids));
    return 0;
}

static int warm(void *context, struct call *call, struct error *err)
{
    struct manager *manager = context;
    struct patience patience = call_patience(call);
    call->reply = warm_nodes(&manager->site, manager->holdings, call->body, &patience, err);
    return call->reply ? 0 : -1;
}

const struct route manager_routes[] = {
    {"GET", "/v1/ping", ANY_USER, ping},
    {"GET", "/v1/status", ANY_USER, status},
    {"GET", "/v1/nodes/*/output", PRIVILEGED, output},
    {"POST", "/v1/warm", PRIVILEGED, warm},
    {"GET", "/v1/jobs", ANY_USER, list},
    {"GET", "/v1/jobs/*", ANY_USER, list},
    {"POST", "/v1/jobs/*/queue", PRIVILEGED, queue},
    {"POST", "/v1/jobs/*/start", PRIVILEGED, start},
    {"POST", "/v1/jobs/*/settle", PRIVILEGED, settle},
    {"POST", "/v1/jobs/*/release", PRIVILEGED, release},
    {0},
};
