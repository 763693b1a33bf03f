/* What the manager can tell of jobs and nodes. It asks the nodes, so that this is true now. */
#pragma once

#include "slurm/manager.h"

struct job_query {
    const char *id;     /* NULL: any */
    const char *before; /* a run's key, or NULL for the latest */
    int64_t uid;        /* -1: any */
    int64_t limit;
    bool is_quiet; /* the nodes of running jobs are not asked */
};

/* Reports, oldest first. With an `id` they have the job's use of GPUs, and that alone makes one. */
json_t *overview_jobs(struct manager *manager, const struct job_query *query, struct error *err);

/* Counts of jobs and of prefetches by state. It names no job, user or path. */
json_t *overview_totals(struct manager *manager, struct error *err);
/* Those for people to read. */
void overview_describe(const json_t *totals, struct buffer *out);

/* Adds the ids of the jobs that may have left output on the node, without asking it. */
int overview_output(struct manager *manager, const char *node, struct strings *ids,
                    struct error *err);
