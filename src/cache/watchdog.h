/* Watches over a job's staging from a thread of its own. It stops it at the deadline, when the job
 * ends, or when the planner withdraws a prefetch, and it keeps a prefetch to its bandwidth. */
#pragma once

#include "base/actor.h"
#include "cache/job.h"

struct watchdog;

struct watchdog *watchdog_start(const struct cache *cache, const struct job *job,
                                struct mover *mover, struct actor *actor, struct error *err);
void watchdog_stop(struct watchdog *watchdog);
