/* Has several nodes stage one order together: the first that answers lists the paths for all, and
 * the data passes from node to node. */
#pragma once

#include "net/client.h"
#include "slurm/holdings.h"

struct muster {
    const struct config *config;
    struct holdings *holdings;
    struct db *ledger; /* hears of each post's changes; may be NULL */
    struct run_record *run;
    const struct patience *patience;
    /* On the steady clock. The order's own time limit counts from began_at. */
    int64_t began_at, deadline;
};

/* Returns when each open post has staged the order or failed to, or when there is no more point. */
void muster_stage(const struct muster *muster);
