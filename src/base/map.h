/* Finds structs by name. The first member of each is its name, a `char *`. A zeroed map is empty.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct map {
    void *root;
    size_t count;
};

void *map_find(const struct map *map, const char *name);
/* The name must be new, and stay as it is while the item is in the map. */
int map_add(struct map *map, void *item, struct error *err);
void map_remove(struct map *map, const void *item);

/* An array of all items in the order of their names, for the caller to free. */
void **map_items(const struct map *map, struct error *err);
void map_clear(struct map *map, void (*free_item)(void *item));
