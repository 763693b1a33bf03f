/* What the manager can tell of jobs and nodes. It asks the nodes, so that this is true now. */
#pragma once

#include "slurm/manager.h"

/* Reports, oldest first. `id` may be NULL, and `uid` -1, for any. */
json_t *overview_jobs(struct manager *manager, const char *id, int64_t uid, int limit,
                      struct error *err);

/* Counts of jobs and of prefetches by state. It names no job, user or path. */
json_t *overview_totals(struct manager *manager, struct error *err);
/* Those for people to read. */
void overview_describe(const json_t *totals, struct buffer *out);

/* Adds the ids of the jobs that may have left output on the node, without asking it. */
int overview_output(struct manager *manager, const char *node, struct strings *ids,
                    struct error *err);
