/* How many bytes a node has staged and written back for Slurm, since its cache was made. The sums
 * are only for showing, so they are not synced, and a failure to count is passed over. */
#pragma once

#include "cache/job.h"

enum traffic_way { TRAFFIC_STAGED, TRAFFIC_WRITTEN_BACK, TRAFFIC_WAYS };

struct traffic {
    int64_t bytes[TRAFFIC_WAYS];
};

void traffic_count(const struct cache *cache, const struct job *job, enum traffic_way way);
struct traffic traffic_so_far(const struct cache *cache);
