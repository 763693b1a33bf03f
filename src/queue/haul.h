/* A mover's work on one lease. It sets the outcomes of the requests that it has tried, and fails if
 * the archive is full or cannot be used. `hsm` has the tree and a detached archive open. */
#pragma once

#include "hsm/hsm.h"
#include "queue/requests.h"

/* Leaves the records for the committer in `hsm->archive->pending`. */
int haul_archive(struct hsm *hsm, struct requests *batch, struct error *err);
int haul_restore(struct hsm *hsm, struct requests *batch, struct error *err);
