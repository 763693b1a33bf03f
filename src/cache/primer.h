/* Saves a look-up for each file that is about to be opened on a FUSE file system.
 *
 * The kernel trusts a FUSE name for about a second, so by the time a listed file is opened it must
 * be looked up again. Reading its directory just before does that for dozens of files at once. */
#pragma once

#include "cache/source.h"
#include "move/listing.h"

/* listing_read_parallel(), with each directory read a little ahead of its files' visits. */
int primer_read(const struct source *source, int listing, int threads, listing_visitor *visit,
                void *context, struct error *err);

extern const struct actor_op primer_op;
