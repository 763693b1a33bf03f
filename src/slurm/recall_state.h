/* What recall.c, which talks to the queue, shares with recall_slurm.c, which talks to Slurm. */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "slurm/job_ticket.h"
#include "slurm/outputs.h"
#include "slurm/recall.h"

/* Planned starts below this one are ranks, for jobs that could start at once. */
#define LAST_RANK (INT64_C(1) << 32)

struct recall {
    char *id;
    json_t *order;  /* NULL: the job names no path */
    int64_t serial; /* tells this look from the job's others */
    enum job_look look;
    bool trusts_unchanged;
    int64_t planned_start;

    int64_t ticket; /* 0: none yet */
    bool is_asking;
    int tries;
    int64_t ask_at;      /* these times are steady */
    int64_t stuck_since; /* with no ticket, though the queue had room for one */
    bool is_cancelled;
    json_t *progress; /* or NULL */
    bool is_over;
    char *problem;

    bool is_admitted; /* its stage-in has begun */
    bool is_deferred;
    bool is_planned;
    int64_t seen_at;
    int64_t shown_at;
};

struct recalls {
    const struct config *config;
    struct db *ledger;
    struct planner *planner;
    struct queue *queue;
    struct pool *askers;
    atomic_bool has_slurm;
    atomic_bool is_stopping;
    atomic_bool is_hurried; /* a job is to be freed, or a ticket cancelled */
    int64_t followed_at;
    bool was_failing;

    pthread_mutex_t lock;
    struct map jobs;
    int64_t serial;
    int asking;
    json_t *askers_of;  /* for each uid, how many of those are that user's */
    json_t *tickets_of; /* and how many open tickets the user had a moment ago */
    struct outputs *outputs;
};

/* These two need the lock. The first begins a new look if `look` is later than the job's last. */
struct recall *recall_remember(struct recalls *recalls, const char *id, const json_t *order,
                               enum job_look look, struct error *err);
void recall_forget(struct recalls *recalls, struct recall *recall);

/* Defers a job that has just been admitted, unless its recall is over. */
int recall_defer(struct recalls *recalls, const char *id, struct error *err);
/* Brings the jobs, their deferrals and the tickets into line with Slurm's queue. */
int recall_follow(struct recalls *recalls, struct error *err);
