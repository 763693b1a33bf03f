/* Which nodes have which read-only paths, or are getting them, so that a node can be sent to
 * another rather than to the shared file system. Safe between threads.
 *
 * All of it is a hint: a node takes from a peer only what matches its own listing. Nodes that are
 * still getting a path form a tree, each waiting for one that began before it. */
#pragma once

#include "slurm/ledger.h"

struct holdings;

struct holdings *holdings_create(struct error *err);
void holdings_destroy(struct holdings *holdings);
DEFINE_AUTO(holdings, holdings_destroy)

/* Returns a copy of `order` for this post, with peers for its paths, and notes that the node is
 * getting them. holdings_settle() must follow. */
json_t *holdings_claim(struct holdings *holdings, const struct post *post, const json_t *order);
/* The node is no longer staging `order`. It has what the post's report says it got. */
void holdings_settle(struct holdings *holdings, const struct post *post, const json_t *order);

/* Adds the nodes that have the first read-only path of `order`, up to `most`. */
int holdings_find(struct holdings *holdings, const json_t *order, size_t most,
                  struct strings *nodes, struct error *err);
/* Forgets the paths that no job has named for long. */
void holdings_expire(struct holdings *holdings);
