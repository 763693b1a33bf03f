/* Takes read-only copies out of Lustre's PCC. It spares those that a tree above or below in the
 * namespace also has, and any that has since become a file's writable copy.
 *
 * Without root it can remove only the copies that Lustre still holds to be current. */
#pragma once

#include "cache/cache.h"

struct attachments;

/* All of a tree that is in the trash. */
int detach_evicted(const struct cache *cache, const struct tree *tree, struct error *err);
/* Those that were not put through this opening of `attachments`, which forgets them. */
int detach_unlisted(const struct cache *cache, const struct tree *tree,
                    const struct attachments *attachments, struct error *err);
