/* Work that waits for an archive which is full or fails. Now and then one batch tries it. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "queue/state.h"

enum { FIRST_WAIT_MS = 500, LONGEST_WAIT_MS = 60000 };

static const char *const doings[] = {"archiving to", "restoring from", "removing from"};

struct pause *pause_find(const struct queue *queue, int64_t archive_id, enum ticket_verb verb)
{
    for (size_t i = 0; i < queue->pause_count; i++)
        if (queue->pauses[i].archive_id == archive_id && queue->pauses[i].verb == verb)
            return &queue->pauses[i];
    return NULL;
}

bool pause_holds(const struct queue *queue, int64_t archive_id, enum ticket_verb verb)
{
    const struct pause *pause = pause_find(queue, archive_id, verb);
    return pause && pause->retry_at > clock_steady_ms();
}

void pause_note_try(struct queue *queue, int64_t archive_id, enum ticket_verb verb)
{
    struct pause *pause = pause_find(queue, archive_id, verb);
    if (pause)
        pause->retry_at = clock_steady_ms() + pause->wait_ms;
}

static bool has_any(const struct queue *queue, int64_t archive_id)
{
    for (size_t i = 0; i < queue->pause_count; i++)
        if (queue->pauses[i].archive_id == archive_id)
            return true;
    return false;
}

int64_t pause_begin(struct queue *queue, int64_t archive_id, enum ticket_verb verb,
                    const struct error *cause)
{
    struct pause *pause = pause_find(queue, archive_id, verb);
    if (!pause) {
        report(has_any(queue, archive_id) ? &queue->log : &queue->alerts,
               "%s archive %lld is paused: %s", doings[verb], (long long)archive_id, cause->text);
        if (!(pause = APPEND(queue->pauses, queue->pause_count, &(struct error){0})))
            return clock_steady_ms() + LONGEST_WAIT_MS;
        *pause = (struct pause){archive_id, verb, .since = clock_wall_ms()};
    }
    /* The wait is a share of how long it has lasted, however many batches have failed. */
    pause->wait_ms = MIN(MAX((clock_wall_ms() - pause->since) / 2, FIRST_WAIT_MS), LONGEST_WAIT_MS);
    pause->cause = *cause;
    return pause->retry_at = clock_steady_ms() + pause->wait_ms;
}

void pause_end(struct queue *queue, int64_t archive_id, enum ticket_verb verb)
{
    struct pause *pause = pause_find(queue, archive_id, verb);
    if (!pause)
        return;
    report(&queue->log, "%s archive %lld goes on", doings[verb], (long long)archive_id);
    *pause = queue->pauses[--queue->pause_count];
}

char *pause_explain(const struct pause *pause, bool in_full, struct error *err)
{
    return text_format(err, "%s archive %lld is paused: %s", doings[pause->verb],
                       (long long)pause->archive_id,
                       in_full ? pause->cause.text : strerror(pause->cause.code));
}

bool pause_concerns(const struct pause *pause, const struct docket *docket)
{
    const struct ticket *ticket = &docket->ticket;
    if (ticket_is_settled(ticket) || ticket->verb != pause->verb)
        return false;
    for (size_t i = 0; i < docket->lane_count; i++)
        if (docket->lanes[i].id == pause->archive_id && docket->lanes[i].count > 0)
            return true;
    return ticket->archive_id == pause->archive_id || docket->awaited_archive == pause->archive_id;
}

/* Nothing would try it again, so the alert would stand for good. */
void pauses_tend(struct queue *queue)
{
    for (size_t i = queue->pause_count; i-- > 0;) {
        bool has_work = clock_steady_ms() < queue->pauses[i].retry_at + LONGEST_WAIT_MS;
        for (size_t j = 0; !has_work && j < queue->docket_count; j++)
            has_work = pause_concerns(&queue->pauses[i], queue->dockets[j]);
        if (!has_work)
            queue->pauses[i] = queue->pauses[--queue->pause_count];
    }
}
