/* Tickets in memory, and their records in the database. */
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "queue/state.h"

static const struct field docket_fields[] = {
    FIELD(docket, has_paths, BOOL),      FIELD(docket, skipped, STRINGS),
    FIELD(docket, needs_sweep, BOOL),    FIELD(docket, misses_files, BOOL),
    FIELD(docket, is_second_look, BOOL), {0},
};

static const struct field lane_fields[] = {
    FIELD(lane, id, INT),
    FIELD(lane, count, INT),
    FIELD(lane, bytes, INT),
    {0},
};

void cursor_free(struct cursor *cursor)
{
    buffer_free(&cursor->place);
    buffer_free(&cursor->key);
    *cursor = (struct cursor){0};
}

void docket_free(struct docket *docket)
{
    ticket_free(&docket->ticket);
    strings_free(&docket->skipped);
    for (size_t i = 0; i < docket->lane_count; i++)
        cursor_free(&docket->lanes[i].cursor);
    cursor_free(&docket->swept);
    free(docket->lanes);
    free(docket);
}

static int compare_id(const void *id, const void *slot)
{
    int64_t other = (*(struct docket *const *)slot)->ticket.id;
    return (*(const int64_t *)id > other) - (*(const int64_t *)id < other);
}

struct docket *docket_find(const struct queue *queue, int64_t id)
{
    struct docket **slot = queue->docket_count == 0
                               ? NULL
                               : bsearch(&id, queue->dockets, queue->docket_count,
                                         sizeof(struct docket *), compare_id);
    return slot ? *slot : NULL;
}

struct docket *docket_require(struct queue *queue, int64_t id, struct error *err)
{
    if (state_refresh(queue, err) < 0)
        return NULL;
    struct docket *docket = docket_find(queue, id);
    if (!docket)
        error_set(err, ENOENT, "there is no ticket %lld", (long long)id);
    return docket;
}

int docket_enter(struct queue *queue, struct docket *docket, struct error *err)
{
    struct docket **slot = fair_admit(&queue->fairness, &docket->ticket, &docket->standing, err) < 0
                               ? NULL
                               : APPEND(queue->dockets, queue->docket_count, err);
    if (slot)
        *slot = docket;
    return slot ? 0 : -1;
}

/* Makes it if need be, which moves the others. */
static struct lane *lane_of(struct docket *docket, int64_t id, struct error *err)
{
    for (size_t i = 0; i < docket->lane_count; i++)
        if (docket->lanes[i].id == id)
            return &docket->lanes[i];
    struct lane *lane = APPEND(docket->lanes, docket->lane_count, err);
    if (lane)
        lane->id = id;
    return lane;
}

static int load_one(void *context, struct db_row *row, struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO(docket) docket = calloc(1, sizeof(*docket));
    if (!docket)
        return error_memory(err);
    json_auto_t *record = db_take_bytes(&text, row, err) < 0 ? NULL : json_parse(&text, err);
    if (!record || fields_from_json(ticket_fields, record, &docket->ticket, err) < 0 ||
        fields_from_json(docket_fields, record, docket, err) < 0)
        return -1;
    const json_t *lanes = json_object_get(record, "lanes");
    for (size_t i = 0; i < json_array_size(lanes); i++) {
        struct lane *lane = APPEND(docket->lanes, docket->lane_count, err);
        if (!lane || fields_from_json(lane_fields, json_array_get(lanes, i), lane, err) < 0)
            return -1;
    }
    if (docket_enter(context, docket, err) < 0)
        return -1;
    docket = NULL;
    return 0;
}

int dockets_load(struct queue *queue, struct error *err)
{
    return db_run(queue->db, "tickets", NULL, load_one, queue, err) < 0 ? -1 : 0;
}

static int save(struct queue *queue, const struct docket *docket, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_auto_t *record = fields_to_json(ticket_fields, &docket->ticket);
    json_auto_t *lanes = json_array();
    for (size_t i = 0; i < docket->lane_count; i++)
        if (json_array_append_new(lanes, fields_to_json(lane_fields, &docket->lanes[i])) < 0)
            return error_memory(err);
    if (json_object_update_new(record, fields_to_json(docket_fields, docket)) < 0 ||
        json_object_set(record, "lanes", lanes) < 0)
        return error_memory(err);
    json_append(&text, record);
    if (buffer_check(&text, err) < 0 ||
        (docket->ticket.state >= TICKET_DONE &&
         db_run(queue->db, "drop_paths", DB_ARGS(db_int(docket->ticket.id)), NULL, NULL, err) < 0))
        return -1;
    return db_run(queue->db, "put_ticket",
                  DB_ARGS(db_int(docket->ticket.id), db_bytes(text.data, text.length)), NULL, NULL,
                  err);
}

/* Telling the catalog scans the paths, which an ordinary user cannot have done for nothing. */
static bool has_news(const struct docket *docket)
{
    const struct ticket *ticket = &docket->ticket;
    return docket->has_paths && !ticket->skips_catalog &&
           (ticket->moved + ticket->updated + ticket->deleted > 0 ||
            (ticket->verb != TICKET_RESTORE && ticket->reach == REACH_ALL));
}

/* Moves it on if it has nothing left to do. */
static void advance(struct docket *docket)
{
    if (docket->ticket.state != TICKET_WORKING || docket->ticket.queued > 0)
        return;
    if (docket->misses_files && !docket->is_second_look) {
        docket->is_second_look = true;
        docket->ticket.state = TICKET_WALKING;
    } else {
        docket_end(docket, has_news(docket) ? TICKET_CLOSING : TICKET_DONE);
    }
}

int dockets_save(struct queue *queue, struct error *err)
{
    for (size_t i = 0; i < queue->docket_count; i++) {
        struct docket *docket = queue->dockets[i];
        if (!docket->is_dirty)
            continue;
        advance(docket);
        if (save(queue, docket, err) < 0)
            return -1;
        docket->is_dirty = false;
    }
    return 0;
}

int docket_count(struct docket *docket, const struct file_request *request, int sign,
                 struct error *err)
{
    if (!docket || ticket_is_settled(&docket->ticket))
        return 0;
    struct lane *lane = lane_of(docket, request->lane, err);
    if (!lane)
        return -1;
    lane->barren_in = sign > 0 ? 0 : lane->barren_in;
    lane->count += sign;
    lane->bytes += sign * request->size;
    docket->ticket.queued += sign;
    docket->ticket.bytes_queued += sign * request->size;
    docket->ticket.merged += request->is_merged ? sign : 0;
    docket->is_dirty = true;
    return 0;
}

bool docket_skips(const struct docket *docket, const char *path)
{
    for (size_t i = 0; i < docket->skipped.count; i++)
        if (path_below(docket->skipped.items[i], path))
            return true;
    return ticket_is_settled(&docket->ticket);
}

/* Or one user's removal, waiting for a long archive, would keep everybody's archives waiting. */
static bool may_hold_up(const struct ticket *earlier, const struct ticket *later)
{
    return earlier->reach == REACH_ALL || earlier->uid == later->uid ||
           (later->reach == REACH_ALL && later->verb == TICKET_REMOVE);
}

bool docket_must_wait(const struct queue *queue, const struct docket *docket)
{
    const struct ticket *ticket = &docket->ticket;
    enum ticket_verb opposite = ticket->verb == TICKET_ARCHIVE ? TICKET_REMOVE : TICKET_ARCHIVE;
    for (size_t i = 0; ticket->verb != TICKET_RESTORE && queue->dockets[i] != docket; i++) {
        const struct ticket *other = &queue->dockets[i]->ticket;
        if (other->verb == opposite && !ticket_is_settled(other) && may_hold_up(other, ticket) &&
            other->archive_id == ticket->archive_id && ticket_overlaps(other, ticket))
            return true;
    }
    return false;
}

void docket_end(struct docket *docket, enum ticket_state state)
{
    docket->ticket.state = state;
    docket->ticket.ended_at = clock_wall_ms();
    strings_free(&docket->skipped);
    docket->is_dirty = true;
}
