/* Tells the manager of a node's cache, its traffic and its GPUs: every node { report_interval },
 * and soon after a job has left its GPUs. For one thread. */
#pragma once

#include "cache/traffic.h"
#include "gpu/sampler.h"

/* Set the first group, and leave the rest zeroed. */
struct node_reporter {
    const struct cache *cache;
    struct sampler *sampler;
    const char *name;
    const atomic_bool *is_stopping;

    int64_t due_ms;
    bool is_failing;
    /* The cache, as it was last counted. */
    struct timespec trees_changed;
    struct traffic traffic;
    int64_t used;
    int64_t datasets;
};

/* A chore. */
int64_t node_reporter_work(void *reporter);
