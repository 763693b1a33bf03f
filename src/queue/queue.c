/* The queue's life, its transactions, and its upkeep. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "queue/database.h"
#include "queue/state.h"

enum {
    LOOK_MS = 250, /* at whether a caller is still there */
    ENDED_KEPT = 2000,
    ENDED_KEPT_MS = 24 * 3600 * 1000,
    FORGOTTEN_AT_ONCE = 200,
};

void *state_append(void *array, size_t *count, size_t size, struct error *err)
{
    char *grown = reallocarray(*(void **)array, *count + 1, size);
    if (!grown) {
        error_memory(err);
        return NULL;
    }
    *(void **)array = grown;
    return memset(grown + (*count)++ * size, 0, size);
}

static void forget_dockets(struct queue *queue)
{
    while (queue->docket_count > 0)
        docket_free(queue->dockets[--queue->docket_count]);
    strings_free(&queue->drained);
}

int state_refresh(struct queue *queue, struct error *err)
{
    if (!queue->is_stale)
        return 0;
    forget_dockets(queue);
    if (dockets_load(queue, err) < 0 ||
        db_run(queue->db, "drained", NULL, db_take_strings, &queue->drained, err) < 0)
        return error_wrap(err, "the queue");
    leases_recount(queue);
    queue->is_stale = false;
    return 0;
}

int state_transact(struct queue *queue, state_work *work, void *context, struct error *err)
{
    pthread_cond_broadcast(&queue->changed);
    if (db_script(queue->db, "begin", err) == 0 && (!work || work(queue, context, err) >= 0) &&
        dockets_save(queue, err) == 0 && db_script(queue->db, "commit", err) == 0)
        return 0;
    db_script(queue->db, "roll_back", &(struct error){0});
    queue->is_stale = true;
    /* Whatever the cause, it is the manager's trouble and not the caller's. */
    err->code = EIO;
    return error_wrap(err, "the queue");
}

bool state_wait(struct queue *queue, int64_t deadline, const struct patience *patience)
{
    int64_t now = clock_steady_ms();
    if (queue->is_stopping || now >= deadline)
        return false;
    int64_t until = MIN(deadline, now + LOOK_MS);
    struct timespec moment = {until / 1000, until % 1000 * NS_PER_MS};
    pthread_cond_timedwait(&queue->changed, &queue->lock, &moment);
    return !queue->is_stopping && (!patience || patience->holds(patience->context));
}

struct queue *queue_open(const struct config *config, struct reporter log, struct reporter alerts,
                         struct error *err)
{
    AUTO(queue) queue = malloc(sizeof(*queue));
    if (!queue) {
        error_memory(err);
        return NULL;
    }
    *queue =
        (struct queue){config, log, alerts, .is_stale = true, .epoch = 1, .readers = json_array()};
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &steady);
    pthread_mutex_init(&queue->lock, NULL);
    if (!(queue->db = database_open(config, err)) || state_refresh(queue, err) < 0 ||
        leases_load(queue, err) < 0)
        return NULL;
    return TAKE(queue);
}

void queue_close(struct queue *queue)
{
    while (queue->lease_count > 0)
        lease_forget(queue, queue->leases[0]);
    forget_dockets(queue);
    roster_free(queue);
    fairness_free(&queue->fairness);
    cleanup_db(&queue->db);
    json_decref(queue->readers);
    free(queue->dockets);
    free(queue->leases);
    free(queue->pauses);
    free(queue);
}

void queue_stop(struct queue *queue)
{
    HOLD(&queue->lock);
    queue->is_stopping = true;
    pthread_cond_broadcast(&queue->changed);
}

static bool has_ended(const struct docket *docket)
{
    return docket->ticket.state >= TICKET_DONE && !docket->needs_sweep;
}

/* The newest always stays, so that no id is used again. Returns the index of the next from `i` on
 * that may go, or the count. */
static size_t next_outdated(const struct queue *queue, size_t i, size_t ended)
{
    int64_t before = ended > ENDED_KEPT ? INT64_MAX : clock_wall_ms() - ENDED_KEPT_MS;
    for (; i + 1 < queue->docket_count; i++) {
        const struct ticket *ticket = &queue->dockets[i]->ticket;
        /* Whoever waits for it must get the chance to hear. */
        if (has_ended(queue->dockets[i]) && ticket->ended_at < before &&
            (ended > LIMIT_TICKETS || clock_wall_ms() - ticket->ended_at > 60000))
            return i;
    }
    return queue->docket_count;
}

static int forget_outdated(struct queue *queue, void *context, struct error *err)
{
    size_t ended = *(const size_t *)context;
    for (size_t i = 0, left = FORGOTTEN_AT_ONCE;
         left > 0 && (i = next_outdated(queue, i, ended)) < queue->docket_count; left--, ended--) {
        const struct db_value *id = DB_ARGS(db_int(queue->dockets[i]->ticket.id));
        if (db_run(queue->db, "drop_ticket", id, NULL, NULL, err) < 0 ||
            db_run(queue->db, "drop_failures", id, NULL, NULL, err) < 0)
            return -1;
        docket_free(queue->dockets[i]);
        memmove(queue->dockets + i, queue->dockets + i + 1,
                (--queue->docket_count - i) * sizeof(struct docket *));
    }
    return 0;
}

int queue_tend(struct queue *queue, struct error *err)
{
    HOLD(&queue->lock);
    if (state_refresh(queue, err) < 0 || leases_expire(queue, err) < 0)
        return -1;
    roster_tend(queue);
    pauses_tend(queue);
    size_t ended = 0;
    for (size_t i = 0; i < queue->docket_count; i++)
        ended += has_ended(queue->dockets[i]);
    if (next_outdated(queue, 0, ended) < queue->docket_count &&
        state_transact(queue, forget_outdated, &ended, err) < 0)
        return -1;
    return cancel_sweep(queue, err);
}
