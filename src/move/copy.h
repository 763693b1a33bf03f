/* Makes one directory a copy of another. */
#pragma once

#include "move/mover.h"
#include "move/shares.h"

/* What other machines need to know to copy the files. */
struct copy_deal {
    struct shares shares;
    uint64_t source_ino;
};

/* `run` has each of `count` machines call copy_shares(), and returns when all have. */
struct copy_helpers {
    int64_t count; /* 0: there are none */
    int (*run)(void *context, const struct copy_deal *deal, struct error *err);
    void *context;
};

struct copy_options {
    struct mover *mover;
    /* Compare contents rather than trust size and times, and read each new copy back. */
    bool verify;
    /* Hears of each entry that could not be copied; the rest go on. */
    struct reporter problems;
    struct copy_helpers helpers;
};

struct copy_totals {
    _Atomic int64_t copied;    /* names that were written, directories aside */
    _Atomic int64_t unchanged; /* those that were there already */
    _Atomic int64_t failed;
};

/* Returns 0, with the copy durable, even if some entries failed. Removes nothing from `to` but
 * what stands in an entry's place, and drafts that an earlier run left.
 * Fails with EDEADLK if `to` is within `from`. */
int copy_tree(const char *from, const char *to, const struct copy_options *options,
              struct copy_totals *totals, struct error *err);

/* The part of helper `rank`, from 0. Returns how many shares it has made durable. */
int copy_shares(const char *from, const char *to, const struct copy_deal *deal, int64_t rank,
                const struct copy_options *options, struct copy_totals *totals, struct error *err);
