#include "base/map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void *map_find(const struct map *map, const char *name)
{
    void **found = tfind(&name, &map->root, compare);
    return found ? *found : NULL;
}

int map_add(struct map *map, void *item, struct error *err)
{
    if (!tsearch(item, &map->root, compare))
        return error_memory(err);
    map->count++;
    return 0;
}

void map_remove(struct map *map, const void *item)
{
    map->count -= tdelete(item, &map->root, compare) != NULL;
}

static void collect(const void *node, VISIT order, void *context)
{
    void ***next = context;
    if (order == postorder || order == leaf)
        *(*next)++ = *(void *const *)node;
}

void **map_items(const struct map *map, struct error *err)
{
    void **items = reallocarray(NULL, map->count + 1, sizeof(void *));
    void **next = items;
    if (items)
        twalk_r(map->root, collect, &next);
    else
        error_memory(err);
    return items;
}

void map_clear(struct map *map, void (*free_item)(void *item))
{
    tdestroy(map->root, free_item);
    *map = (struct map){0};
}
