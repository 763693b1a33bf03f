/* A node's store of staged datasets. Safe to share between threads and between processes.
 *
 * Invariants:
 *  1. Only the cache's owner can enter its directory. Users reach data through views.
 *  2. A tree that a job has pinned is never removed. Trees are pinned, made and removed only under
 *     the cache's lock.
 *  3. A job keeps its record, and so its pins, until its output is durable on the shared file
 *     system.
 *  4. A dataset's trees are built and judged only under that dataset's lock, which is taken
 *     before the cache's.
 *  5. The charges of all trees add up to no less than the space that they took when built. */
#pragma once

#include "cache/agenda.h"
#include "cache/tree.h"
#include "config/config.h"
#include "move/mover.h"

struct cache {
    const struct config *config; /* which must outlive it */
    char *path;                  /* without symlinks */
    int64_t limit;
    int root;
    int trees;
    int jobs;
    int current; /* for each running Slurm job, a symlink from its id to its directory */
    int history;
    int trash;
};

struct cache *cache_open(const struct config *config, struct error *err);
void cache_close(struct cache *cache);
DEFINE_AUTO(cache, cache_close)

/* Closing the result unlocks. */
int cache_lock(const struct cache *cache, struct error *err);
/* Fails with EAGAIN while another is staging the same dataset. */
int cache_lock_dataset(const struct cache *cache, const char *dataset, struct error *err);

/* The trees of one dataset, or with NULL all, least recently used first. */
int cache_list(const struct cache *cache, const char *dataset, struct trees *trees,
               struct error *err);

/* Creates `tree` and pins it, making room for its charge by evicting idle trees, least recently
 * used first. Fails with ENOSPC, evicting nothing, if jobs hold too much. A prefetch gives its
 * `wish`, and all others NULL. */
int cache_admit(const struct cache *cache, struct tree *tree, const char *dataset, const char *pin,
                const char *wish, struct error *err);
/* Gives a pinned tree a new charge, and saves it. Makes room, or fails, as cache_admit() does. */
int cache_recharge(const struct cache *cache, struct tree *tree, int64_t charge, const char *wish,
                   struct error *err);
/* Saves the agenda. Returns `held`: for each wish, how many sealed trees have a hold for it. */
json_t *cache_take_agenda(const struct cache *cache, const struct agenda *agenda,
                          struct error *err);
/* Evicts until the cache is within its limit, or nothing idle is left. */
int cache_trim(const struct cache *cache, struct error *err);

/* Evicts the idle trees, of one dataset or with NULL of all, that `choose` picks. Returns how many.
 */
int cache_evict(const struct cache *cache, const char *dataset,
                bool (*choose)(const void *context, const struct tree *tree), const void *context,
                struct error *err);
/* Evicts one tree, if it is idle. */
int cache_evict_tree(const struct cache *cache, const char *id, struct error *err);
