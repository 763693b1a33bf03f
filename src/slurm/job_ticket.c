#include "slurm/job_ticket.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"
#include "base/units.h"
#include "hsm/claims.h"
#include "hsm/released.h"
#include "slurm/inputs.h"
#include "slurm/lookout.h"
#include "slurm/order_paths.h"

struct job_stem job_ticket_stem(const json_t *order)
{
    AUTO_BUFFER identity = {0};
    struct job_stem stem;
    /* A key ends with the submit time and the restart count, which an array's tasks share. */
    const char *key = json_text_at(order, "key");
    const char *restarts = strrchr(key, '-');
    const char *submitted = restarts ? memrchr(key, '-', (size_t)(restarts - key)) : NULL;
    buffer_printf(&identity, "%lld:%lld%s", (long long)json_int_at(order, "uid"),
                  (long long)json_int_at(order, "gid"), submitted ? submitted : key);
    const json_t *paths = json_object_get(order, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (!order_path_is(path, STAGE_OUT))
            buffer_printf(&identity, "%c%d%s", 0, json_is_true(json_object_get(path, "recursive")),
                          json_text_at(path, "path"));
    }
    snprintf(stem.text, sizeof(stem.text), JOB_TICKET_PREFIX "%s",
             token_from(XXH3_64bits(buffer_text(&identity), identity.length)).text);
    return stem;
}

/* A cancelled ticket keeps its name, so each attempt has its own. Copies the last into `ticket`, if
 * there is one, and returns the name for the next. */
static char *find_recall(struct queue *queue, const json_t *order, enum job_look look,
                         struct ticket *ticket, struct error *err)
{
    const char *const looks[] = {"ahead", "pending", json_text_at(order, "id")};
    struct job_stem stem = job_ticket_stem(order);
    for (int attempt = 1;; attempt++) {
        AUTO_FREE char *name = text_format(err, "%s %s %d", stem.text, looks[look], attempt);
        int64_t id = name ? queue_find_named(queue, name, err) : -1;
        if (id <= 0)
            return id < 0 ? NULL : TAKE(name);
        ticket_free(ticket);
        *ticket = (struct ticket){0};
        if (queue_find(queue, id, 0, NULL, ticket, err) < 0)
            return NULL;
    }
}

static int announce(const struct config *config, const struct job *job,
                    const struct patience *patience, struct error *err)
{
    AUTO_LOOKOUT lookout = {.config = config};
    json_auto_t *list = json_array();
    lookout_begin(&lookout, job->id);
    for (size_t i = 0; i < job->path_count; i++)
        if (lookout_claim(&lookout, job->paths[i].request.path, list, err) < 0)
            return -1;
    return json_array_size(list) == 0                         ? 0
           : claims_announce(config, list, patience, err) < 0 ? -1
                                                              : 1;
}

/* Returns 0 if none of the chosen paths is in the tree. */
static int64_t submit(const struct config *config, struct queue *queue, const struct job *job,
                      bool (*is_chosen)(const struct request *), struct ticket *wish,
                      struct error *err)
{
    wish->uid = job->uid;
    wish->gid = job->gid;
    if (!(wish->label = text_format(err, "job %s", job->id)) ||
        inputs_locate(config, job, is_chosen, &wish->paths, err) < 0)
        return -1;
    return wish->paths.count > 0 ? queue_submit(queue, wish, NULL, err) : 0;
}

static bool is_input(const struct request *request)
{
    return request->mode != STAGE_OUT;
}

static bool is_changing_input(const struct request *request)
{
    return is_input(request) && !request->assume_unchanged;
}

int64_t job_ticket_recall(const struct config *config, struct queue *queue,
                          const struct job_recall *recall, const struct patience *patience,
                          struct error *err)
{
    AUTO_TICKET last = {0};
    AUTO_TICKET wish = {TICKET_RESTORE, URGENCY_JOB, REACH_READABLE,
                        .planned_start = recall->planned_start};
    AUTO(job) job = job_from_order(recall->order, err);
    if (!job || !(wish.name = find_recall(queue, recall->order, recall->look, &last, err)))
        return -1;
    if (last.id && last.state != TICKET_CANCELLED)
        return last.id;
    int is_in_tree = announce(config, job, patience, err);
    if (is_in_tree <= 0 || !released_are_noted(config))
        return MIN(is_in_tree, 0);
    return submit(config, queue, job, recall->trusts_unchanged ? is_changing_input : is_input,
                  &wish, err);
}

static bool is_archived(const struct request *request)
{
    return request->archive;
}

static char *name_archiving(const json_t *order, struct error *err)
{
    return text_format(err, "output %s", json_text_at(order, "key"));
}

int job_ticket_archive(const struct config *config, struct queue *queue, const json_t *order,
                       struct error *err)
{
    AUTO_TICKET wish = {TICKET_ARCHIVE, URGENCY_ARCHIVE, .reach = REACH_OWN};
    AUTO(job) job = job_from_order(order, err);
    if (!job || !(wish.name = name_archiving(order, err)))
        return -1;
    int64_t id = queue_find_named(queue, wish.name, err);
    return (id == 0 ? submit(config, queue, job, is_archived, &wish, err) : id) < 0 ? -1 : 0;
}

char *job_ticket_problem(struct queue *queue, const struct ticket *ticket)
{
    struct error err;
    if (!ticket_is_settled(ticket))
        return NULL;
    if (ticket->state == TICKET_CANCELLED || ticket->cancelled > 0)
        return text_format(&err, "%s", "it was cancelled");
    if (ticket->problem || ticket->failed == 0)
        return ticket->problem ? text_format(&err, "%s", ticket->problem) : NULL;
    json_auto_t *failures = queue_failures(queue, ticket->id, 0, &err);
    AUTO_FREE char *path =
        json_to_bytes(json_object_get(json_array_get(failures, 0), "path"), &err);
    AUTO_FREE char *why =
        json_to_bytes(json_object_get(json_array_get(failures, 0), "error"), &err);
    return text_format(&err, "%lld failed%s%s%s%s", (long long)ticket->failed,
                       path ? ", such as " : "", path ? path : "", why ? ": " : "", why ? why : "");
}

json_t *job_ticket_progress(const struct ticket *ticket)
{
    bool is_settled = ticket_is_settled(ticket);
    const char *state = is_settled                       ? "done"
                        : ticket->problem                ? "paused"
                        : ticket->state < TICKET_WORKING ? "searching"
                                                         : "moving";
    int64_t files = ticket->moved + ticket->failed + ticket->cancelled + ticket->queued;
    int64_t bytes = ticket->bytes_moved + ticket->bytes_queued;
    return json_pack("{sI ss sI sI sI sI sI sI sI so?}", "ticket", (json_int_t)ticket->id, "state",
                     state, "files", (json_int_t)files, "files_done", (json_int_t)ticket->moved,
                     "bytes", (json_int_t)bytes, "bytes_done",
                     (json_int_t)MIN(ticket->bytes_moved + ticket->bytes_running, bytes), "failed",
                     (json_int_t)ticket->failed, "began_at", (json_int_t)ticket->submitted_at,
                     "ended_at", (json_int_t)ticket->ended_at, "estimate_ms",
                     is_settled || ticket->estimate_ms < 0 ? NULL
                                                           : json_integer(ticket->estimate_ms));
}

static void add_progress(struct queue *queue, const struct ticket *ticket, const char *key,
                         json_t *report)
{
    AUTO_FREE char *problem = job_ticket_problem(queue, ticket);
    json_t *progress = job_ticket_progress(ticket);
    if (problem)
        json_object_set_new(progress, "error", json_bytes(problem));
    json_object_set_new(report, key, progress);
}

void job_ticket_report(struct queue *queue, const json_t *order, json_t *report)
{
    struct error ignored;
    /* The last look that has found something, or is still searching. */
    for (int look = LOOK_AHEAD; look <= LOOK_START; look++) {
        AUTO_TICKET ticket = {0};
        free(find_recall(queue, order, (enum job_look)look, &ticket, &ignored));
        if (ticket.id && (ticket.state < TICKET_CLOSING || ticket.problem ||
                          ticket.moved + ticket.failed + ticket.cancelled > 0))
            add_progress(queue, &ticket, "recall", report);
    }
    AUTO_TICKET archiving = {0};
    AUTO_FREE char *name = name_archiving(order, &ignored);
    int64_t id = name ? queue_find_named(queue, name, &ignored) : 0;
    if (id > 0 && queue_find(queue, id, 0, NULL, &archiving, &ignored) == 0)
        add_progress(queue, &archiving, "archive", report);
}

void job_ticket_describe(const json_t *progress, struct buffer *out)
{
    const char *state = json_text_at(progress, "state");
    const json_t *estimate = json_object_get(progress, "estimate_ms");
    int64_t files = json_int_at(progress, "files");
    bool is_searching = !*state || strcmp(state, "searching") == 0;
    if (is_searching && files == 0) {
        buffer_add_text(out, "searching");
        return;
    }
    buffer_printf(out, "%lld of %lld%s file%s, %s of %s",
                  (long long)json_int_at(progress, "files_done"), (long long)files,
                  is_searching ? "+" : "", files == 1 && !is_searching ? "" : "s",
                  units_size(json_int_at(progress, "bytes_done")).text,
                  units_size(json_int_at(progress, "bytes")).text);
    if (strcmp(state, "paused") == 0)
        buffer_add_text(out, ", the archive is paused");
    else if (json_is_integer(estimate))
        buffer_printf(out, ", about %s left",
                      units_duration(roundup(MAX(json_integer_value(estimate), 1), 1000)).text);
}
