/* The trees from which a new tree of the same dataset can take files, instead of fetching them. */
#pragma once

#include "cache/cache.h"
#include "cache/index.h"

enum { MOST_DONORS = 4 };

struct donor {
    struct tree *tree;
    struct db *index;
    int data;
    bool granted; /* the user's right to its files has been checked */
};

struct donors {
    struct donor items[MOST_DONORS];
    size_t count;
    char *pin;
};

int donor_open(struct donor *donor, struct error *err);

/* Unpins them. */
void donors_release(struct donors *donors);
#define AUTO_DONORS __attribute__((cleanup(donors_release))) struct donors

/* Pins the most recently used trees that may serve `heir`, whose kind, uid and one grant are set.
 * The caller holds the dataset's lock. */
int donors_gather(struct donors *donors, const struct cache *cache, const char *dataset,
                  const struct tree *heir, const char *job, struct error *err);

/* A donor that holds this very version of a regular file, or NULL. */
const struct donor *donors_find(const struct donors *donors, const struct entry *entry);
