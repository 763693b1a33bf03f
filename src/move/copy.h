/* Makes one directory a copy of another. */
#pragma once

#include "move/mover.h"

struct copy_options {
    struct mover *mover;
    /* Compare contents rather than trust size and times, and read each new copy back. */
    bool verify;
    /* Hears of each entry that could not be copied; the rest go on. */
    struct reporter problems;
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
