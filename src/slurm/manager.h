/* The manager's side of a job's life: it passes Slurm's hooks on to the job's nodes.
 * Every call can be repeated, and is safe between threads. */
#pragma once

#include <pthread.h>

#include "net/client.h"
#include "slurm/annals.h"
#include "slurm/recall.h"

struct manager {
    const struct config *config;
    struct db *ledger;
    struct annals *annals;
    struct site site;
    struct holdings *holdings;
    struct planner *planner;
    struct recalls *recalls;
    _Atomic int64_t starts; /* since the manager's own */
    _Atomic int64_t hits;

    pthread_mutex_t lock;
    char *id_to_wake;
    int64_t wake_at;

    struct strings passed_over; /* the keys of pending runs that name no path; for catching up */
};

/* Checks the files that manager_open() would read. */
int manager_check(const struct config *config, struct error *err);

struct manager *manager_open(const struct config *config, struct error *err);
void manager_close(struct manager *manager);
DEFINE_AUTO(manager, manager_close)

/* The job may start. `request` is from order_request(). */
int manager_queue(struct manager *manager, const char *id, const json_t *request,
                  struct error *err);
/* The job has its nodes. Returns when each has staged it or failed to. */
int manager_start(struct manager *manager, const char *id, const json_t *request,
                  const struct patience *patience, struct error *err);
/* The job has ended. Waits a while, and returns 1 if jobs that follow it may start. */
int manager_settle(struct manager *manager, const char *id, struct error *err);
/* Slurm has torn the job's burst buffer down. */
int manager_release(struct manager *manager, const char *id, struct error *err);

/* To be called often: wakes the scheduler if a job has just become ready. */
void manager_wake_scheduler(struct manager *manager);
/* To be called now and then: does, from one thread, what a lost hook or an unreachable node left
 * undone. */
void manager_catch_up(struct manager *manager);
