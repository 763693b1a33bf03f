/* Hands out the tickets that are to be walked or closed, and takes in what a walk finds. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "queue/state.h"

/* So that no urgency and no user has all the threads. */
enum { ERRANDS_OF_URGENCY = QUEUE_ERRANDS / (URGENCIES + 1), ERRANDS_OF_USER = 2, WAIT_MS = 1000 };

/* A walk that is far ahead of the movers would only fill the disk. */
enum { MOST_WAITING = 5000000 };

/* Closing may wait long for the catalog, and must hold no walk up. */
static int kind_of(const struct ticket *ticket)
{
    return ticket->state == TICKET_CLOSING ? URGENCIES : (int)ticket->urgency;
}

static bool is_due(const struct queue *queue, const struct docket *docket)
{
    const struct ticket *ticket = &docket->ticket;
    int alike = 0, own = 0;
    if (ticket->state == TICKET_WORKING || ticket->state >= TICKET_DONE ||
        docket->retry_at > clock_steady_ms())
        return false;
    for (const struct errand *at = queue->errands; at < queue->errands + queue->errand_count;
         at++) {
        if (at->id == ticket->id)
            return false;
        alike += at->kind == kind_of(ticket);
        own += at->kind == kind_of(ticket) && at->uid == ticket->uid;
    }
    return alike < ERRANDS_OF_URGENCY && own < ERRANDS_OF_USER &&
           (ticket->state == TICKET_CLOSING || !docket_must_wait(queue, docket));
}

static struct docket *choose(const struct queue *queue)
{
    struct docket *best = NULL;
    for (size_t i = 0; i < queue->docket_count; i++) {
        struct docket *docket = queue->dockets[i];
        if (is_due(queue, docket) &&
            (!best || fair_precedes(&queue->fairness, &docket->standing, &best->standing)))
            best = docket;
    }
    return best;
}

/* What the walk before has passed over or failed on, this one meets again. */
static int begin_again(struct queue *queue, void *context, struct error *err)
{
    struct docket *docket = context;
    docket->ticket.unchanged = docket->is_second_look ? docket->ticket.unchanged : 0;
    docket->ticket.failed = 0;
    docket->ticket.rewalks++;
    docket->is_dirty = true;
    return db_run(queue->db, "drop_failures", DB_ARGS(db_int(docket->ticket.id)), NULL, NULL, err);
}

static int read_paths(struct queue *queue, struct ticket *ticket, struct error *err)
{
    AUTO_BUFFER all = {0};
    if (db_run(queue->db, "paths", DB_ARGS(db_int(ticket->id)), db_take_bytes, &all, err) < 0)
        return -1;
    for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1)
        if (strings_add(&ticket->paths, all.data + at, err) < 0)
            return -1;
    return 0;
}

int queue_take_errand(struct queue *queue, struct ticket *ticket, struct error *err)
{
    int64_t deadline = clock_steady_ms() + WAIT_MS;
    struct docket *docket = NULL;
    HOLD(&queue->lock);
    do {
        if (state_refresh(queue, err) < 0)
            return -1;
    } while (!(docket = choose(queue)) && state_wait(queue, deadline, NULL));
    if (!docket || queue->is_stopping)
        return 0;
    if (docket->ticket.state == TICKET_WALKING &&
        state_transact(queue, begin_again, docket, err) < 0)
        return -1;
    /* This is saved with the first thing that the walk finds. */
    if (docket->ticket.state == TICKET_NEW)
        docket->ticket.state = TICKET_WALKING;
    if (ticket_copy(&docket->ticket, ticket, err) < 0 || read_paths(queue, ticket, err) < 0)
        return -1;
    queue->errands[queue->errand_count++] =
        (struct errand){ticket->id, ticket->uid, kind_of(ticket)};
    return 1;
}

int docket_take_requests(struct queue *queue, struct docket *docket, struct requests *found,
                         struct error *err)
{
    AUTO(requests) twins = requests_create(err);
    int64_t now = clock_wall_ns();
    struct requests wanted = {.items = calloc(found->count + 1, sizeof(struct file_request *))};
    AUTO_FREE void *items = wanted.items;
    if (!twins || !items)
        return error_memory(err);
    for (size_t i = 0; i < found->count; i++) {
        struct file_request *request = found->items[i];
        request->ticket = docket->ticket.id;
        request->since = now;
        request->tries = 0;
        request->is_merged = false;
        if (docket_skips(docket, request->path))
            docket->ticket.cancelled++;
        else if (request->outcome != OUTCOME_FAILED)
            wanted.items[wanted.count++] = request;
        else if (table_note_failure(queue, docket, request, err) < 0)
            return -1;
    }
    if (table_twins(queue, &wanted, twins, err) < 0)
        return -1;
    for (size_t i = 0; i < twins->count; i++)
        wanted.items[twins->items[i]->twin]->is_merged = true;
    docket->ticket.unchanged += docket->is_second_look ? 0 : found->unchanged;
    docket->is_dirty = true;
    return table_add(queue, &wanted, err);
}

static struct docket *walked(struct queue *queue, int64_t id, struct error *err)
{
    struct docket *docket = docket_require(queue, id, err);
    if (docket && (queue->is_stopping || ticket_is_settled(&docket->ticket))) {
        error_set(err, ECANCELED, "it was stopped");
        return NULL;
    }
    return docket;
}

int queue_check_errand(struct queue *queue, int64_t id, struct error *err)
{
    HOLD(&queue->lock);
    return walked(queue, id, err) ? 0 : -1;
}

static bool is_far_ahead(const struct docket *docket)
{
    for (size_t i = 0; docket->ticket.verb == TICKET_ARCHIVE && i < docket->lane_count; i++)
        if (docket->lanes[i].id != CLERK_LANE && docket->lanes[i].count > MOST_WAITING)
            return true;
    return false;
}

struct addition {
    struct docket *docket;
    struct requests *found;
    const struct error *trouble;
};

static int add(struct queue *queue, void *context, struct error *err)
{
    const struct addition *addition = context;
    return docket_take_requests(queue, addition->docket, addition->found, err);
}

int queue_add(struct queue *queue, int64_t id, struct requests *found, struct error *err)
{
    struct addition addition = {.found = found};
    HOLD(&queue->lock);
    while ((addition.docket = walked(queue, id, err)) && is_far_ahead(addition.docket))
        state_wait(queue, INT64_MAX, NULL);
    return addition.docket ? state_transact(queue, add, &addition, err) : -1;
}

static int conclude(struct queue *queue, void *context, struct error *err)
{
    const struct addition *end = context;
    struct ticket *ticket = &end->docket->ticket;
    end->docket->is_dirty = true;
    if (ticket->state == TICKET_CLOSING) {
        docket_end(end->docket, TICKET_DONE);
        return end->trouble ? text_replace(&ticket->problem, end->trouble->text, err) : 0;
    }
    if (!end->trouble) {
        ticket->state = TICKET_WORKING;
        return 0;
    }
    cancel_docket(queue, end->docket, TICKET_DONE);
    return text_replace(&ticket->problem, end->trouble->text, err);
}

int queue_end_errand(struct queue *queue, const struct ticket *ticket, const struct error *trouble,
                     int64_t archive_id, struct error *err)
{
    HOLD(&queue->lock);
    size_t i = 0;
    while (queue->errands[i].id != ticket->id)
        i++;
    queue->errands[i] = queue->errands[--queue->errand_count];
    pthread_cond_broadcast(&queue->changed);
    struct docket *docket = docket_require(queue, ticket->id, err);
    if (!docket || docket->ticket.state >= TICKET_DONE)
        return docket || err->code == ENOENT ? 0 : -1;
    if (trouble && archive_id != 0) {
        docket->awaited_archive = archive_id;
        docket->retry_at = pause_begin(queue, archive_id, ticket->verb, trouble);
        return 0;
    }
    /* The manager is stopping, or its database has failed: the walk is made again. */
    if (trouble && trouble->code == ECANCELED) {
        docket->retry_at = clock_steady_ms() + WAIT_MS;
        return 0;
    }
    if (!trouble && docket->awaited_archive)
        pause_end(queue, docket->awaited_archive, ticket->verb);
    docket->awaited_archive = 0;
    return state_transact(queue, conclude, &(struct addition){docket, .trouble = trouble}, err);
}
