/* A list of entries in a file, so that a tree of any size takes no memory. */
#pragma once

#include "move/entry.h"

struct listing_totals {
    int64_t entries;
    int64_t files; /* regular ones */
    int64_t bytes; /* of data; a file with several names counts under each */
    int64_t denied;
    /* Equal for listings of the same versions of the same names, in any order, on any node. */
    char digest[33];
};

/* Safe to share between threads. */
struct listing;

/* Writes to the empty file `fd`, which it duplicates; -1 means a temporary file. */
struct listing *listing_create(int fd, struct error *err);
void listing_close(struct listing *listing);
DEFINE_AUTO(listing, listing_close)

int listing_add(struct listing *listing, const struct entry *entry, struct error *err);
/* Writes out what is buffered. Returns the descriptor, still the listing's, to read it from. */
int listing_flush(struct listing *listing, struct error *err);
struct listing_totals listing_totals(struct listing *listing);

/* Visits the entries in the order they were added. Leaves the descriptor's position alone.
 * Fails with ENODATA if the file ends within an entry. */
typedef int listing_visitor(void *context, const struct entry *entry, struct error *err);
int listing_read(int fd, listing_visitor *visit, void *context, struct error *err);
/* The same for a listing that is being written. */
int listing_replay(struct listing *listing, listing_visitor *visit, void *context,
                   struct error *err);
/* The same on `threads` threads, in no order. Stops soon after the first error. */
int listing_read_parallel(int fd, int threads, listing_visitor *visit, void *context,
                          struct error *err);

struct listing_fan {
    int threads;
    listing_visitor *visit;
    void *context;
    /* Optional. Sees each entry first, in order, a few hundred entries ahead of the visits. */
    listing_visitor *preview;
    void *preview_context;
};

int listing_fan_out(int fd, const struct listing_fan *plan, struct error *err);
