/* Keeps a pending job from starting, by moving its begin time ahead, and says why at the end of its
 * comment.
 *
 * A hook that waited would take one of Slurm's 128 places, and meet its timeout. A hold would undo
 * a user's own, and outlive a manager that is gone for good. A begin time lapses unless it is
 * renewed, and the note tells any manager that the time is not the user's. */
#pragma once

#include "slurm/query.h"

#define DEFERRAL_COLUMNS "JobID", "JobArrayID", "EligibleTime", "Comment"
enum { DEFERRAL_COLUMN_COUNT = 4, DEFERRAL_LEASE_MS = 3600000 };

/* Each `row` starts with those columns. */

bool deferral_is_noted(char *const *row);
/* Whether the job could start before half a lease is over. */
bool deferral_is_due(char *const *row);

struct deferral {
    const char *note; /* NULL: none */
    int64_t lease_ms; /* 0: the job is free to start */
    bool was_deferred;
};

/* Changes only what differs, and no begin time that is later than a lease. */
int deferral_apply(const struct config *config, char *const *row, const struct deferral *deferral,
                   struct error *err);
