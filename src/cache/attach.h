/* Stages a read-only path on Lustre by attaching its files to the client's PCC, as the job's user.
 *
 * Lustre keeps the copies, checks each reader's rights, and drops a copy whose file is written. So
 * all jobs and users of a dataset share one tree, which only accounts for the space, and each start
 * attaches again what has been dropped. */
#pragma once

#include "cache/dataset.h"

/* Places the path locally. After a failure it can still be staged as a copy. */
int attach_path(const struct cache *cache, const struct dataset_order *order, struct error *err);

extern const struct actor_op attach_op;
