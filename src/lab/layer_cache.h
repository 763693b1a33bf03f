/* Layers: directories that are named after all that went into them. Any number of processes, users
 * and hosts may share a cache.
 *
 * 1. KIND-KEY exists only when it is whole and durable. It is made as KIND-KEY.UID, and renamed.
 * 2. Whoever uses a layer has a shared lock on KIND-KEY.lock, and whoever makes or removes it an
 *    exclusive one. Lock files stay; their mtime is that of the last use.
 * 3. Root uses no other user's layer. Others use root's, or else make one under a key of theirs. */
#pragma once

#include "base/cleanup.h"
#include "lab/digest.h"
#include "lab/job.h"

struct layer {
    char name[64];
    char *path;       /* once it is made */
    char *draft;      /* while it is being made */
    char edition[17]; /* differs each time that it is made */
    int lock;
    struct layer *next;
};

struct layer_cache {
    char *path;
    int dir;
    struct layer *held;
};

/* `path` may be NULL for the default. */
struct layer_cache *layer_cache_open(const char *path, struct error *err);
/* Lets go of every layer. */
void layer_cache_close(struct layer_cache *cache);
DEFINE_AUTO(layer_cache, layer_cache_close)

bool layer_cache_is_writable(const struct layer_cache *cache);

/* The layer, which the cache owns. If it has a `draft`, the caller fills that and then publishes or
 * abandons it. Waits while another makes it. */
struct layer *layer_cache_claim(struct layer_cache *cache, const char *kind,
                                const struct digest *key, const struct reporter *progress,
                                struct error *err);
int layer_cache_publish(struct layer_cache *cache, struct layer *layer, const char *what,
                        struct error *err);
void layer_cache_abandon(struct layer_cache *cache, struct layer *layer);

/* Part of the key of what is fetched and may change. layer_cache_renew() changes it. */
int layer_cache_generation(const struct layer_cache *cache, struct buffer *out, struct error *err);
int layer_cache_renew(const struct layer_cache *cache, struct error *err);

/* An array of {name, what, bytes, used_ms, in_use}. */
json_t *layer_cache_list(const struct layer_cache *cache, struct error *err);
/* Removes the layers that nobody has used for so long, of the caller's own unless that is root.
 * Returns them as layer_cache_list() would. */
json_t *layer_cache_prune(const struct layer_cache *cache, int64_t idle_ms, struct error *err);
