/* Taking tickets, and answering about one. */
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "queue/state.h"

enum { FAILURES_PAGE = 500 };

struct submission {
    const struct ticket *wish;
    struct requests *listed;
    int64_t id;
};

static bool is_too_long(const char *text)
{
    return text && strlen(text) > LIMIT_TICKET_TEXT;
}

static int check_wish(const struct config *config, const struct ticket *wish,
                      const struct requests *listed, struct error *err)
{
    if ((wish->verb == TICKET_RESTORE) == (wish->urgency == URGENCY_ARCHIVE))
        return error_set(err, EINVAL, "a ticket to %s cannot have the urgency \"%s\"",
                         ticket_verbs[wish->verb], ticket_urgencies[wish->urgency]);
    if ((wish->paths.count > 0) == (listed && listed->count > 0))
        return error_set(err, EINVAL, "a ticket needs either paths or files");
    if (is_too_long(wish->name) || is_too_long(wish->label))
        return error_set(err, E2BIG, "a name or a label may have at most %d bytes",
                         LIMIT_TICKET_TEXT);
    for (size_t i = 0; i < wish->paths.count; i++)
        if (!path_is_plain(wish->paths.items[i]))
            return error_set(err, EINVAL, "'%s' is not a plain path in the tree",
                             wish->paths.items[i]);
    if (archive_config_find(config->archives, wish->archive_id, err))
        return 0;
    err->code = EINVAL;
    return -1;
}

/* Those that may act on all files are not held to a user's limit, and a job is not to anybody's
 * but Slurm's. Half of the room is kept for them. */
static int check_room(const struct queue *queue, const struct ticket *wish, struct error *err)
{
    size_t open = 0, own = 0;
    for (size_t i = 0; i < queue->docket_count; i++) {
        const struct ticket *ticket = &queue->dockets[i]->ticket;
        open += ticket->state < TICKET_DONE;
        own +=
            ticket->state < TICKET_DONE && ticket->uid == wish->uid && ticket->reach == REACH_OWN;
    }
    if (wish->reach == REACH_OWN && own >= LIMIT_USER_TICKETS)
        return error_set(err, E2BIG,
                         "you have %d tickets open; wait, or name many paths in one command",
                         LIMIT_USER_TICKETS);
    if (open >= (wish->reach == REACH_OWN ? LIMIT_TICKETS / 2 : LIMIT_TICKETS))
        return error_set(err, E2BIG, "the queue has %zu tickets open, and takes no more for now",
                         open);
    return 0;
}

/* It is kept in memory and shown, so a very long one is cut back to a directory above. */
static char *scope_of(const struct submission *submission, struct error *err)
{
    const struct requests *listed = submission->listed;
    char *const *paths = submission->wish->paths.items;
    size_t count = paths ? submission->wish->paths.count : listed->count;
    AUTO_FREE char *scope = text_format(err, "%s", paths ? paths[0] : listed->items[0]->path);
    for (size_t i = 0; scope && i < count; i++) {
        while (!path_below(scope, paths ? paths[i] : listed->items[i]->path) ||
               strlen(scope) > LIMIT_PATH_BYTES) {
            char *slash = strrchr(scope, '/');
            *(slash ? slash : scope) = '\0';
        }
    }
    return TAKE(scope);
}

static struct docket *make_docket(const struct queue *queue, const struct submission *submission,
                                  struct error *err)
{
    const struct ticket *wish = submission->wish;
    struct ticket plain = {wish->verb,
                           wish->urgency,
                           wish->reach,
                           wish->uid,
                           wish->gid,
                           wish->archive_id,
                           wish->name,
                           wish->label,
                           wish->planned_start,
                           wish->awaits_movers,
                           .skips_catalog = wish->skips_catalog};
    AUTO(docket) docket = calloc(1, sizeof(*docket));
    if (!docket) {
        error_memory(err);
        return NULL;
    }
    struct ticket *ticket = &docket->ticket;
    if (ticket_copy(&plain, ticket, err) < 0 || !(ticket->scope = scope_of(submission, err)))
        return NULL;
    if (ticket->verb != TICKET_RESTORE && ticket->archive_id == 0)
        ticket->archive_id = queue->config->archives->id;
    size_t count = queue->docket_count;
    ticket->id = count > 0 ? queue->dockets[count - 1]->ticket.id + 1 : 1;
    ticket->submitted_at = clock_wall_ms();
    docket->has_paths = wish->paths.count > 0;
    ticket->state = docket->has_paths ? TICKET_NEW : TICKET_WORKING;
    docket->is_dirty = true;
    return TAKE(docket);
}

static int put_paths(struct queue *queue, int64_t id, const struct strings *paths,
                     struct error *err)
{
    AUTO_BUFFER all = {0};
    for (size_t i = 0; i < paths->count; i++)
        buffer_add(&all, paths->items[i], strlen(paths->items[i]) + 1);
    if (buffer_check(&all, err) < 0)
        return -1;
    return db_run(queue->db, "put_paths", DB_ARGS(db_int(id), db_bytes(all.data, all.length)), NULL,
                  NULL, err);
}

static int enter(struct queue *queue, void *context, struct error *err)
{
    struct submission *submission = context;
    AUTO(docket) made = make_docket(queue, submission, err);
    if (!made || docket_enter(queue, made, err) < 0)
        return -1;
    struct docket *docket = TAKE(made);
    const struct ticket *ticket = &docket->ticket;
    submission->id = ticket->id;
    if (docket->has_paths)
        return put_paths(queue, ticket->id, &submission->wish->paths, err);
    /* A clerk must find a restore's place, and does a removal itself. */
    for (size_t i = 0; i < submission->listed->count; i++)
        submission->listed->items[i]->lane =
            ticket->verb == TICKET_ARCHIVE ? ticket->archive_id : CLERK_LANE;
    return docket_take_requests(queue, docket, submission->listed, err);
}

static int64_t id_named(const struct queue *queue, const char *name)
{
    for (size_t i = queue->docket_count; name && i-- > 0;) {
        const struct ticket *ticket = &queue->dockets[i]->ticket;
        if (ticket->name && strcmp(ticket->name, name) == 0)
            return ticket->id;
    }
    return 0;
}

int64_t queue_submit(struct queue *queue, const struct ticket *wish, struct requests *listed,
                     struct error *err)
{
    if (check_wish(queue->config, wish, listed, err) < 0)
        return -1;
    HOLD(&queue->lock);
    if (state_refresh(queue, err) < 0)
        return -1;
    struct submission submission = {wish, listed, id_named(queue, wish->name)};
    if (submission.id == 0 &&
        (check_room(queue, wish, err) < 0 || state_transact(queue, enter, &submission, err) < 0))
        return -1;
    return submission.id;
}

int64_t queue_find_named(struct queue *queue, const char *name, struct error *err)
{
    HOLD(&queue->lock);
    return state_refresh(queue, err) < 0 ? -1 : id_named(queue, name);
}

int queue_list_named(struct queue *queue, const char *prefix, struct strings *names,
                     struct error *err)
{
    HOLD(&queue->lock);
    if (state_refresh(queue, err) < 0)
        return -1;
    for (size_t i = 0; i < queue->docket_count; i++) {
        const struct ticket *ticket = &queue->dockets[i]->ticket;
        if (ticket->name && !ticket_is_settled(ticket) && text_starts_with(ticket->name, prefix) &&
            strings_add(names, ticket->name, err) < 0)
            return -1;
    }
    return 0;
}

int queue_find(struct queue *queue, int64_t id, int64_t wait_ms, const struct patience *patience,
               struct ticket *copy, struct error *err)
{
    int64_t deadline = clock_steady_ms() + wait_ms;
    HOLD(&queue->lock);
    for (bool may_wait = true;; may_wait = state_wait(queue, deadline, patience)) {
        const struct docket *docket = docket_require(queue, id, err);
        if (!docket || !may_wait || docket->ticket.state >= TICKET_DONE)
            return docket ? status_copy(queue, docket, copy, err) : -1;
    }
}

int queue_amend(struct queue *queue, const struct ticket *changed, struct error *err)
{
    HOLD(&queue->lock);
    struct docket *docket = docket_require(queue, changed->id, err);
    if (!docket)
        return -1;
    struct ticket *ticket = &docket->ticket;
    if (ticket->planned_start == changed->planned_start &&
        ticket->awaits_movers == changed->awaits_movers)
        return 0;
    docket->standing.planned_start = ticket->planned_start = changed->planned_start;
    ticket->awaits_movers = changed->awaits_movers;
    docket->is_dirty = true;
    return state_transact(queue, NULL, NULL, err);
}

static int take_failure(void *list, struct db_row *row, struct error *err)
{
    size_t path_length, text_length;
    const char *path = db_row_bytes(row, 0, &path_length);
    const char *text = db_row_bytes(row, 2, &text_length);
    AUTO_STRINGS both = {0};
    if (strings_addf(&both, err, "%.*s", (int)path_length, path) < 0 ||
        strings_addf(&both, err, "%.*s", (int)text_length, text) < 0)
        return -1;
    json_t *failure = json_pack("{sosIso}", "path", json_bytes(both.items[0]), "code",
                                (json_int_t)db_row_int(row, 1), "error", json_bytes(both.items[1]));
    return json_array_append_new(list, failure) < 0 ? error_memory(err) : 0;
}

json_t *queue_failures(struct queue *queue, int64_t id, int64_t skipped, struct error *err)
{
    json_auto_t *list = json_array();
    HOLD(&queue->lock);
    return db_run(queue->db, "failures",
                  DB_ARGS(db_int(id), db_int(skipped), db_int(FAILURES_PAGE)), take_failure, list,
                  err) < 0
               ? NULL
               : TAKE(list);
}
