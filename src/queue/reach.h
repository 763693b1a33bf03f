/* Which files a ticket covers. Root walks its paths, so this is all that keeps one user from
 * acting on, or learning of, another's files. Safe to share between threads. */
#pragma once

#include "base/actor.h"
#include "config/config.h"
#include "move/walk.h"
#include "queue/ticket.h"

struct reach;

/* `ticket` must outlive it. */
struct reach *reach_open(const struct config *config, const struct ticket *ticket,
                         struct error *err);
void reach_close(struct reach *reach);
DEFINE_AUTO(reach, reach_close)

/* These return 1 or 0, or fail. */

/* Whether a walk may start at `path`, a path in the tree. */
int reach_starts(struct reach *reach, const char *path, struct error *err);
/* Whether a walk may look inside a directory. */
int reach_enters(struct reach *reach, const struct walk_item *item, struct error *err);
/* Whether the ticket may act on the entry, and be told of it. */
int reach_covers(struct reach *reach, const struct walk_item *item, struct error *err);

/* An actor for this user, which may be the caller. millrace-worker serves `reach_op`. */
struct actor *reach_actor(uid_t uid, gid_t gid, struct error *err);
extern const struct actor_op reach_op;
