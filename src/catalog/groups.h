/* catalog_sums() as people want them: sizes and ages come in bands. */
#pragma once

#include "catalog/totals.h"

struct group {
    int64_t key;
    struct catalog_sum sum;
};

/* Fills the empty `groups` with a struct group for each key, or for every band, in order. */
int groups_gather(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                  enum catalog_grouping grouping, struct buffer *groups, struct error *err);
/* Of a state or a band. */
const char *groups_name(enum catalog_grouping grouping, int64_t key);
