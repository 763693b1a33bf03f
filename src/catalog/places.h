/* How far the catalog has followed each log of a feed. */
#pragma once

#include "catalog/catalog.h"
#include "fs/feed.h"

/* What the `recall` of a struct fs_feed_options does. */
int places_recall(struct catalog *catalog, struct fs_place *place, struct error *err);
/* Adds the ends of the feed's batch to the open transaction. The caller holds the lock. */
int places_store(struct catalog *catalog, const struct fs_feed *feed, struct error *err);
