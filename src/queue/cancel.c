/* A cancellation is one small write, however many requests it covers: from then on they are passed
 * over, and a sweep takes them out of the table a page at a time. */
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "queue/state.h"

enum { SWEEP_PAGE = 2000, SWEEP_AT_ONCE_MS = 300 };

/* A ticket's cancelled paths stay in memory, and are written each time that it changes. */
enum { MOST_SKIPPED_BYTES = 128 << 10 };

struct cancelling {
    const struct cancellation *which;
    int touched;
};

/* A lease is dropped whole, and the rest of it is given out again. */
static void begin_sweep(struct queue *queue, struct docket *docket)
{
    docket->needs_sweep = docket->is_dirty = true;
    cursor_free(&docket->swept);
    for (size_t i = 0; i < queue->lease_count; i++) {
        struct lease *lease = queue->leases[i];
        if (!lease->is_void && !lease->is_seized && lease_is_cancelled(queue, lease))
            lease_void(queue, lease);
    }
}

void cancel_docket(struct queue *queue, struct docket *docket, enum ticket_state state)
{
    struct ticket *ticket = &docket->ticket;
    ticket->cancelled += ticket->queued;
    ticket->queued = ticket->bytes_queued = ticket->merged = 0;
    docket_end(docket, state);
    begin_sweep(queue, docket);
}

/* Returns 1 if it touches the ticket. */
static int cancel_in(struct queue *queue, struct docket *docket, const struct strings *paths,
                     struct error *err)
{
    const char *scope = docket->ticket.scope;
    size_t before = docket->skipped.count;
    bool is_whole = !paths;
    for (size_t i = 0; !is_whole && i < paths->count; i++) {
        is_whole = path_below(paths->items[i], scope);
        if (!is_whole && path_below(scope, paths->items[i]) &&
            !docket_skips(docket, paths->items[i]) &&
            strings_add(&docket->skipped, paths->items[i], err) < 0)
            return -1;
    }
    if (is_whole)
        cancel_docket(queue, docket, TICKET_CANCELLED);
    else if (docket->skipped.count > before)
        begin_sweep(queue, docket);
    return is_whole || docket->skipped.count > before;
}

static bool is_meant(const struct cancellation *which, const struct ticket *ticket)
{
    return !ticket_is_settled(ticket) && (which->uid < 0 || which->uid == ticket->uid) &&
           (which->id == 0 || which->id == ticket->id);
}

static int cancel_all(struct queue *queue, void *context, struct error *err)
{
    struct cancelling *cancelling = context;
    for (size_t i = 0; i < queue->docket_count; i++) {
        int touches = is_meant(cancelling->which, &queue->dockets[i]->ticket)
                          ? cancel_in(queue, queue->dockets[i], cancelling->which->paths, err)
                          : 0;
        if (touches < 0)
            return -1;
        cancelling->touched += touches;
    }
    return 0;
}

static size_t bytes_of(const struct strings *paths)
{
    size_t bytes = 0;
    for (size_t i = 0; i < paths->count; i++)
        bytes += strlen(paths->items[i]);
    return bytes;
}

static int check_paths(const struct queue *queue, const struct cancellation *which,
                       struct error *err)
{
    for (size_t i = 0; which->paths && i < which->paths->count; i++)
        if (!path_is_plain(which->paths->items[i]) ||
            strlen(which->paths->items[i]) > LIMIT_PATH_BYTES)
            return error_set(err, EINVAL, "'%s' is not a plain path in the tree",
                             which->paths->items[i]);
    for (size_t i = 0; which->paths && i < queue->docket_count; i++) {
        const struct docket *docket = queue->dockets[i];
        if (is_meant(which, &docket->ticket) &&
            (docket->skipped.count + which->paths->count > LIMIT_TICKET_CANCELS ||
             bytes_of(&docket->skipped) + bytes_of(which->paths) > MOST_SKIPPED_BYTES))
            return error_set(err, E2BIG,
                             "at most %d paths of one ticket, %d KiB in all, can be cancelled; "
                             "name a directory, or the ticket",
                             LIMIT_TICKET_CANCELS, MOST_SKIPPED_BYTES >> 10);
    }
    return 0;
}

static bool is_committing_any(const struct queue *queue)
{
    for (size_t i = 0; i < queue->lease_count; i++)
        if (queue->leases[i]->is_seized && lease_is_cancelled(queue, queue->leases[i]))
            return true;
    return false;
}

int queue_cancel(struct queue *queue, const struct cancellation *which, struct error *err)
{
    struct cancelling cancelling = {which, 0};
    HOLD(&queue->lock);
    if (state_refresh(queue, err) < 0 || check_paths(queue, which, err) < 0 ||
        state_transact(queue, cancel_all, &cancelling, err) < 0)
        return -1;
    /* So that the depth of a small queue is right at once, and a commit is not left half done. */
    int64_t deadline = clock_steady_ms() + SWEEP_AT_ONCE_MS;
    while (which->paths && clock_steady_ms() < deadline &&
           cancel_sweep(queue, &(struct error){0}) > 0)
        continue;
    while (is_committing_any(queue) && state_wait(queue, deadline, NULL))
        continue;
    return cancelling.touched;
}

/* Of a request's twins, the first now stands for the file in the queue's depth. */
static int promote_twins(struct queue *queue, const struct requests *dropped, struct error *err)
{
    AUTO(requests) twins = requests_create(err);
    AUTO(requests) heirs = twins ? requests_create(err) : NULL;
    if (!heirs || table_twins(queue, dropped, twins, err) < 0)
        return -1;
    for (size_t i = 0; i < twins->count; i++) {
        const struct file_request *twin = twins->items[i];
        if ((i == 0 || twins->items[i - 1]->twin != twin->twin) && twin->is_merged &&
            !dropped->items[twin->twin]->is_merged && !lease_has_file(queue, twin) &&
            !requests_add(heirs, twin, err))
            return -1;
    }
    if (table_drop(queue, heirs, err) < 0)
        return -1;
    for (size_t i = 0; i < heirs->count; i++)
        heirs->items[i]->is_merged = false;
    return table_add(queue, heirs, err);
}

static int sweep_page(struct queue *queue, void *context, struct error *err)
{
    struct docket *docket = context;
    AUTO(requests) found = requests_create(err);
    AUTO(requests) dropped = found ? requests_create(err) : NULL;
    if (!dropped ||
        table_read(queue, docket->ticket.id, &docket->swept, false, SWEEP_PAGE, found, err) < 0)
        return -1;
    for (size_t i = 0; i < found->count; i++)
        if (docket_skips(docket, found->items[i]->path) &&
            !requests_add(dropped, found->items[i], err))
            return -1;
    if (!ticket_is_settled(&docket->ticket))
        docket->ticket.cancelled += (int64_t)dropped->count;
    docket->needs_sweep = found->count == SWEEP_PAGE;
    docket->is_dirty = true;
    if (found->count > 0 && cursor_pass(&docket->swept, found->items[found->count - 1], err) < 0)
        return -1;
    return table_drop(queue, dropped, err) < 0 ? -1 : promote_twins(queue, dropped, err);
}

/* A ticket that goes on gets nothing done until it is swept, so those come first. */
int cancel_sweep(struct queue *queue, struct error *err)
{
    struct docket *next = NULL;
    for (size_t i = 0; i < queue->docket_count; i++)
        if (queue->dockets[i]->needs_sweep && (!next || ticket_is_settled(&next->ticket)))
            next = queue->dockets[i];
    return !next ? 0 : state_transact(queue, sweep_page, next, err) < 0 ? -1 : 1;
}
