/* A job without Slurm or a daemon: one user's own command, on their own cache. */
#pragma once

#include "cache/job.h"

struct run {
    const struct cache *cache;
    struct mover *mover;
    struct reporter warnings;
    /* Optional. Called when staging is over, in time to end a progress display. */
    void (*staged)(void *context, const struct job *job);
    void *context;
};

/* A new record for the caller, to add paths to. */
struct job *run_new_job(struct error *err);

/* Stages `job`, runs `argv` in its views, and writes back. Without `argv` it only warms the cache.
 * Sets *status as waitpid() would once the command has run, and else leaves it alone. */
int run_job(const struct run *run, struct job *job, char *const argv[], int *status,
            struct error *err);

/* Finishes what earlier runs left: those that were killed, and output that could not be written.
 * Returns how many still have output here. */
int run_recover(const struct run *run, struct error *err);

/* Runs `argv` in the views of the caller's running job `id`, and sets *status as run_job() does. If
 * the job ends meanwhile, writes back what was changed since. */
int run_enter(const struct run *run, const char *id, char *const argv[], int *status,
              struct error *err);
