/* The packs copytool's archives and removals. A request that the archive cannot answer as it is
 * becomes a *petition*, which waits for a ticket. Safe to share between threads.
 *
 * 1. A ticket is asked for once no request has come for a moment. Small files share one, and those
 *    that come while it runs share the next.
 * 2. Petitions that have waited long hold one slot less than `max_requests`, so that restores go
 * on. The youngest beyond that is ended, and its file left to a ticket that enrols it at its end.
 */
#pragma once

#include "config/config.h"
#include "fs/lustre/agent.h"

struct petitions;

struct petitions *petitions_create(const struct config *config, int threads, struct error *err);
/* Gives Lustre back those that wait. */
void petitions_destroy(struct petitions *petitions);
DEFINE_AUTO(petitions, petitions_destroy)

/* Ends the action, now or later. */
void petitions_serve(struct petitions *petitions, const struct lustre *lustre,
                     struct lustre_action *action);
