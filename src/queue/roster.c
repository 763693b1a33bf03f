/* The movers that the manager has lately heard from. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "queue/state.h"

enum { FIRST_BENCH_MS = 2000, LONGEST_BENCH_MS = 300000 };

const struct field mover_card_fields[] = {
    FIELD(mover_card, name, TEXT),
    FIELD(mover_card, slots, INT),
    FIELD(mover_card, is_spare, BOOL),
    FIELD(mover_card, ticket, INT),
    {0},
};

struct known_mover *roster_find(const struct queue *queue, const char *name)
{
    for (size_t i = 0; i < queue->mover_count; i++)
        if (strcmp(queue->movers[i].card.name, name) == 0)
            return &queue->movers[i];
    return NULL;
}

static struct known_mover *admit(struct queue *queue, const struct mover_card *card,
                                 struct error *err)
{
    AUTO_FREE char *name = text_format(err, "%s", card->name);
    if (queue->mover_count >= LIMIT_MOVERS) {
        error_set(err, E2BIG, "the manager has %d movers, and takes no more", LIMIT_MOVERS);
        return NULL;
    }
    struct known_mover *mover = name ? APPEND(queue->movers, queue->mover_count, err) : NULL;
    if (mover && !card->is_spare)
        report(&queue->log, "mover %s has joined", name);
    if (mover)
        mover->card.name = TAKE(name);
    return mover;
}

int roster_hear(struct queue *queue, const struct mover_card *card, struct error *err)
{
    if (!card->name || !*card->name || strlen(card->name) > LIMIT_TICKET_TEXT || card->slots < 1 ||
        card->slots > LIMIT_MOVER_SLOTS)
        return error_set(err, EINVAL, "a mover needs a name of at most %d bytes, and 1 to %d slots",
                         LIMIT_TICKET_TEXT, LIMIT_MOVER_SLOTS);
    struct known_mover *mover = roster_find(queue, card->name);
    if (!mover && !(mover = admit(queue, card, err)))
        return -1;
    mover->card = (struct mover_card){mover->card.name, card->slots, card->is_spare, card->ticket};
    mover->heard_at = clock_steady_ms();
    /* Should its own movers go again, the spare must finish it. */
    struct docket *docket = card->ticket ? docket_find(queue, card->ticket) : NULL;
    if (!docket || !docket->ticket.awaits_movers)
        return 0;
    docket->ticket.awaits_movers = false;
    docket->is_dirty = true;
    return state_transact(queue, NULL, NULL, err);
}

bool roster_has_asked(const struct queue *queue, const char *name)
{
    const struct known_mover *mover = roster_find(queue, name);
    return mover && clock_steady_ms() - mover->asked_at <= QUEUE_LONGEST_WAIT_MS;
}

bool roster_serves(const struct queue *queue, int64_t ticket)
{
    for (size_t i = 0; i < queue->mover_count; i++)
        if (queue->movers[i].card.ticket == ticket)
            return true;
    return false;
}

struct workforce roster_workforce(const struct queue *queue)
{
    struct workforce crew = {0};
    for (size_t i = 0; i < queue->mover_count; i++) {
        const struct mover_card *card = &queue->movers[i].card;
        if (card->is_spare || strings_contain(&queue->drained, card->name))
            continue;
        crew.movers++;
        crew.slots += card->slots;
        crew.has_regulars = crew.has_regulars || !card->ticket;
    }
    return crew;
}

int roster_leases_of(const struct queue *queue, const char *name)
{
    int count = 0;
    for (size_t i = 0; i < queue->lease_count; i++)
        count += queue->leases[i]->mover && strcmp(queue->leases[i]->mover, name) == 0;
    return count;
}

static bool has_failed(const struct known_mover *mover, int64_t archive_id, enum ticket_verb verb)
{
    return mover->failed_archive == archive_id && mover->failed_verb == verb;
}

bool roster_is_benched(const struct known_mover *mover, int64_t archive_id, enum ticket_verb verb)
{
    return has_failed(mover, archive_id, verb) && mover->benched_until > clock_steady_ms();
}

static bool has_stand_in(const struct queue *queue, const struct known_mover *mover)
{
    for (const struct known_mover *at = queue->movers; at < queue->movers + queue->mover_count;
         at++)
        if (!has_failed(at, mover->failed_archive, mover->failed_verb) && !at->card.is_spare &&
            (!at->card.ticket || at->card.ticket == mover->card.ticket) &&
            !strings_contain(&queue->drained, at->card.name))
            return true;
    return false;
}

/* One mover with a bad mount must not pause the others. Once all have failed, the archive pauses,
 * and any of them may try it. */
bool roster_note_result(struct queue *queue, const char *name, const struct requests *batch,
                        const struct error *trouble)
{
    struct known_mover *mover = roster_find(queue, name);
    int64_t now = clock_steady_ms();
    bool is_news = mover && !has_failed(mover, batch->archive_id, batch->verb);
    if (mover && !trouble && !is_news)
        mover->failed_archive = 0;
    if (!mover || !trouble || trouble->code == ENOSPC || trouble->code == EDQUOT)
        return false;
    mover->failed_archive = batch->archive_id;
    mover->failed_verb = batch->verb;
    mover->failed_since = is_news ? now : mover->failed_since;
    bool is_spared = has_stand_in(queue, mover);
    mover->benched_until =
        is_spared ? now + MIN(MAX(now - mover->failed_since, FIRST_BENCH_MS), LONGEST_BENCH_MS) : 0;
    if (is_spared && is_news)
        report(&queue->log, "mover %s has failed, and others take its work: %s", name,
               trouble->text);
    return is_spared;
}

static void strike(struct queue *queue, struct known_mover *mover, const char *why)
{
    if (!mover->card.is_spare)
        report(&queue->log, "mover %s %s", mover->card.name, why);
    free(mover->card.name);
    *mover = queue->movers[--queue->mover_count];
    pthread_cond_broadcast(&queue->changed);
}

void roster_tend(struct queue *queue)
{
    for (size_t i = queue->mover_count; i-- > 0;)
        if (clock_steady_ms() - queue->movers[i].heard_at > queue->config->queue.lease)
            strike(queue, &queue->movers[i], "is lost");
}

void queue_dismiss(struct queue *queue, const char *name)
{
    HOLD(&queue->lock);
    struct known_mover *mover = roster_find(queue, name);
    if (mover)
        strike(queue, mover, "has left");
    /* It may never have heard of these. */
    for (size_t i = 0; i < queue->lease_count; i++)
        if (queue->leases[i]->mover && strcmp(queue->leases[i]->mover, name) == 0)
            queue->leases[i]->expires_at = 0;
}

void roster_free(struct queue *queue)
{
    for (size_t i = 0; i < queue->mover_count; i++)
        free(queue->movers[i].card.name);
    free(queue->movers);
}

struct drain {
    const char *mover;
    bool is_drained;
};

static int note_drain(struct queue *queue, void *context, struct error *err)
{
    const struct drain *drain = context;
    strings_free(&queue->drained);
    if (db_run(queue->db, drain->is_drained ? "drain" : "resume", DB_ARGS(db_text(drain->mover)),
               NULL, NULL, err) < 0)
        return -1;
    return db_run(queue->db, "drained", NULL, db_take_strings, &queue->drained, err);
}

int queue_drain(struct queue *queue, const char *mover, bool is_drained, struct error *err)
{
    HOLD(&queue->lock);
    if (state_refresh(queue, err) < 0)
        return -1;
    bool was_drained = strings_contain(&queue->drained, mover);
    if (!was_drained && !roster_find(queue, mover))
        return error_set(err, ENOENT, "there is no mover %s; millrace queue lists them", mover);
    if (was_drained != is_drained &&
        state_transact(queue, note_drain, &(struct drain){mover, is_drained}, err) < 0)
        return -1;
    return roster_leases_of(queue, mover);
}
