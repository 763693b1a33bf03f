/* One pass of write-back: everything that differs from the baseline goes to the shared file system.
 */
#pragma once

#include "cache/merge.h"

/* A file that fails is counted in `merge->failed`, and the rest go on. `closes` may be NULL. */
int pass_run(struct merge *merge, struct closes *closes, struct error *err);

/* Returns 1 if `gone` may be deleted in this pass. A running job may delete its old checkpoint
 * after the walk has passed the place of its new one, so a deletion waits for the next pass. */
int pass_is_due(struct merge *merge, const struct entry *gone, struct error *err);
