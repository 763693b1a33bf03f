/* Sums in memory, in the order of their keys. A zeroed struct is an empty one.
 *
 * Sums wrap around, so subtracting undoes adding even after an overflow, which a few sparse files
 * are enough to cause. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { TALLY_KEYS = 5, TALLY_SUMS = 6 };

struct tally_row {
    int64_t key[TALLY_KEYS];
    uint64_t sums[TALLY_SUMS];
};

struct tally {
    struct tally_row **rows;
    size_t count;
    size_t capacity;
    struct tally_row **recent; /* by a hash of the key, to spare most searches */
};

void tally_free(struct tally *tally);
#define AUTO_TALLY __attribute__((cleanup(tally_free))) struct tally

/* Adds `sign`, which is 1 or -1, times the sums of `row` to those under its key. */
int tally_add(struct tally *tally, const struct tally_row *row, int sign, struct error *err);
/* Removes the row with the highest key. There must be one. */
struct tally_row tally_pop(struct tally *tally);
