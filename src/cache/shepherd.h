/* The process that sees one Slurm job through on a node: it stages it, follows --sync-every, and
 * writes it back. All its state is in the job's record, so a new shepherd takes up where a dead one
 * left off, and it needs neither daemon. */
#pragma once

#include "cache/job.h"

struct shepherd {
    const struct config *config;
    const struct cache *cache;
    const char *worker; /* the path of millrace-worker */
};

/* Does what the job needs now, and returns when it needs nothing, or another shepherd has it. */
int shepherd_tend(const struct shepherd *shepherd, const char *key, struct error *err);

/* Starts a shepherd, detached from the caller, if the job needs one and has none. It logs to `log`.
 */
int shepherd_summon(const struct shepherd *shepherd, const struct job *job, int log,
                    struct error *err);

/* Keeps a shepherd on the job until it has reached `goal`, `may_wait` (if given) says no, or the
 * time is up. Returns 1 if it has. A job that is gone has reached every goal. */
enum goal { GOAL_LISTED, GOAL_STAGED, GOAL_WRITTEN_BACK, GOAL_TRIED /* to be written back */ };
struct wait {
    enum goal goal;
    int64_t timeout_ms;
    int log;
    bool (*may_wait)(const void *context);
    const void *context;
};

int shepherd_await(const struct shepherd *shepherd, const char *key, const struct wait *wait,
                   struct error *err);

/* An actor for the job's user. */
struct actor *shepherd_start_actor(const struct shepherd *shepherd, const struct job *job,
                                   struct error *err);
