/* Notes in a tree's index when each of its files is closed, so that write-back can keep that order.
 * Where the kernel has no watch to spare, or drops events, the order falls back to the ctime. */
#pragma once

#include "base/db.h"

struct closes;

struct closes *closes_start(struct db *index, int root, struct error *err);
void closes_stop(struct closes *closes);
DEFINE_AUTO(closes, closes_stop)

/* Returns a moment, such that all closes so far are noted as no later, and all to come as later. */
int64_t closes_catch_up(struct closes *closes);
