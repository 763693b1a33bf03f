/* Walks a ticket's paths, and queues a request for each file that needs work. It changes nothing in
 * the tree or the archives, and waits for no writer. */
#pragma once

#include "queue/queue.h"

/* Fails with ECANCELED if it was cut short. Sets *archive_id if the failure is that archive's, and
 * may pass. */
int finder_run(const struct config *config, struct queue *queue, const struct ticket *ticket,
               struct reporter warnings, int64_t *archive_id, struct error *err);
