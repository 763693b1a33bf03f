/* Deals the files of a copy out to several machines, through the destination itself. A share is a
 * listing there, and whoever creates its receipt has taken it. Both have the names of drafts, so
 * any later copy clears them away. */
#pragma once

#include "base/token.h"
#include "move/listing.h"

struct shares {
    struct token name;
    int64_t count;
    int64_t takers;
};

/* Cuts the listing into shares of like weight, several for each of the `takers`, and sets the rest
 * of `shares`. A file is never cut. */
int shares_deal(struct shares *shares, struct listing *files, int dir, struct error *err);

/* For taker `rank`, from 0: visits the entries of its own shares, and then of those that slower
 * takers have not reached. A visit that returns 1 hands its entry back. Returns how many shares it
 * has finished. Fails with ENOENT if `dir` is not where they were dealt. */
int shares_take(const struct shares *shares, int64_t rank, int dir, const struct listing_fan *fan,
                struct error *err);

/* Visits what was handed back. */
int shares_collect(const struct shares *shares, int dir, const struct listing_fan *fan,
                   struct error *err);
void shares_remove(const struct shares *shares, int dir);
