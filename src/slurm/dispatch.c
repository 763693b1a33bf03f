#include "slurm/dispatch.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/host.h"
#include "base/text.h"
#include "cache/peer.h"

enum {
    PULSE_MS = 1000,
    QUICK_MS = 5000,
    CHECKUP_MS = 10000,
    WAITING_MS = 40000,
    ORDER_MS = 10 * 60 * 1000
};

bool dispatch_state_is(const struct post *post, enum job_state state)
{
    return strcmp(json_text_at(post->report, "state"), job_state_name(state)) == 0;
}

bool dispatch_is_writing(const struct post *post)
{
    return dispatch_state_is(post, JOB_WRITING_BACK) || dispatch_state_is(post, JOB_STUCK);
}

static json_t *exchange(const struct config *config, const struct post *post,
                        const struct client_request *request, const struct patience *patience,
                        struct error *err)
{
    struct host audience = host_shorten(post->hostname);
    struct endpoint endpoint = peer_endpoint(config, post->address, &audience);
    json_t *reply = request->target ? client_call_while(&endpoint, request, patience, err) : NULL;
    if (!reply && err->code == ECANCELED)
        err->code = ETIMEDOUT;
    return reply;
}

json_t *dispatch_agenda(const struct config *config, const struct post *post, const json_t *agenda,
                        struct error *err)
{
    return exchange(config, post,
                    &(struct client_request){"PUT", "/v1/node/agenda", agenda, QUICK_MS}, NULL,
                    err);
}

json_t *dispatch_output(const struct config *config, const struct post *post, struct error *err)
{
    return exchange(config, post,
                    &(struct client_request){"GET", "/v1/node/output", NULL, QUICK_MS}, NULL, err);
}

json_t *dispatch_checkup(const struct config *config, const struct post *post,
                         const json_t *request, struct error *err)
{
    return exchange(config, post,
                    &(struct client_request){"POST", "/v1/node/checkup", request, CHECKUP_MS}, NULL,
                    err);
}

/* Takes the `report`, or if that is NULL the error. */
static int note(struct post *post, json_t *report, const struct error *err)
{
    free(TAKE(post->problem));
    if (!report) {
        post->is_open = post->is_open && err->code != ENOENT;
        post->problem = text_format(&(struct error){0}, "%s: %s",
                                    client_may_retry(err) ? "the node daemon does not answer"
                                                          : "the node daemon says",
                                    err->text);
        return -1;
    }
    json_decref(post->report);
    post->report = report;
    post->is_open = !dispatch_state_is(post, JOB_DONE);
    if (dispatch_is_writing(post))
        post->heard_at = clock_wall_ms();
    return 0;
}

static int call(const struct config *config, struct post *post,
                const struct client_request *request, struct error *err)
{
    return note(post, exchange(config, post, request, NULL, err), err);
}

struct pulse {
    const struct config *config;
    const struct post *post;
    const struct patience *patience;
    int64_t *due;
};

/* A daemon that hangs still accepts connections. Any answer will do, also a refusal. */
static bool is_alive(const void *context)
{
    const struct pulse *pulse = context;
    struct error err;
    if (clock_steady_ms() < *pulse->due)
        return true;
    if (pulse->patience && !pulse->patience->holds(pulse->patience->context))
        return false;
    struct client_request request = {
        "GET", "/v1/ping", NULL, MAX(MIN(pulse->config->slurm.node_wait, WAITING_MS), PULSE_MS)};
    json_auto_t *reply = exchange(pulse->config, pulse->post, &request, NULL, &err);
    *pulse->due = clock_steady_ms() + PULSE_MS;
    return reply || err.code != ETIMEDOUT;
}

int dispatch_order(const struct config *config, struct post *post, const json_t *order,
                   const struct post *lead, const struct patience *patience, struct error *err)
{
    json_t *own = json_copy((json_t *)order);
    json_object_set_new(own, "is_relayed", json_boolean(post->is_relayed));
    if (post->is_relayed) {
        lead = NULL;
    } else {
        json_object_del(own, "logs");
        json_object_del(own, "work_dir");
    }
    json_auto_t *body = json_pack("{so}", "job", own);
    if (!body || (lead && json_object_set_new(body, "lead",
                                              json_pack("{ssss}", "address", lead->address,
                                                        "hostname", lead->hostname)) < 0))
        return error_memory(err);
    int64_t due = clock_steady_ms() + PULSE_MS;
    struct pulse pulse = {config, post, patience, &due};
    struct client_request request = {"POST", "/v1/node/jobs", body, lead ? ORDER_MS : WAITING_MS};
    return note(post, exchange(config, post, &request, &(struct patience){is_alive, &pulse}, err),
                err);
}

int dispatch_ask(const struct config *config, struct post *post, const char *key, const char *goal,
                 struct error *err)
{
    AUTO_FREE char *target =
        text_format(err, "/v1/node/jobs/%s%s%s", key, goal ? "?until=" : "", goal ? goal : "");
    return call(config, post,
                &(struct client_request){"GET", target, NULL, goal ? WAITING_MS : QUICK_MS}, err);
}

int dispatch_verdict(const struct config *config, struct post *post, const char *key,
                     const json_t *verdict, struct error *err)
{
    AUTO_FREE char *target = text_format(err, "/v1/node/jobs/%s/verdict", key);
    return call(config, post, &(struct client_request){"PUT", target, verdict, QUICK_MS}, err);
}

int dispatch_release(const struct config *config, struct post *post, const char *key,
                     struct error *err)
{
    AUTO_FREE char *target = text_format(err, "/v1/node/jobs/%s/release", key);
    return call(config, post, &(struct client_request){"POST", target, NULL, QUICK_MS}, err);
}
