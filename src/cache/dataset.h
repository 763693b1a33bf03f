/* Gets a job a local tree that matches its listing, copying as little as possible. */
#pragma once

#include "base/token.h"
#include "cache/job.h"
#include "net/line.h"

/* Stands in for the source on a node that has no shared mount. */
struct dataset_gateway {
    struct line *line;
    const json_t *request;   /* for its pulls */
    const char *credentials; /* with which it has checked the user's rights */
};

struct dataset_order {
    const struct job *job; /* that the tree is pinned for */
    struct job_path *path; /* listed; its figures are added to, also on failure */
    enum tree_kind kind;
    int listing; /* -1 for a survey that dataset_assume_unchanged() has left without one */
    struct actor *actor;
    struct mover *mover;
    const struct dataset_gateway *gateway; /* or NULL */
};

/* Places the path locally. Fails with ESTALE if a new listing is needed. */
struct tree *dataset_stage(const struct cache *cache, const struct dataset_order *order,
                           struct error *err);

/* Two steps of that. The first waits for the dataset's lock, and returns it. The second gives the
 * path its pinned tree. */
int dataset_take_turn(const struct cache *cache, const struct dataset_order *order,
                      const char *dataset, struct error *err);
int dataset_place(const struct cache *cache, const struct dataset_order *order,
                  const struct tree *tree, struct error *err);

/* Completes a resolved survey from the newest sealed tree that this user has passed the source's
 * check for, if its root directory has not changed. Writes that tree's listing to `listing` unless
 * that is -1. Returns 1, or 0 if there is no such tree. */
int dataset_assume_unchanged(const struct cache *cache, struct actor *actor, struct survey *survey,
                             int listing, struct error *err);

/* Names the dataset of a resolved survey. */
struct token dataset_name(const struct survey *survey);
/* Spelled out, since a hash that could be made to collide would be a way in. */
char *dataset_credentials(const struct user *user, struct error *err);
