/* Output that could not be written back, and is held on the node. */
#pragma once

#include "cache/cache.h"

/* The ids of the jobs that have output here, or may yet write some. */
int held_list(const struct cache *cache, struct strings *ids, struct error *err);

/* Tells the shepherd of each such Slurm job to try again now. Returns how many there are. */
int held_retry(const struct cache *cache, struct error *err);

/* Drops the held output of the job with this id or key. Refuses a job that is neither stuck nor
 * the twin of one on another node. */
int held_discard(const struct cache *cache, const char *name, struct error *err);
