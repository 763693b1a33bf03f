/* The node daemon as the copytool of its node's writable PCC: when another client wants a file that
 * is attached here, or a job's files are flushed, it restores them from the cache. */
#pragma once

#include "cache/cache.h"

struct pcc_keeper;

/* Whether the site has opted in, or the cache has files from when it had. */
bool pcc_keeper_is_needed(const struct cache *cache);

/* `cache` must outlive it. */
struct pcc_keeper *pcc_keeper_start(const struct cache *cache, struct error *err);
void pcc_keeper_stop(struct pcc_keeper *keeper);
DEFINE_AUTO(pcc_keeper, pcc_keeper_stop)
