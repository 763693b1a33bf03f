/* One pass of write-back: everything that differs from the baseline goes to the shared file system.
 */
#pragma once

#include "cache/merge.h"

/* A file that fails is counted in `merge->failed`, and the rest go on. `closes` may be NULL. */
int pass_run(struct merge *merge, struct closes *closes, struct error *err);
