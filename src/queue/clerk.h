/* The manager's own part of a seized batch. Each sets the requests' outcomes, and fails if it can
 * do nothing more with the batch's archive. */
#pragma once

#include "queue/queue.h"

struct clerk {
    const struct config *config;
    struct queue *queue;
    struct reporter warnings;
};

/* Takes one turn as the archive's writer. `report` is the mover's, or NULL for a clerk's own batch.
 * Fails with EWOULDBLOCK if it is to be tried again, and with EINVAL if the report is malformed.
 * The outcomes that it leaves after any failure are durable. */
int clerk_write(const struct clerk *clerk, struct requests *batch, const json_t *report,
                struct error *err);

/* Looks again at files that are to be restored. Sets the batch's `archive_id` if it fails. */
int clerk_look(const struct clerk *clerk, struct requests *batch, struct error *err);
