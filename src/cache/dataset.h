/* Gets a job a local tree that matches its listing, copying as little as possible. */
#pragma once

#include "base/token.h"
#include "cache/cache.h"
#include "cache/source.h"
#include "cache/survey.h"

struct dataset_order {
    const char *job; /* the key of the job that the tree is pinned for */
    enum tree_kind kind;
    const struct survey *survey;
    int listing;
    struct actor *actor;
    struct mover *mover;

    int64_t fetched_files; /* read from the shared file system; added to, also on failure */
    int64_t fetched_bytes;
};

/* Fails with ESTALE if the source changed so that a new listing is needed. */
struct tree *dataset_stage(const struct cache *cache, struct dataset_order *order,
                           struct error *err);

/* Names the dataset of a resolved survey. */
struct token dataset_name(const struct survey *survey);
