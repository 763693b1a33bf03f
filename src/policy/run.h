/* One run of a policy: it takes candidates in order until they, a limit or its goal run out.
 *
 * 1. Nothing is done to an entry that was not just looked at, and found to be the same file and
 *    still due.
 * 2. What is under way counts towards the limits and the goal, and stops counting if it fails.
 * 3. Each action that was tried is in the audit log. If that cannot be written, the run ends. */
#pragma once

#include "policy/choose.h"

enum run_end { RUN_DONE, RUN_LIMITED, RUN_AT_LOW_MARK, RUN_TOO_MANY_FAILURES };

/* A run adds to them. */
struct run_totals {
    int64_t done;
    int64_t bytes;   /* the sum of their sizes */
    int64_t skipped; /* candidates that turned out not to be due */
    int64_t claimed; /* by jobs, and so kept */
    int64_t failed;
    enum run_end end;
};

/* In a dry run, hears of each action that would be done. */
struct run_listener {
    int (*hear)(void *context, const struct deed *deed, struct error *err);
    void *context;
};

struct run_order {
    struct choice choice;
    const struct trigger *trigger; /* may be NULL */
    struct run_limits limits;
    struct run_listener listener;
};

/* Unless it is dry, the engine must have the policy's lock. Sets *gained to how far it has brought
 * the goal's usage down. Returns 0 even if actions failed. */
int run_policy(const struct run_order *order, struct run_totals *totals, int64_t *gained,
               struct error *err);
