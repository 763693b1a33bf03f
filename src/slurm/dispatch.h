/* The manager's calls to one node's daemon. Each leaves the node's answer, or why there was none,
 * in the post. */
#pragma once

#include "net/client.h"
#include "slurm/ledger.h"

/* A host name up to its first dot. It must outlive the endpoint that is made from it. */
struct audience {
    char name[256];
};

struct audience dispatch_audience(const char *hostname);
struct endpoint dispatch_endpoint(const struct config *config, const char *address,
                                  const struct audience *audience);

/* `lead`, if not NULL, is a node that has the job's listings. */
int dispatch_order(const struct config *config, struct post *post, const json_t *order,
                   const struct post *lead, struct error *err);
/* `goal` is NULL, "listed", "staged" or "written-back": the node waits a while for that. */
int dispatch_ask(const struct config *config, struct post *post, const char *key, const char *goal,
                 struct error *err);
int dispatch_verdict(const struct config *config, struct post *post, const char *key,
                     const json_t *verdict, struct error *err);
int dispatch_release(const struct config *config, struct post *post, const char *key,
                     struct error *err);

/* Whether the post's last answer has this state. */
bool dispatch_state_is(const struct post *post, enum job_state state);
/* Whether it says that output is on its way, or held. */
bool dispatch_is_writing(const struct post *post);

/* How many nodes are called at once. */
enum { DISPATCH_THREADS = 64 };
