/* Testing entries against a struct catalog_filter. Only src/catalog includes this. */
#pragma once

#include "catalog/catalog.h"
#include "move/links.h"

bool filter_is_within(struct catalog_range range, int64_t value);
bool filter_tests_traits(const struct catalog_filter *filter);
/* `item` has a name or a path. */
bool filter_passes(const struct catalog_filter *filter, const struct catalog_item *item);
/* Whether it tests nothing but what the sums by owner are kept by. */
bool filter_suits_owners(const struct catalog_filter *filter);
bool filter_is_empty(const struct catalog_filter *filter);

/* Returns 1, or 0 if `links` has met another name of this entry. */
int filter_is_first_name(struct links *links, const struct catalog_item *item, struct error *err);
