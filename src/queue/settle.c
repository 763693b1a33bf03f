/* Ends a lease: counts what became of each request, for its ticket and for those of its twins. */
#include <sys/param.h>

#include "base/clock.h"
#include "queue/state.h"

enum { MOST_CHANGES = 3 };

struct settlement {
    struct lease *lease;
    struct requests ended;   /* borrowed from the lease */
    struct requests *onward; /* to be added anew */
    int64_t requests_done;
    int64_t bytes_done;
};

static bool is_success(enum outcome outcome)
{
    return outcome != OUTCOME_NONE && outcome != OUTCOME_FAILED && outcome != OUTCOME_AGAIN;
}

/* To an archive, a file that is still missed after the second look is one that was deleted. */
static void miss(struct docket *docket, struct file_request *request)
{
    struct error why;
    docket->misses_files = docket->has_paths;
    if (docket->ticket.verb != TICKET_RESTORE || (docket->has_paths && !docket->is_second_look))
        return;
    error_fill(&why, ENOENT, "it was moved or deleted before its turn came");
    file_request_fail(request, &why);
}

static int credit(struct queue *queue, struct file_request *request, struct error *err)
{
    struct docket *docket = docket_find(queue, request->ticket);
    if (!docket || ticket_is_settled(&docket->ticket))
        return 0;
    struct ticket *ticket = &docket->ticket;
    if (request->has_gone && request->outcome != OUTCOME_NONE)
        miss(docket, request);
    bool is_moved = request->outcome == OUTCOME_MOVED;
    ticket->moved += is_moved;
    ticket->bytes_moved += is_moved ? request->size : 0;
    ticket->updated += request->updated;
    ticket->unchanged += request->outcome == OUTCOME_UNCHANGED && !docket->is_second_look;
    *(ticket->verb == TICKET_REMOVE ? &ticket->moved : &ticket->deleted) += request->deleted;
    return request->outcome == OUTCOME_FAILED ? table_note_failure(queue, docket, request, err) : 0;
}

static int send_on(struct settlement *settlement, const struct file_request *request,
                   struct error *err)
{
    struct file_request next = *request;
    next.lane = request->next_lane;
    if (*request->next_file.text) {
        next.file = request->next_file.text;
        next.size = request->next_size;
    }
    next.hint = request->next_hint;
    next.place = request->next_place;
    next.tries += settlement->lease->mover ? TRIES_PER_RETURN : 0;
    return requests_add(settlement->onward, &next, err) ? 0 : -1;
}

static void give_up_if_due(const struct lease *lease, struct file_request *request)
{
    struct error why;
    if (request->outcome != OUTCOME_AGAIN || !lease->mover ||
        request->tries / TRIES_PER_RETURN + 1 < MOST_CHANGES)
        return;
    error_fill(&why, EAGAIN, "it kept changing while it was being moved");
    file_request_fail(request, &why);
}

/* A file that is restored is so for all. One that is archived may have changed before the others
 * asked, so a clerk looks at it for each. */
static int settle_twins(struct queue *queue, struct settlement *settlement, struct error *err)
{
    const struct requests *ended = &settlement->ended;
    AUTO(requests) twins = requests_create(err);
    if (!twins || table_twins(queue, ended, twins, err) < 0)
        return -1;
    for (size_t i = 0; i < twins->count; i++)
        twins->items[i]->outcome = OUTCOME_AGAIN;
    if (table_drop(queue, twins, err) < 0)
        return -1;
    for (size_t i = 0; i < twins->count; i++) {
        struct file_request *twin = twins->items[i];
        const struct file_request *first = ended->items[twin->twin];
        bool is_first = i == 0 || twins->items[i - 1]->twin != twin->twin;
        if (is_success(first->outcome) && ended->verb == TICKET_RESTORE) {
            twin->outcome = first->outcome;
            twin->has_gone = first->has_gone;
            if (credit(queue, twin, err) < 0)
                return -1;
            continue;
        }
        struct file_request next = *twin;
        if (is_success(first->outcome)) {
            next.lane = CLERK_LANE;
            next.hint = "";
        }
        if (first->outcome != OUTCOME_AGAIN)
            next.is_merged = !is_first;
        if (!requests_add(settlement->onward, &next, err))
            return -1;
    }
    return 0;
}

static int settle(struct queue *queue, void *context, struct error *err)
{
    struct settlement *settlement = context;
    struct requests *ended = &settlement->ended;
    if (table_drop(queue, ended, err) < 0)
        return -1;
    for (size_t i = 0; i < ended->count; i++) {
        struct file_request *request = ended->items[i];
        struct docket *docket = docket_find(queue, request->ticket);
        bool is_wanted =
            request->outcome == OUTCOME_AGAIN && docket && !ticket_is_settled(&docket->ticket);
        bool goes_on = is_wanted && !docket_skips(docket, request->path);
        if (is_wanted && !goes_on)
            docket->ticket.cancelled++;
        settlement->requests_done += is_success(request->outcome);
        settlement->bytes_done += request->outcome == OUTCOME_MOVED ? request->size : 0;
        if (credit(queue, request, err) < 0 || (goes_on && send_on(settlement, request, err) < 0))
            return -1;
    }
    if (settle_twins(queue, settlement, err) < 0 || table_add(queue, settlement->onward, err) < 0)
        return -1;
    return settlement->lease->mover ? lease_unsave(queue, settlement->lease, err) : 0;
}

static void note_trouble(struct queue *queue, const struct lease *lease,
                         const struct error *trouble, bool has_worked)
{
    const struct requests *batch = lease->requests;
    if (lease->mover && (trouble || has_worked) &&
        roster_note_result(queue, lease->mover, batch, trouble))
        return;
    if (!trouble) {
        /* A record may fit where a pack does not. */
        const struct pause *pause = pause_find(queue, batch->archive_id, batch->verb);
        if (pause && has_worked && (lease->mover || pause->is_clerks))
            pause_end(queue, batch->archive_id, batch->verb);
        return;
    }
    bool is_clerks = !lease->mover && !pause_find(queue, batch->archive_id, batch->verb);
    int64_t retry_at = pause_begin(queue, batch->archive_id, batch->verb, trouble);
    struct pause *pause = pause_find(queue, batch->archive_id, batch->verb);
    if (pause && (is_clerks || lease->mover))
        pause->is_clerks = is_clerks;
    for (size_t i = 0; !lease->mover && i < batch->count; i++) {
        struct docket *docket = docket_find(queue, batch->items[i]->ticket);
        if (docket)
            docket->retry_at = retry_at;
    }
}

int queue_settle(struct queue *queue, struct requests *batch, const struct error *trouble,
                 struct error *err)
{
    AUTO(requests) onward = requests_create(err);
    AUTO_FREE struct file_request **ended = calloc(batch->count + 1, sizeof(struct file_request *));
    HOLD(&queue->lock);
    struct settlement settlement = {lease_find(queue, batch->lease.text),
                                    {.verb = batch->verb, .items = ended},
                                    .onward = onward};
    for (size_t i = 0; ended && i < batch->count; i++) {
        give_up_if_due(settlement.lease, batch->items[i]);
        if (batch->items[i]->outcome != OUTCOME_NONE)
            ended[settlement.ended.count++] = batch->items[i];
    }
    if ((onward && ended ? state_refresh(queue, err) : error_memory(err)) < 0 ||
        state_transact(queue, settle, &settlement, err) < 0) {
        lease_let_go(queue, settlement.lease);
        return -1;
    }
    note_trouble(queue, settlement.lease, trouble, settlement.requests_done > 0);
    meter_add(&queue->meters[batch->verb], clock_steady_ms(), settlement.requests_done,
              MAX(settlement.bytes_done - settlement.lease->bytes_moved, 0));
    lease_forget(queue, settlement.lease);
    return 0;
}
