/* A job's output: written back while it runs and when it has ended. */
#pragma once

#include "cache/job.h"

struct finish {
    const struct cache *cache;
    struct actor *actor;
    int threads;
    /* Optional. Called after a write-back, before jobs that wait for it can learn that it is over.
     */
    void (*tell_owner)(struct actor *actor, const struct job *job, bool of_error);
};

/* Follows each path that has --sync-every, on a thread of its own. */
struct syncs;

/* Returns when all are watching. */
struct syncs *syncs_start(const struct finish *finish, struct job *job, struct error *err);
/* Waits for the pass in progress. */
void syncs_stop(struct syncs *syncs);
DEFINE_AUTO(syncs, syncs_stop)
bool syncs_wanted(const struct job *job);

/* Writes back an ended job that the caller owns. It is then done, lingering, or, with an error,
 * stuck. Can be repeated. */
int finish_write_back(const struct finish *finish, struct job *job, struct error *err);

/* Writes back what a twin holds so far, and leaves any failure in its `error`. */
int finish_sync(const struct finish *finish, struct job *job, struct error *err);

/* Gives up the trees and the record of a job that is done. */
int finish_release(const struct cache *cache, struct job *job, struct error *err);

/* Drops a job's output without writing it back, and releases it. */
int finish_discard(const struct cache *cache, struct job *job, struct error *err);
