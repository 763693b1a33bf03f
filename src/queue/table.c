/* The table of requests, many rows at a time. */
#include <openssl/sha.h>
#include <string.h>

#include "base/text.h"
#include "queue/state.h"

/* PostgreSQL's indexes take about 2,700 bytes for a key and a place together. */
enum { KEY_BYTES = 1024, COLUMNS = 11 };

struct long_key {
    struct long_key *next;
    unsigned char bytes[KEY_BYTES + SHA256_DIGEST_LENGTH];
};

/* The arguments of one statement for each request of a batch. */
struct rows {
    struct db_each each;
    struct db_value *args;
    struct long_key *long_keys;
};

static void rows_free(struct rows *rows)
{
    free(rows->args);
    free(rows->each.changes);
    while (rows->long_keys) {
        AUTO_FREE struct long_key *key = rows->long_keys;
        rows->long_keys = key->next;
    }
}

#define AUTO_ROWS __attribute__((cleanup(rows_free))) struct rows

static int key_of(struct rows *rows, const char *path, struct db_value *key, struct error *err)
{
    *key = db_text(path);
    if (key->length <= KEY_BYTES)
        return 0;
    struct long_key *made = malloc(sizeof(*made));
    if (!made)
        return error_memory(err);
    made->next = rows->long_keys;
    rows->long_keys = made;
    SHA256(key->bytes, key->length, mempcpy(made->bytes, path, KEY_BYTES));
    *key = db_bytes(made->bytes, sizeof(made->bytes));
    return 0;
}

/* Each set starts with the key and the ticket. */
static int rows_begin(struct rows *rows, const struct requests *requests, size_t width,
                      struct error *err)
{
    rows->args = calloc(requests->count * width + 1, sizeof(*rows->args));
    rows->each = (struct db_each){rows->args, width, requests->count,
                                  .changes = calloc(requests->count + 1, sizeof(int))};
    if (!rows->args || !rows->each.changes)
        return error_memory(err);
    for (size_t i = 0; i < requests->count; i++) {
        if (key_of(rows, requests->items[i]->path, &rows->args[i * width], err) < 0)
            return -1;
        rows->args[i * width + 1] = db_int(requests->items[i]->ticket);
    }
    return 0;
}

int table_add(struct queue *queue, const struct requests *requests, struct error *err)
{
    AUTO_ROWS rows = {0};
    if (rows_begin(&rows, requests, COLUMNS, err) < 0)
        return -1;
    for (size_t i = 0; i < requests->count; i++) {
        const struct file_request *request = requests->items[i];
        struct db_value *set = &rows.args[i * COLUMNS];
        const struct db_value rest[COLUMNS - 2] = {
            db_int(request->lane),
            db_text(request->place),
            db_text(set[0].length > KEY_BYTES ? request->path : ""),
            db_text(request->file),
            db_int(request->size),
            db_text(request->hint),
            db_int(request->since),
            db_int(request->tries),
            db_int(request->is_merged)};
        memcpy(set + 2, rest, sizeof(rest));
    }
    if (requests->count > 0 && db_run_each(queue->db, "add_request", &rows.each, err) < 0)
        return -1;
    for (size_t i = 0; i < requests->count; i++)
        if (rows.each.changes[i] && docket_count(docket_find(queue, requests->items[i]->ticket),
                                                 requests->items[i], 1, err) < 0)
            return -1;
    return 0;
}

int table_drop(struct queue *queue, struct requests *requests, struct error *err)
{
    AUTO_ROWS rows = {0};
    if (rows_begin(&rows, requests, 2, err) < 0 ||
        (requests->count > 0 && db_run_each(queue->db, "drop_request", &rows.each, err) < 0))
        return -1;
    for (size_t i = 0; i < requests->count; i++) {
        struct file_request *request = requests->items[i];
        if (!rows.each.changes[i])
            request->outcome = OUTCOME_NONE;
        else if (docket_count(docket_find(queue, request->ticket), request, -1, err) < 0)
            return -1;
    }
    return 0;
}

int table_count_try(struct queue *queue, const struct requests *requests, struct error *err)
{
    AUTO_ROWS rows = {0};
    return rows_begin(&rows, requests, 2, err) < 0
               ? -1
               : db_run_each(queue->db, "count_try", &rows.each, err);
}

int table_note_failure(struct queue *queue, struct docket *docket,
                       const struct file_request *request, struct error *err)
{
    int64_t number = docket->ticket.failed++;
    docket->is_dirty = true;
    if (number >= LIMIT_TICKET_FAILURES)
        return 0;
    return db_run(queue->db, "add_failure",
                  DB_ARGS(db_int(docket->ticket.id), db_int(number), db_text(request->path),
                          db_int(request->code), db_text(request->error ? request->error : "")),
                  NULL, NULL, err);
}

struct intake {
    struct requests *found;
    struct buffer texts;
    const struct queue *queue;
    const struct requests *like;
};

static struct file_request *take(struct intake *intake, struct db_row *row, struct error *err)
{
    struct db_value at[COLUMNS];
    db_row_values(row, at, COLUMNS);
    const struct db_value *texts[] = {&at[5], &at[at[4].length > 0 ? 4 : 0], &at[7], &at[3]};
    size_t starts[COUNT_OF(texts)];
    buffer_truncate(&intake->texts, 0);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        starts[i] = intake->texts.length;
        buffer_add(&intake->texts, texts[i]->bytes, texts[i]->length);
        buffer_add(&intake->texts, "", 1);
    }
    const char *base = intake->texts.data;
    if (buffer_check(&intake->texts, err) < 0)
        return NULL;
    struct file_request like = {.file = base + starts[0],
                                .path = base + starts[1],
                                .hint = base + starts[2],
                                .place = base + starts[3],
                                .ticket = at[1].number,
                                .lane = at[2].number,
                                .size = at[6].number,
                                .since = at[8].number,
                                .tries = at[9].number,
                                .is_merged = at[10].number};
    return requests_add(intake->found, &like, err);
}

static int take_row(void *intake, struct db_row *row, struct error *err)
{
    return take(intake, row, err) ? 0 : -1;
}

static int take_set(void *intake, size_t set, struct db_row *row, struct error *err)
{
    return take_row(intake, row, err);
}

int table_read(struct queue *queue, int64_t ticket, const struct cursor *cursor, bool stays_in_lane,
               int64_t most, struct requests *found, struct error *err)
{
    struct intake intake = {.found = found};
    int result =
        db_run(queue->db, stays_in_lane ? "next_in_lane" : "next_in_ticket",
               DB_ARGS(db_int(ticket), db_int(cursor->lane), db_text(buffer_text(&cursor->place)),
                       db_bytes(buffer_text(&cursor->key), cursor->key.length), db_int(most)),
               take_row, &intake, err);
    buffer_free(&intake.texts);
    return result;
}

int cursor_pass(struct cursor *cursor, const struct file_request *request, struct error *err)
{
    AUTO_ROWS rows = {0};
    struct db_value key;
    if (key_of(&rows, request->path, &key, err) < 0)
        return -1;
    cursor_free(cursor);
    cursor->lane = request->lane;
    buffer_add_text(&cursor->place, request->place);
    /* No key lies between one and the same with a zero byte after it. */
    buffer_add(&cursor->key, key.bytes, key.length);
    buffer_add(&cursor->key, "", 1);
    return buffer_check(&cursor->place, err) < 0 ? -1 : buffer_check(&cursor->key, err);
}

static int run_to_find(struct queue *queue, const char *name, struct rows *rows,
                       struct intake *intake, struct error *err)
{
    free(TAKE(rows->each.changes));
    rows->each.context = intake;
    int result = rows->each.count > 0 ? db_run_each(queue->db, name, &rows->each, err) : 0;
    buffer_free(&intake->texts);
    return result;
}

int table_find(struct queue *queue, const struct requests *like, struct requests *found,
               struct error *err)
{
    AUTO_ROWS rows = {0};
    if (rows_begin(&rows, like, 2, err) < 0)
        return -1;
    rows.each.visit = take_set;
    return run_to_find(queue, "request", &rows, &(struct intake){.found = found}, err);
}

static bool does_the_same(const struct docket *a, const struct docket *b)
{
    return a && b && a != b && !ticket_is_settled(&b->ticket) && a->ticket.verb == b->ticket.verb &&
           (a->ticket.verb == TICKET_RESTORE || a->ticket.archive_id == b->ticket.archive_id);
}

static int take_twin(void *context, size_t set, struct db_row *row, struct error *err)
{
    struct intake *intake = context;
    const struct file_request *first = intake->like->items[set];
    const struct docket *other = docket_find(intake->queue, db_row_int(row, 1));
    if (!*first->file || !does_the_same(docket_find(intake->queue, first->ticket), other) ||
        docket_skips(other, first->path))
        return 0;
    struct file_request *twin = take(intake, row, err);
    if (twin)
        twin->twin = set;
    return twin ? 0 : -1;
}

/* Only a ticket whose scope overlaps can have any. */
static bool may_have_twins(const struct queue *queue, const struct requests *like)
{
    for (size_t i = 0; i < like->count; i++) {
        if (i > 0 && like->items[i]->ticket == like->items[i - 1]->ticket)
            continue;
        const struct docket *own = docket_find(queue, like->items[i]->ticket);
        for (size_t j = 0; j < queue->docket_count; j++)
            if (does_the_same(own, queue->dockets[j]) && queue->dockets[j]->ticket.queued > 0 &&
                ticket_overlaps(&own->ticket, &queue->dockets[j]->ticket))
                return true;
    }
    return false;
}

int table_twins(struct queue *queue, const struct requests *like, struct requests *found,
                struct error *err)
{
    AUTO_ROWS rows = {0};
    if (!may_have_twins(queue, like))
        return 0;
    if (rows_begin(&rows, like, 3, err) < 0)
        return -1;
    for (size_t i = 0; i < like->count; i++)
        rows.args[i * 3 + 2] = db_text(like->items[i]->file);
    rows.each.visit = take_twin;
    return run_to_find(queue, "twins", &rows, &(struct intake){found, .queue = queue, .like = like},
                       err);
}
