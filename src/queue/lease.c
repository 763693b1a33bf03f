/* A lease's life, from when it is made until it is settled or lost. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "queue/state.h"

/* How many renewals may be missed. */
enum { RENEWALS = 5 };

struct lease *lease_find(const struct queue *queue, const char *id)
{
    for (size_t i = 0; i < queue->lease_count; i++)
        if (strcmp(queue->leases[i]->requests->lease.text, id) == 0)
            return queue->leases[i];
    return NULL;
}

static void renew(const struct queue *queue, struct lease *lease)
{
    lease->expires_at = clock_steady_ms() + queue->config->queue.lease;
}

static void lease_free(struct lease *lease)
{
    cleanup_requests(&lease->requests);
    free(lease->mover);
    free(lease);
}

DEFINE_AUTO(lease, lease_free)

struct lease *lease_begin(struct queue *queue, const char *mover, struct error *err)
{
    AUTO(lease) lease = calloc(1, sizeof(*lease));
    if (!lease) {
        error_memory(err);
        return NULL;
    }
    struct lease **slot =
        text_replace(&lease->mover, mover, err) < 0 || !(lease->requests = requests_create(err))
            ? NULL
            : APPEND(queue->leases, queue->lease_count, err);
    if (!slot)
        return NULL;
    lease->requests->lease = token_random();
    lease->is_seized = !mover;
    renew(queue, lease);
    return *slot = TAKE(lease);
}

static void count_leased(struct queue *queue, const struct file_request *request, int sign)
{
    struct docket *docket = docket_find(queue, request->ticket);
    for (size_t i = 0; docket && i < docket->lane_count; i++)
        if (docket->lanes[i].id == request->lane)
            docket->lanes[i].leased += sign;
}

bool lease_has_file(const struct queue *queue, const struct file_request *request)
{
    return map_find(&queue->leased_files, *request->file ? request->file : request->path);
}

/* Each verb has one clerk, so the lease of such a name is the one that is being filled. */
bool lease_has_other_name(const struct queue *queue, const struct file_request *request)
{
    const struct file_request *held = map_find(&queue->leased_files, request->file);
    return held && request->lane == CLERK_LANE && held->lane == CLERK_LANE &&
           held->ticket == request->ticket && strcmp(held->path, request->path) != 0 &&
           !map_find(&queue->leased_files, request->path);
}

int lease_hold(struct queue *queue, struct lease *lease, const struct file_request *request,
               struct error *err)
{
    struct file_request *held = requests_add(lease->requests, request, err);
    if (!held)
        return -1;
    held->held_as = *held->file && !lease_has_file(queue, held) ? held->file : held->path;
    lease->bytes += held->size;
    count_leased(queue, held, 1);
    return map_add(&queue->leased_files, held, err);
}

bool lease_is_cancelled(const struct queue *queue, const struct lease *lease)
{
    for (size_t i = 0; i < lease->requests->count; i++) {
        const struct file_request *request = lease->requests->items[i];
        const struct docket *docket = docket_find(queue, request->ticket);
        if (!docket || docket_skips(docket, request->path))
            return true;
    }
    return false;
}

void lease_void(struct queue *queue, struct lease *lease)
{
    for (size_t i = 0; !lease->is_void && i < lease->requests->count; i++)
        count_leased(queue, lease->requests->items[i], -1);
    lease->is_void = true;
}

void lease_forget(struct queue *queue, struct lease *lease)
{
    lease_void(queue, lease);
    for (size_t i = 0; i < lease->requests->count; i++)
        map_remove(&queue->leased_files, lease->requests->items[i]);
    queue->epoch += lease->requests->count > 0;
    size_t i = 0;
    while (queue->leases[i] != lease)
        i++;
    queue->leases[i] = queue->leases[--queue->lease_count];
    lease_free(lease);
}

void leases_recount(struct queue *queue)
{
    for (size_t i = 0; i < queue->lease_count; i++) {
        const struct lease *lease = queue->leases[i];
        for (size_t j = 0; !lease->is_void && j < lease->requests->count; j++)
            count_leased(queue, lease->requests->items[j], 1);
    }
}

/* Each request is its ticket's id in decimal, unless that is the same as before, and its path, with
 * a zero byte after each. */
int lease_save(struct queue *queue, void *context, struct error *err)
{
    const struct lease *lease = context;
    const struct requests *requests = lease->requests;
    AUTO_BUFFER all = {0};
    for (size_t i = 0; i < requests->count; i++) {
        if (i == 0 || requests->items[i]->ticket != requests->items[i - 1]->ticket)
            buffer_printf(&all, "%lld", (long long)requests->items[i]->ticket);
        buffer_add(&all, "", 1);
        buffer_add(&all, requests->items[i]->path, strlen(requests->items[i]->path) + 1);
    }
    if (buffer_check(&all, err) < 0)
        return -1;
    return db_run(queue->db, "add_lease",
                  DB_ARGS(db_text(requests->lease.text), db_text(lease->mover),
                          db_bytes(all.data, all.length)),
                  NULL, NULL, err);
}

int lease_unsave(struct queue *queue, void *context, struct error *err)
{
    const struct lease *lease = context;
    return db_run(queue->db, "drop_lease", DB_ARGS(db_text(lease->requests->lease.text)), NULL,
                  NULL, err);
}

static int read_saved(struct queue *queue, const char *id, struct requests *saved,
                      struct error *err)
{
    AUTO_BUFFER all = {0};
    struct file_request like = {0};
    if (db_run(queue->db, "lease", DB_ARGS(db_text(id)), db_take_bytes, &all, err) < 0)
        return -1;
    for (const char *at = all.data; at && at < all.data + all.length;
         at = strchr(like.path, '\0') + 1) {
        like.ticket = *at ? strtoll(at, NULL, 10) : like.ticket;
        like.path = strchr(at, '\0') + 1;
        if (like.path >= all.data + all.length)
            return error_set(err, EBADMSG, "lease %s is damaged", id);
        if (!requests_add(saved, &like, err))
            return -1;
    }
    return 0;
}

/* A report goes by position, so a lease that lacks any of its requests is void. */
static int load(struct queue *queue, const char *id, const char *mover, struct error *err)
{
    AUTO(requests) saved = requests_create(err);
    AUTO(requests) found = saved ? requests_create(err) : NULL;
    struct lease *lease = found ? lease_begin(queue, mover, err) : NULL;
    if (!lease || read_saved(queue, id, saved, err) < 0 || table_find(queue, saved, found, err) < 0)
        return -1;
    struct requests *requests = lease->requests;
    snprintf(requests->lease.text, sizeof(requests->lease), "%s", id);
    bool is_in_order = found->count == saved->count;
    for (size_t i = 0; i < found->count; i++) {
        const struct file_request *request = found->items[i];
        const struct docket *docket = docket_find(queue, request->ticket);
        is_in_order = is_in_order && strcmp(request->path, saved->items[i]->path) == 0;
        if (!docket || lease_has_file(queue, request))
            continue;
        requests->verb = docket->ticket.verb;
        requests->archive_id = request->lane;
        if (lease_hold(queue, lease, request, err) < 0)
            return -1;
    }
    if (!is_in_order || requests->count == 0 || requests->count != saved->count ||
        lease_is_cancelled(queue, lease))
        lease_void(queue, lease);
    return 0;
}

static int take_lease(void *names, struct db_row *row, struct error *err)
{
    size_t length;
    const char *mover = db_row_bytes(row, 1, &length);
    return db_take_strings(names, row, err) < 0
               ? -1
               : strings_addf(names, err, "%.*s", (int)length, mover);
}

int leases_load(struct queue *queue, struct error *err)
{
    AUTO_STRINGS names = {0};
    if (db_run(queue->db, "leases", NULL, take_lease, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i += 2)
        if (load(queue, names.items[i], names.items[i + 1], err) < 0)
            return -1;
    return 0;
}

static int lose(struct queue *queue, void *context, struct error *err)
{
    struct lease *lease = context;
    return table_count_try(queue, lease->requests, err) < 0 ? -1 : lease_unsave(queue, lease, err);
}

int leases_expire(struct queue *queue, struct error *err)
{
    for (size_t i = queue->lease_count; i-- > 0;) {
        struct lease *lease = queue->leases[i];
        if (lease->is_seized || lease->expires_at > clock_steady_ms())
            continue;
        if (state_transact(queue, lose, lease, err) < 0)
            return -1;
        if (!lease->is_void)
            report(&queue->log, "mover %s has not renewed a lease; its %zu requests wait again",
                   lease->mover, lease->requests->count);
        lease_forget(queue, lease);
    }
    return 0;
}

static bool is_held_by(const struct lease *lease, const struct mover_card *mover)
{
    return lease && lease->mover && strcmp(lease->mover, mover->name) == 0;
}

static void renew_held(struct queue *queue, const struct mover_card *mover, const json_t *held,
                       json_t *void_ids)
{
    const char *id;
    const json_t *bytes;
    json_object_foreach ((json_t *)held, id, bytes) {
        struct lease *lease = lease_find(queue, id);
        if (!is_held_by(lease, mover)) {
            json_array_append_new(void_ids, json_string(id));
            continue;
        }
        int64_t moved = MAX(MIN(json_integer_value(bytes), lease->bytes), lease->bytes_moved);
        meter_add(&queue->meters[lease->requests->verb], clock_steady_ms(), 0,
                  moved - lease->bytes_moved);
        lease->bytes_moved = moved;
        /* If it is void, the answer that said so has been lost. */
        lease->is_told = false;
        renew(queue, lease);
    }
}

json_t *queue_renew(struct queue *queue, const struct mover_card *mover, const json_t *held,
                    const struct patience *patience, struct error *err)
{
    int64_t deadline = clock_steady_ms() + MIN(queue->config->queue.lease / RENEWALS, 2000);
    json_auto_t *void_ids = json_array();
    HOLD(&queue->lock);
    /* One that neither has work nor may ask for any must not keep the spare idle. */
    if (state_refresh(queue, err) < 0 ||
        ((json_object_size(held) > 0 || roster_has_asked(queue, mover->name)) &&
         roster_hear(queue, mover, err) < 0))
        return NULL;
    renew_held(queue, mover, held, void_ids);
    do {
        for (size_t i = 0; i < queue->lease_count; i++) {
            struct lease *lease = queue->leases[i];
            if (lease->is_void && !lease->is_told && is_held_by(lease, mover)) {
                json_array_append_new(void_ids, json_string(lease->requests->lease.text));
                lease->is_told = true;
            }
        }
    } while (json_array_size(void_ids) == 0 && state_wait(queue, deadline, patience));
    return TAKE(void_ids);
}

/* A manager that another has replaced cannot write to the database, so this fences it. */
static int prove_office(struct queue *queue, void *context, struct error *err)
{
    const struct lease *lease = context;
    struct docket *docket = docket_find(queue, lease->requests->items[0]->ticket);
    if (docket)
        docket->is_dirty = true;
    return 0;
}

struct requests *queue_seize(struct queue *queue, const char *id, struct error *err)
{
    HOLD(&queue->lock);
    struct lease *lease = lease_find(queue, id);
    if (lease && lease->is_seized) {
        error_set(err, EBUSY, "lease %s is being committed", id);
        return NULL;
    }
    if (!lease || lease->is_void) {
        if (lease &&
            (state_refresh(queue, err) < 0 || state_transact(queue, lease_unsave, lease, err) < 0))
            return NULL;
        if (lease)
            lease_forget(queue, lease);
        error_set(err, ESTALE, "lease %.16s has expired or was cancelled", id);
        return NULL;
    }
    lease->is_seized = true;
    return requests_share(lease->requests);
}

int queue_confirm(struct queue *queue, const struct requests *batch, struct error *err)
{
    HOLD(&queue->lock);
    struct lease *lease = lease_find(queue, batch->lease.text);
    if (state_refresh(queue, err) < 0)
        return -1;
    return lease_is_cancelled(queue, lease) ? error_set(err, ECANCELED, "it was cancelled")
                                            : state_transact(queue, prove_office, lease, err);
}

void lease_let_go(struct queue *queue, struct lease *lease)
{
    pthread_cond_broadcast(&queue->changed);
    if (!lease->mover) {
        lease_forget(queue, lease);
        return;
    }
    lease->is_seized = false;
    renew(queue, lease);
    /* A cancellation may have passed it by. */
    if (!queue->is_stale && lease_is_cancelled(queue, lease))
        lease_void(queue, lease);
}

void queue_let_go(struct queue *queue, const struct requests *batch)
{
    HOLD(&queue->lock);
    lease_let_go(queue, lease_find(queue, batch->lease.text));
}
