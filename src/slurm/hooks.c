#include "slurm/hooks.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "queue/contact.h"
#include "slurm/deferral.h"
#include "slurm/directives.h"
#include "slurm/dispatch.h"
#include "slurm/followers.h"
#include "slurm/order.h"
#include "slurm/query.h"
#include "slurm/recall.h"
#include "slurm/site.h"

enum { PULSE_MS = 2000, QUICK_MS = 10000, SETTLE_MS = 120000 };
enum { TAKEOVER_MS = LIMIT_TAKEOVER_SECONDS * 1000 };

struct hook {
    const struct config *config;
    const char *id;
    struct directives directives;
    json_t *body;
};

/* A manager that hangs still accepts connections, so a long call goes on only while it answers. */
struct pulse {
    const struct config *config;
    int64_t wait_ms;
    int64_t *due;
};

static bool is_alive(const void *context)
{
    const struct pulse *pulse = context;
    struct error err;
    if (clock_steady_ms() < *pulse->due)
        return true;
    int64_t least_ms = contact_has_standby(pulse->config) ? TAKEOVER_MS : PULSE_MS;
    struct client_request request = {"GET", "/v1/ping", NULL, MAX(pulse->wait_ms, least_ms)};
    json_auto_t *reply = contact_manager(pulse->config, &request, NULL, &err);
    *pulse->due = clock_steady_ms() + PULSE_MS;
    return reply || err.code != ETIMEDOUT;
}

/* Tries again for up to `wait_ms` from the moment that the manager stops answering. */
static json_t *call_manager(const struct hook *hook, const char *action, int64_t timeout_ms,
                            int64_t wait_ms, struct error *err)
{
    AUTO_FREE char *target = text_format(err, "/v1/jobs/%s/%s", hook->id, action);
    struct client_request request = {"POST", target, hook->body, timeout_ms};
    int64_t give_up = 0;
    if (contact_has_standby(hook->config))
        wait_ms = MAX(wait_ms, TAKEOVER_MS);
    int64_t end = timeout_ms ? clock_steady_ms() + timeout_ms : INT64_MAX;
    for (int64_t pause = 100; target; clock_back_off(&pause, 2000)) {
        int64_t start = clock_steady_ms();
        int64_t due = start + PULSE_MS;
        struct pulse pulse = {hook->config, timeout_ms ? MIN(wait_ms, (end - start) / 2) : wait_ms,
                              &due};
        request.timeout_ms = timeout_ms ? MAX(end - start, 1) : 0;
        json_t *reply =
            contact_manager(hook->config, &request, &(struct patience){is_alive, &pulse}, err);
        if (reply)
            return reply;
        if (!give_up || (err->code != ECONNREFUSED && clock_steady_ms() - start > QUICK_MS))
            give_up = clock_steady_ms() + wait_ms;
        /* EIO is the manager's own trouble, such as a slurmctld that is restarting. */
        bool may_pass = err->code == EIO || (client_may_retry(err) && err->code != ETIMEDOUT);
        if (!may_pass || clock_steady_ms() + pause >= MIN(give_up, end))
            break;
    }
    error_wrap(err, "the manager");
    return NULL;
}

static int tell_manager(const struct hook *hook, const char *action, int64_t timeout_ms,
                        int64_t wait_ms, struct error *err)
{
    json_auto_t *reply = call_manager(hook, action, timeout_ms, wait_ms, err);
    return reply ? 0 : -1;
}

/* Only a manager knows whether the job's files are released. The job waits for one now, rather than
 * on its nodes. */
static void await_manager(const struct hook *hook)
{
    AUTO_TABLE table = {0};
    struct error ignored;
    struct deferral deferral = {"the manager does not answer",
                                .lease_ms =
                                    MIN(2 * hook->config->slurm.manager_wait, DEFERRAL_LEASE_MS)};
    char *const *row = query_job(hook->config, hook->id, (const char *[]){DEFERRAL_COLUMNS, NULL},
                                 &table, &ignored);
    if (row && deferral.lease_ms > 0)
        deferral_apply(hook->config, row, &deferral, &ignored);
}

static int data_in(const struct hook *hook, struct error *err)
{
    if (hook->directives.after &&
        followers_defer(hook->config, hook->id, hook->directives.after, err) < 0)
        return -1;
    if (tell_manager(hook, "queue", QUICK_MS, 0, err) == 0)
        return 0;
    if (recalls_are_possible(hook->config) && directives_stage(&hook->directives))
        await_manager(hook);
    return -1;
}

static int pre_run(const struct hook *hook, struct error *err)
{
    const struct config *config = hook->config;
    if (hook->directives.count == 0)
        return 0;
    struct site_limits limits = site_limits(config);
    json_object_set_new(hook->body, "stage_timeout_ms", json_integer(limits.stage_ms));
    return tell_manager(hook, "start", limits.hook_ms, config->slurm.manager_wait, err);
}

struct inquiry {
    const struct hook *hook;
    struct table nodes;
    atomic_bool is_writing;
};

static void inquire(void *context, size_t i)
{
    struct inquiry *inquiry = context;
    char *const *row = table_row(&inquiry->nodes, i);
    struct post post = {
        .name = row[NODE_NAME], .address = row[NODE_ADDRESS], .hostname = row[NODE_HOSTNAME]};
    struct error ignored;
    if (dispatch_ask(inquiry->hook->config, &post, inquiry->hook->id, NULL, &ignored) == 0 &&
        dispatch_is_writing(&post))
        inquiry->is_writing = true;
    free(post.problem);
    json_decref(post.report);
}

/* For when the manager is away. A requeued job has lost its list of nodes, and then all are asked.
 */
static bool is_any_node_writing(const struct hook *hook)
{
    AUTO_TABLE job = {0};
    struct inquiry inquiry = {.hook = hook};
    struct error ignored;
    char *const *row = query_job(hook->config, hook->id,
                                 (const char *[]){"JobID", "NodeList", NULL}, &job, &ignored);
    if (row && query_nodes(hook->config, row[1], &inquiry.nodes, &ignored) == 0)
        pool_for(inquiry.nodes.rows, DISPATCH_THREADS, inquire, &inquiry);
    table_free(&inquiry.nodes);
    return inquiry.is_writing;
}

/* While this waits, Slurm shows the job as STAGE_OUT and does not start it again. */
static int data_out(const struct hook *hook, struct error *err)
{
    for (int64_t pause = 50; directives_write(&hook->directives); clock_back_off(&pause, 2000)) {
        json_auto_t *reply =
            call_manager(hook, "settle", SETTLE_MS, hook->config->slurm.manager_wait, err);
        if (!reply && !is_any_node_writing(hook))
            return -1;
        if (json_is_true(json_object_get(reply, "settled")))
            break;
    }
    return 0;
}

static int teardown(const struct hook *hook, struct error *err)
{
    return hook->directives.count == 0 ? 0 : tell_manager(hook, "release", QUICK_MS, 0, err);
}

static void hook_free(struct hook *hook)
{
    directives_free(&hook->directives);
    json_decref(hook->body);
}

/* When a directive has a '%', Slurm passes a file in /proc with its own expansion, which drops
 * later lines and unknown symbols, and splits a directory that has spaces. And for most tasks of
 * an array, 24.11 passes a file that does not exist. */
static int read_script(struct hook *hook, const char *file, struct error *err)
{
    AUTO_BUFFER script = {0};
    bool asks_slurm = text_starts_with(file, "/proc/") || access(file, F_OK) < 0;
    if ((asks_slurm ? order_read_script(hook->config, hook->id, &script, err)
                    : file_read(AT_FDCWD, file, LIMIT_MESSAGE_BYTES, &script, err)) < 0)
        return -1;
    /* Slurm stores a script with its terminating NUL. */
    size_t length = strlen(buffer_text(&script));
    if (directives_parse("script", buffer_text(&script), length, &hook->directives, err) < 0)
        return -1;
    return (hook->body = order_request(&hook->directives)) ? 0 : error_memory(err);
}

int hooks_run(const struct config *config, const char *name, const char *id,
              const char *script_file, struct error *err)
{
    static const struct {
        const char *name;
        int (*run)(const struct hook *hook, struct error *err);
    } hooks[] = {
        {"data_in", data_in}, {"pre_run", pre_run}, {"data_out", data_out}, {"teardown", teardown}};
    __attribute__((cleanup(hook_free))) struct hook hook = {.config = config, .id = id};
    int64_t number;
    if (!text_to_number(id, UINT32_MAX, &number))
        return error_set(err, EINVAL, "'%s' is not a job id", id);
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        if (strcmp(name, hooks[i].name) == 0)
            return read_script(&hook, script_file, err) < 0 ? -1 : hooks[i].run(&hook, err);
    return error_set(err, EINVAL, "there is no hook named %s", name);
}
