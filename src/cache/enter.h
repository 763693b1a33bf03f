/* Putting a process inside a job's views, and finding out who is inside. */
#pragma once

#include "cache/job.h"

/* In a mount namespace of the caller's own, binds the views over the usual paths, which `actor`
 * opens. `problems` hears of each path that stays shared. Fails with ECANCELED if one is strict.
 * The caller must then enter its working directory again. */
int enter_views(const struct cache *cache, const struct job *job, struct actor *actor,
                const struct reporter *problems, struct error *err);

/* Whether any process that entered is still alive. */
bool enter_anyone_inside(const struct job *job);
