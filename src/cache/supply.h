/* Gives cached files to another node: the other end of pull.h.
 *
 * No pin is taken. A tree that is evicted meanwhile just has no more files to give. */
#pragma once

#include "cache/cache.h"
#include "net/line.h"

/* Whether a whole sealed tree of the dataset has this listing. */
bool supply_is_ready(const struct cache *cache, const char *dataset, const char *digest);

/* Answers a pull from the sealed tree that suits `request` best. */
int supply_dataset(const struct cache *cache, const json_t *request, struct line *line,
                   struct error *err);
/* Answers a pull from this tree, which it frees. */
int supply_tree(struct tree *tree, bool is_granted, struct line *line, struct error *err);
