/* The manager's calls to one node's daemon. Each leaves the node's answer, or why there was none,
 * in the post. */
#pragma once

#include "net/client.h"
#include "slurm/ledger.h"

/* `lead`, if not NULL, is a node that has the job's listings. Taking those can be slow, so the
 * call goes on while the node answers others, and `patience`, if not NULL, holds. */
int dispatch_order(const struct config *config, struct post *post, const json_t *order,
                   const struct post *lead, const struct patience *patience, struct error *err);
/* `goal` is NULL, "listed", "staged" or "written-back": the node waits a while for that. */
int dispatch_ask(const struct config *config, struct post *post, const char *key, const char *goal,
                 struct error *err);
int dispatch_verdict(const struct config *config, struct post *post, const char *key,
                     const json_t *verdict, struct error *err);
int dispatch_release(const struct config *config, struct post *post, const char *key,
                     struct error *err);

/* These three leave the post alone, and return the node's answer. */
json_t *dispatch_agenda(const struct config *config, const struct post *post, const json_t *agenda,
                        struct error *err);
json_t *dispatch_output(const struct config *config, const struct post *post, struct error *err);
json_t *dispatch_checkup(const struct config *config, const struct post *post,
                         const json_t *request, struct error *err);

/* Whether the post's last answer has this state. */
bool dispatch_state_is(const struct post *post, enum job_state state);
/* Whether it says that output is on its way, or held. */
bool dispatch_is_writing(const struct post *post);

/* How many nodes are called at once. */
enum { DISPATCH_THREADS = 64 };
