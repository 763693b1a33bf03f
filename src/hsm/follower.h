/* Keeps the catalog up to date with the managed file system: from its feed (fs/feed.h) where it has
 * one, and else by scans. It holds the catalog's lock for a second or so at a time, and nothing
 * open on the file system between those turns. */
#pragma once

#include <stdatomic.h>

#include "base/json.h"
#include "config/config.h"

struct follower;

/* Borrows `config`, which names a file system, and `is_stopping`. Touches nothing yet. `log` hears
 * of each change of mode and of each new problem. `changelog_user`, which may be NULL, stands in if
 * that setting is missing. */
struct follower *follower_create(const struct config *config, const char *changelog_user,
                                 struct reporter log, const atomic_bool *is_stopping,
                                 struct error *err);
void follower_destroy(struct follower *follower);
DEFINE_AUTO(follower, follower_destroy)

/* Returns only once `is_stopping` is set. What fails is tried again. */
void follower_run(struct follower *follower);

/* These are for other threads. */

/* What api/web/openapi.yaml says of /v1/feed. Returns NULL when memory runs out. */
json_t *follower_describe(struct follower *follower);
/* Asks for all that has changed by now to be put in the catalog, and returns a ticket. */
int64_t follower_hurry(struct follower *follower);
/* Returns 1 once that is done, else 0. Fails if a try since has. */
int follower_has_served(struct follower *follower, int64_t ticket, struct error *err);
