/* Chooses what goes into a lease. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "queue/state.h"

enum {
    LEASE_FILES = 8000,
    LEASE_MEMORY = 4 << 20,
    LEASE_TICKETS = 256,
    LEAST_FILES = 64,
    LEAST_BYTES = 2 << 20,
    ALL_LEASED = 300000, /* which bounds the manager's memory */
    CLERK_FILES = 4000,
    TAPE_PACKS = 16, /* that one restore recalls together */
    FIRST_PAGE = 16,
    LARGEST_PAGE = 2048,
};

const char *const wanted_names[] = {"any", "restores", "blocked", NULL};

struct grant {
    struct queue *queue;
    const struct offer *offer;
    struct workforce crew;
    const struct known_mover *known; /* NULL for a clerk */
    struct lease *lease;
    const struct docket *first; /* NULL until it has a request */
    int64_t most_files;
    int64_t most_bytes;
    bool keeps_packs_whole;
};

static const struct archive_config *archive_of(const struct grant *grant, const struct lane *lane)
{
    return lane->id == CLERK_LANE
               ? NULL
               : archive_config_find(grant->queue->config->archives, lane->id, &(struct error){0});
}

/* What needs only a record comes last, so that a file's other names find its data stored. */
static bool suits_clerk(const struct grant *grant, const struct docket *docket,
                        const struct lane *lane)
{
    const struct ticket *ticket = &docket->ticket;
    return lane->id == CLERK_LANE && docket->retry_at <= clock_steady_ms() &&
           (grant->offer->wanted == WANTS_RESTORES) == (ticket->verb == TICKET_RESTORE) &&
           (ticket->verb != TICKET_ARCHIVE ||
            (ticket->state == TICKET_WORKING && ticket->queued == lane->count));
}

static bool suits_mover(const struct grant *grant, const struct docket *docket,
                        const struct lane *lane)
{
    const struct mover_card *mover = grant->offer->mover;
    const struct ticket *ticket = &docket->ticket;
    const struct archive_config *archive = archive_of(grant, lane);
    if (lane->id == CLERK_LANE || (mover->ticket && mover->ticket != ticket->id) ||
        (mover->is_spare && (ticket->awaits_movers || roster_serves(grant->queue, ticket->id))) ||
        (grant->offer->wanted == WANTS_RESTORES && ticket->verb != TICKET_RESTORE) ||
        (grant->offer->wanted == WANTS_BLOCKED && ticket->urgency != URGENCY_BLOCKED) ||
        roster_is_benched(grant->known, lane->id, ticket->verb) ||
        pause_holds(grant->queue, lane->id, ticket->verb))
        return false;
    /* Tape wants full packs, and to be read in one pass. */
    return !archive || !archive->offline || ticket->state == TICKET_WORKING ||
           (ticket->verb == TICKET_ARCHIVE &&
            (lane->bytes >= 2 * archive->pack_size || lane->count >= 2 * LEASE_FILES));
}

static bool is_ready(const struct grant *grant, const struct docket *docket,
                     const struct lane *lane)
{
    return lane->count > lane->leased && lane->barren_in != grant->queue->epoch &&
           !docket->needs_sweep && !ticket_is_settled(&docket->ticket) &&
           (grant->offer->mover ? suits_mover : suits_clerk)(grant, docket, lane) &&
           (docket->has_paths || !docket_must_wait(grant->queue, docket));
}

static bool may_join(const struct grant *grant, const struct docket *docket,
                     const struct lane *lane)
{
    const struct requests *requests = grant->lease->requests;
    int64_t archive_id = lane->id == CLERK_LANE ? docket->ticket.archive_id : lane->id;
    return docket->ticket.verb == requests->verb && archive_id == requests->archive_id;
}

/* Returns the lane whose turn it is, or NULL. */
static struct lane *choose(const struct grant *grant, struct docket **chosen, bool *archives_wait)
{
    const struct queue *queue = grant->queue;
    struct lane *best = NULL;
    for (size_t i = 0; i < queue->docket_count; i++) {
        struct docket *docket = queue->dockets[i];
        for (struct lane *lane = docket->lanes; lane < docket->lanes + docket->lane_count; lane++) {
            if (!is_ready(grant, docket, lane) ||
                (grant->first && (docket->ticket.urgency != grant->first->ticket.urgency ||
                                  !may_join(grant, docket, lane))))
                continue;
            *archives_wait = *archives_wait || docket->ticket.urgency == URGENCY_ARCHIVE;
            if (!best || fair_precedes(&queue->fairness, &docket->standing, &(*chosen)->standing)) {
                best = lane;
                *chosen = docket;
            }
        }
    }
    return best;
}

/* Towards a lane's end the leases shrink, so that all movers finish together. */
static void size_up(struct grant *grant, const struct docket *docket, const struct lane *lane)
{
    const struct archive_config *archive = archive_of(grant, lane);
    struct requests *requests = grant->lease->requests;
    int64_t slots = MAX(grant->crew.slots, 1);
    requests->verb = docket->ticket.verb;
    requests->archive_id = lane->id == CLERK_LANE ? docket->ticket.archive_id : lane->id;
    grant->most_files =
        archive ? MAX(MIN(ALL_LEASED / slots, LEASE_FILES), LEAST_FILES) : CLERK_FILES;
    grant->most_bytes = archive ? archive->pack_size : INT64_MAX;
    grant->keeps_packs_whole = archive && archive->offline && requests->verb == TICKET_RESTORE;
    if (grant->keeps_packs_whole)
        grant->most_bytes *= TAPE_PACKS;
    else if (archive && !archive->offline && grant->crew.movers > 1)
        grant->most_bytes = MIN(MAX(lane->bytes / slots, LEAST_BYTES), archive->pack_size);
}

static bool is_in_pack(const char *place, const char *other)
{
    size_t length = strlen(other);
    return length >= PLACE_OFFSET_DIGITS && strlen(place) == length &&
           strncmp(place, other, length - PLACE_OFFSET_DIGITS) == 0;
}

/* `next` may be NULL. */
static bool is_full(const struct grant *grant, const struct file_request *next)
{
    const struct requests *requests = grant->lease->requests;
    if (requests->count == 0)
        return false;
    if ((int64_t)requests->count >= grant->most_files || requests->bytes >= LEASE_MEMORY)
        return true;
    if (next && grant->keeps_packs_whole &&
        is_in_pack(next->place, requests->items[requests->count - 1]->place))
        return false;
    return grant->lease->bytes >= grant->most_bytes;
}

/* Reads on from `cursor`: within the pack of the place `pack`, unless that is NULL. Returns 1 if it
 * came to the lane's end. */
static int take_on(struct grant *grant, struct docket *docket, struct cursor *cursor,
                   const char *pack, struct error *err)
{
    for (int64_t page = FIRST_PAGE;; page = MIN(4 * page, LARGEST_PAGE)) {
        AUTO(requests) found = requests_create(err);
        size_t passed = 0;
        if (!found ||
            table_read(grant->queue, docket->ticket.id, cursor, true, page, found, err) < 0)
            return -1;
        for (; passed < found->count; passed++) {
            const struct file_request *request = found->items[passed];
            if (is_full(grant, request) || (pack && !is_in_pack(request->place, pack)))
                break;
            if ((!lease_has_file(grant->queue, request) ||
                 lease_has_other_name(grant->queue, request)) &&
                lease_hold(grant->queue, grant->lease, request, err) < 0)
                return -1;
        }
        if (passed > 0 && cursor_pass(cursor, found->items[passed - 1], err) < 0)
            return -1;
        if (passed < (size_t)page)
            return passed == found->count;
    }
}

static void charge(struct grant *grant, struct docket *docket, size_t count_before,
                   int64_t bytes_before)
{
    int64_t files = (int64_t)(grant->lease->requests->count - count_before);
    if (files > 0)
        fair_charge(&grant->queue->fairness, &docket->standing, files,
                    grant->offer->mover ? grant->lease->bytes - bytes_before : 0);
    if (files > 0 && !grant->first)
        grant->first = docket;
}

/* It goes round, like a lift, for what has come in behind the cursor. */
static int take_from(struct grant *grant, struct docket *docket, struct lane *lane,
                     struct error *err)
{
    size_t count = grant->lease->requests->count;
    int64_t bytes = grant->lease->bytes;
    lane->cursor.lane = lane->id;
    int has_ended = take_on(grant, docket, &lane->cursor, NULL, err);
    if (has_ended > 0 && lane->count > lane->leased) {
        cursor_free(&lane->cursor);
        lane->cursor.lane = lane->id;
        has_ended = take_on(grant, docket, &lane->cursor, NULL, err);
    }
    if (has_ended > 0)
        lane->barren_in = grant->queue->epoch;
    charge(grant, docket, count, bytes);
    return has_ended < 0 ? -1 : 0;
}

static int take_from_pack(struct grant *grant, struct docket *docket, const struct lane *lane,
                          const char *pack, struct error *err)
{
    struct cursor cursor = {.lane = lane->id};
    size_t count = grant->lease->requests->count;
    int64_t bytes = grant->lease->bytes;
    buffer_add(&cursor.place, pack, strlen(pack) - PLACE_OFFSET_DIGITS);
    int result =
        buffer_check(&cursor.place, err) < 0 ? -1 : take_on(grant, docket, &cursor, pack, err);
    cursor_free(&cursor);
    charge(grant, docket, count, bytes);
    return result < 0 ? -1 : 0;
}

/* While a pack is off its tape, whoever else wants something of it gets that too. */
static int share_packs(struct grant *grant, struct error *err)
{
    const struct queue *queue = grant->queue;
    const struct requests *requests = grant->lease->requests;
    size_t count = requests->count;
    grant->most_bytes = INT64_MAX;
    for (size_t i = 0, asked = 0; i < queue->docket_count && asked < LEASE_TICKETS; i++) {
        struct docket *docket = queue->dockets[i];
        for (struct lane *lane = docket->lanes; lane < docket->lanes + docket->lane_count; lane++) {
            if (!is_ready(grant, docket, lane) || !may_join(grant, docket, lane))
                continue;
            asked++;
            for (size_t j = 0; j < count; j++) {
                const char *pack = requests->items[j]->place;
                if (is_in_pack(pack, pack) &&
                    (j == 0 || !is_in_pack(pack, requests->items[j - 1]->place)) &&
                    take_from_pack(grant, docket, lane, pack, err) < 0)
                    return -1;
            }
        }
    }
    return 0;
}

/* A lease ends when its last file does, and is cancelled whole, so users share one only where that
 * saves a tape's time. */
static bool is_strangers(const struct grant *grant, const struct docket *docket,
                         const struct lane *lane)
{
    const struct archive_config *archive = archive_of(grant, lane);
    return grant->first && grant->first->ticket.uid != docket->ticket.uid &&
           !(archive && archive->offline);
}

static int fill(struct grant *grant, struct error *err)
{
    struct queue *queue = grant->queue;
    bool archives_wait = false;
    for (int joined = 0; joined < LEASE_TICKETS && !is_full(grant, NULL);
         joined += !!grant->first) {
        struct docket *docket = NULL;
        struct lane *lane = choose(grant, &docket, &archives_wait);
        if (!lane || is_strangers(grant, docket, lane))
            break;
        if (!grant->first)
            size_up(grant, docket, lane);
        if (take_from(grant, docket, lane, err) < 0)
            return -1;
    }
    if (!grant->first || !grant->offer->mover)
        return 0;
    enum urgency urgency = grant->first->ticket.urgency;
    if (archives_wait)
        fair_note_turn(&queue->fairness, urgency);
    pause_note_try(queue, grant->lease->requests->archive_id, grant->lease->requests->verb);
    if (grant->keeps_packs_whole && urgency != URGENCY_BLOCKED && share_packs(grant, err) < 0)
        return -1;
    return state_transact(queue, lease_save, grant->lease, err);
}

static int try_once(struct queue *queue, const struct offer *offer, struct requests **batch,
                    struct error *err)
{
    struct grant grant = {queue, offer, roster_workforce(queue),
                          .known = offer->mover ? roster_find(queue, offer->mover->name) : NULL};
    if (offer->mover && (!grant.known || strings_contain(&queue->drained, offer->mover->name) ||
                         (offer->mover->is_spare && grant.crew.has_regulars)))
        return 0;
    if (!(grant.lease = lease_begin(queue, offer->mover ? offer->mover->name : NULL, err)))
        return -1;
    int result = fill(&grant, err);
    if (result < 0 || !grant.first) {
        lease_forget(queue, grant.lease);
        return result;
    }
    meter_start(&queue->meters[grant.lease->requests->verb], clock_steady_ms());
    *batch = requests_share(grant.lease->requests);
    return 1;
}

static bool is_dismissed(const struct queue *queue, const struct mover_card *mover)
{
    const struct docket *docket = mover && mover->ticket ? docket_find(queue, mover->ticket) : NULL;
    return mover && mover->ticket && (!docket || ticket_is_settled(&docket->ticket));
}

static int count_archive_leases(const struct queue *queue, const struct mover_card *mover)
{
    int count = 0;
    for (size_t i = 0; mover && i < queue->lease_count; i++) {
        const struct lease *lease = queue->leases[i];
        count += lease->mover && strcmp(lease->mover, mover->name) == 0 &&
                 lease->requests->verb == TICKET_ARCHIVE;
    }
    return count;
}

int queue_lease(struct queue *queue, const struct offer *offer, struct requests **batch,
                struct error *err)
{
    int64_t deadline = clock_steady_ms() + offer->wait_ms;
    int granted = 0;
    HOLD(&queue->lock);
    if (state_refresh(queue, err) < 0 ||
        (offer->mover && roster_hear(queue, offer->mover, err) < 0))
        return -1;
    if (offer->mover)
        roster_find(queue, offer->mover->name)->asked_at = clock_steady_ms();
    /* A mover's reserve for restores is sent back once a slot is free, or that mover would take
     * more than its share. */
    int archiving = offer->wanted == WANTS_RESTORES ? count_archive_leases(queue, offer->mover) : 0;
    do {
        if (state_refresh(queue, err) < 0)
            return -1;
        if (is_dismissed(queue, offer->mover))
            return error_set(err, ESHUTDOWN, "ticket %lld is over",
                             (long long)offer->mover->ticket);
        if (archiving > 0 && count_archive_leases(queue, offer->mover) < archiving)
            return 0;
        granted = queue->is_stopping ? 0 : try_once(queue, offer, batch, err);
    } while (granted == 0 && state_wait(queue, deadline, offer->patience));
    return granted;
}
