/* What the catalog says that a run may act on, in the policy's order.
 *
 * To name the first, all must be sorted. But a run that takes the least recently used, and may soon
 * end, reads the catalog in windows of atimes, each when the one before is used up. No rank is
 * earlier than its entry's atime, so what has not been read cannot come before a window's end. */
#pragma once

#include "policy/choose.h"

struct candidates {
    const struct choice *choice;
    int64_t now;
    int64_t next_atime;  /* where the next window starts */
    int64_t window_size; /* in entries of each state; 0: there is no next one */
    bool has_begun;      /* the first part has been read */
    int64_t wasted;      /* entries in the windows so far that were no candidates */
};

/* Borrows `choice`, and fills its lineup anew. */
int candidates_begin(struct candidates *candidates, const struct choice *choice, bool is_limited,
                     struct error *err);
/* Gives the deed its path and its candidate. Returns 1, or 0 if none is left. */
int candidates_take(struct candidates *candidates, struct deed *deed, struct error *err);

/* Gives the catalog the index that this policy's windows need. Returns 1 if it had to be made. */
int candidates_prepare(const struct config *config, const struct policy *policy, struct error *err);
