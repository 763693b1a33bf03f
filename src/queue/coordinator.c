#include "queue/coordinator.h"

#include <string.h>

#include "base/chores.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "hsm/enrol.h"
#include "hsm/hints.h"
#include "queue/clerk.h"
#include "queue/finder.h"
#include "queue/vantage.h"

enum {
    TEND_MS = 200,
    TROUBLE_MS = 1000,
    WAIT_MS = 1000,
    ALERT_MS = 30000,
    MOST_REPORTS = 4, /* that wait for the writer, each with megabytes of records */
};

struct coordinator {
    struct clerk clerk;
    struct pool *errands;
    struct chores chores;
    pthread_mutex_t writer;
    atomic_int reports;

    pthread_mutex_t lock;
    struct strings alerts; /* for the alert_command */
    struct error last_trouble;
};

static void raise_alert(void *context, const char *text)
{
    struct coordinator *coordinator = context;
    log_failure("alert: %s", text);
    HOLD(&coordinator->lock);
    if (coordinator->clerk.config->queue.alert_command)
        strings_add(&coordinator->alerts, text, &(struct error){0});
}

/* Several threads meet the same failure, again and again. */
static int64_t complain(struct coordinator *coordinator, const struct error *err)
{
    HOLD(&coordinator->lock);
    if (strcmp(coordinator->last_trouble.text, err->text) != 0)
        log_line("%s", err->text);
    coordinator->last_trouble = *err;
    return TROUBLE_MS;
}

static int64_t send_alerts(void *context)
{
    struct coordinator *coordinator = context;
    const char *command = coordinator->clerk.config->queue.alert_command;
    pthread_mutex_lock(&coordinator->lock);
    AUTO_STRINGS alerts = coordinator->alerts;
    coordinator->alerts = (struct strings){0};
    pthread_mutex_unlock(&coordinator->lock);
    for (size_t i = 0; i < alerts.count; i++) {
        struct error err;
        AUTO_BUFFER said = {0};
        int status = process_run((const char *[]){command, alerts.items[i], NULL}, ALERT_MS, &said,
                                 &said, &err);
        if (status != 0)
            log_line("the alert_command has failed: %s",
                     status < 0 ? err.text : buffer_text(&said));
    }
    return TEND_MS;
}

static int64_t tend(void *context)
{
    struct coordinator *coordinator = context;
    struct error err;
    int has_more = queue_tend(coordinator->clerk.queue, &err);
    return has_more < 0 ? complain(coordinator, &err) : has_more ? 1 : TEND_MS;
}

struct errand_run {
    struct coordinator *coordinator;
    struct ticket ticket;
};

static void keep_first(void *first, const char *path, const struct error *why)
{
    struct error named = *why;
    error_prefix(&named, "%s is archived, but cannot be released yet", path);
    first_error_keep(first, &named);
}

/* Tells Lustre and the catalog. Fails only for the first, since the catalog holds mere hints. */
static int close_ticket(const struct clerk *clerk, const struct ticket *ticket, struct error *err)
{
    struct first_error failure = {0};
    AUTO_HSM hsm = {
        clerk->config, {.context = &failure}, clerk->warnings, .hear_failure = keep_first};
    bool enrols = ticket->verb == TICKET_ARCHIVE && clerk->config->lustre.hsm;
    const struct archive_config *which =
        archive_config_find(clerk->config->archives, ticket->archive_id, err);
    if (!which || hsm_open_unpinned(&hsm, which, err) < 0 ||
        hsm_open_tree(&hsm, clerk->config->filesystem.path, err) < 0 ||
        hsm_check_tree(&hsm, err) < 0) {
        log_line("the catalog was not brought up to date: %s", err->text);
        return enrols ? -1 : 0;
    }
    if (enrols && hsm_enrol(&hsm, &ticket->paths, ENROL_ARCHIVED, err) < 0)
        first_error_keep(&failure, err);
    hsm_update_catalog(&hsm, &ticket->paths);
    if (first_error_get(&failure, err) == 0)
        return 0;
    log_line("%s", err->text);
    /* The name may be another user's. */
    return ticket->reach == REACH_ALL ? -1 : 0;
}

static void run_errand(void *task)
{
    AUTO_FREE struct errand_run *run = task;
    AUTO_TICKET ticket = run->ticket;
    const struct clerk *clerk = &run->coordinator->clerk;
    struct error trouble, err;
    int64_t archive_id = 0;
    int result = 0;
    if (ticket.state != TICKET_CLOSING)
        result = finder_run(clerk->config, clerk->queue, &ticket, clerk->warnings, &archive_id,
                            &trouble);
    else
        result = close_ticket(clerk, &ticket, &trouble);
    if (queue_end_errand(clerk->queue, &ticket, result < 0 ? &trouble : NULL, archive_id, &err) < 0)
        complain(run->coordinator, &err);
}

/* The errands under way are waited for here, where the wait has a limit. */
static int64_t start_errands(void *context)
{
    struct coordinator *coordinator = context;
    while (!coordinator->chores.is_stopping) {
        struct error err;
        AUTO_FREE struct errand_run *run = calloc(1, sizeof(*run));
        int is_due = run ? queue_take_errand(coordinator->clerk.queue, &run->ticket, &err)
                         : error_memory(&err);
        if (is_due > 0) {
            run->coordinator = coordinator;
            pool_submit(coordinator->errands, run_errand, TAKE(run));
        } else if (run) {
            ticket_free(&run->ticket);
        }
        if (is_due < 0)
            clock_sleep_ms(complain(coordinator, &err));
    }
    pool_drain(coordinator->errands);
    return 0;
}

static int write_in_turn(struct coordinator *coordinator, struct requests *batch,
                         const json_t *report, struct error *err)
{
    HOLD(&coordinator->writer);
    return clerk_write(&coordinator->clerk, batch, report, err);
}

static int64_t serve_as_clerk(struct coordinator *coordinator, enum wanted wanted)
{
    struct queue *queue = coordinator->clerk.queue;
    struct error trouble, err;
    AUTO(requests) batch = NULL;
    int has_work =
        queue_lease(queue, &(struct offer){.wanted = wanted, .wait_ms = WAIT_MS}, &batch, &err);
    if (has_work <= 0)
        return has_work < 0 ? complain(coordinator, &err) : 0;
    int result = wanted == WANTS_RESTORES ? clerk_look(&coordinator->clerk, batch, &trouble)
                                          : write_in_turn(coordinator, batch, NULL, &trouble);
    if (result < 0 && trouble.code == EWOULDBLOCK) {
        queue_let_go(queue, batch);
        return TEND_MS;
    }
    return queue_settle(queue, batch, result < 0 ? &trouble : NULL, &err) < 0
               ? complain(coordinator, &err)
               : 0;
}

static int64_t write_as_clerk(void *coordinator)
{
    return serve_as_clerk(coordinator, WANTS_ANY);
}

static int64_t look_as_clerk(void *coordinator)
{
    return serve_as_clerk(coordinator, WANTS_RESTORES);
}

struct coordinator *coordinator_start(const struct config *config, struct error *err)
{
    static chore_work *const works[] = {tend, send_alerts, start_errands, write_as_clerk,
                                        look_as_clerk};
    AUTO(coordinator) coordinator = calloc(1, sizeof(*coordinator));
    if (!coordinator) {
        error_memory(err);
        return NULL;
    }
    struct clerk *clerk = &coordinator->clerk;
    pthread_mutex_init(&coordinator->writer, NULL);
    pthread_mutex_init(&coordinator->lock, NULL);
    *clerk = (struct clerk){config, .warnings = log_reporter};
    if (!(clerk->queue = queue_open(config, clerk->warnings,
                                    (struct reporter){raise_alert, coordinator}, err)) ||
        !(coordinator->errands = pool_create(QUEUE_ERRANDS, err)))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(works); i++) {
        if (chores_add(&coordinator->chores, works[i], coordinator, err) < 0) {
            coordinator_stop(coordinator, INT32_MAX);
            return NULL;
        }
    }
    return TAKE(coordinator);
}

bool coordinator_stop(struct coordinator *coordinator, int64_t patience_ms)
{
    coordinator->chores.is_stopping = true;
    queue_stop(coordinator->clerk.queue);
    return chores_stop(&coordinator->chores, patience_ms);
}

void coordinator_close(struct coordinator *coordinator)
{
    cleanup_pool(&coordinator->errands);
    cleanup_queue(&coordinator->clerk.queue);
    strings_free(&coordinator->alerts);
    free(coordinator);
}

const struct config *coordinator_config(const struct coordinator *coordinator)
{
    return coordinator->clerk.config;
}

struct queue *coordinator_queue(const struct coordinator *coordinator)
{
    return coordinator->clerk.queue;
}

int coordinator_admit(struct coordinator *coordinator, const json_t *vantage, struct error *err)
{
    const char *tree = coordinator->clerk.config->filesystem.path;
    json_auto_t *own = vantage_at(tree, err);
    return own ? vantage_check(own, vantage, tree, err) : -1;
}

static int commit_report(struct coordinator *coordinator, struct requests *batch,
                         const json_t *report, struct error *err)
{
    if (requests_outcomes_from_json(batch, report, err) < 0)
        return -1;
    if (batch->verb == TICKET_RESTORE)
        return 0;
    int result = ++coordinator->reports > MOST_REPORTS
                     ? error_set(err, EWOULDBLOCK, "other reports are waiting")
                     : write_in_turn(coordinator, batch, report, err);
    coordinator->reports--;
    return result;
}

int coordinator_hear(struct coordinator *coordinator, const char *lease, const json_t *report,
                     struct error *err)
{
    struct queue *queue = coordinator->clerk.queue;
    const json_t *problem = json_object_get(report, "problem");
    AUTO_FREE char *text = problem ? json_to_bytes(json_object_get(problem, "error"), err) : NULL;
    AUTO(requests) batch = problem && !text ? NULL : queue_seize(queue, lease, err);
    if (!batch)
        return -1;
    struct error trouble;
    int result = commit_report(coordinator, batch, report, &trouble);
    if (result < 0 && (trouble.code == EWOULDBLOCK || trouble.code == EINVAL)) {
        queue_let_go(queue, batch);
        return error_set(err, trouble.code == EINVAL ? EINVAL : EBUSY, "%s", trouble.text);
    }
    if (result == 0 && text)
        error_fill(&trouble, (int)json_int_at(problem, "code"), "%s", text);
    return queue_settle(queue, batch, result < 0 || text ? &trouble : NULL, err);
}

int coordinator_warm(const struct config *config, struct error *err)
{
    for (const struct archive_config *at = config->archives; at; at = at->next) {
        AUTO_HSM hsm = {config, .warnings = log_reporter};
        if (hsm_open(&hsm, at, ARCHIVE_READ, err) < 0)
            return -1;
    }
    return 0;
}
