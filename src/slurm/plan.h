/* Decides what to prefetch to which node, from Slurm's own plan. It does no I/O and reads no clock,
 * and one thread at a time may use it. Moments are in milliseconds since 1970.
 *
 * Invariants:
 *  1. A node has at most one transfer, and the site at most `transfers`.
 *  2. Of what may start, the job with the soonest start goes first.
 *  3. A transfer that has lost its turn, or its place in Slurm's plan, goes on for `settle` more,
 *     so a plan that flaps stops nothing.
 *  4. A job's first copy is made at once, and is finished and held until a node of its present plan
 *     has another, so that a wrong guess costs only a copy between nodes. Beyond that, a job whose
 *     plan has moved before must keep a new node for a while to be followed there.
 *  5. A node that does not answer keeps no other from its turn.
 *
 *     waiting -> copying -> ready     checked again every hour, or when the node has lost it
 *        ^          |  +--> failed    tried again, ever more slowly
 *        +----------+ withdrawn */
#pragma once

#include "base/map.h"
#include "base/token.h"
#include "slurm/ledger.h"

enum slot_state { SLOT_WAITING, SLOT_COPYING, SLOT_READY, SLOT_FAILED };

/* One wish (see cache/agenda.h) on one node. */
struct plan_slot {
    struct token wish;
    enum slot_state state;
    int failures;
    int64_t due_at;
    int64_t trees;        /* how many the node has held for it since it became ready */
    int64_t booked_at;    /* since when jobs have been planned here for it */
    int64_t planned_at;   /* when a job was last planned here for it */
    struct plan_job *job; /* the soonest such; only during plan_decide() */
};

/* Wishes ahead on one node. Beyond these, Slurm's plan is too often wrong to evict anything for. */
enum { PLAN_DEPTH = 2 };

struct plan_node {
    char *name;
    struct plan_slot slots[4 * PLAN_DEPTH]; /* the soonest first, then those no longer planned */
    size_t slot_count;
    struct plan_slot next[PLAN_DEPTH];
    size_t next_count;

    json_t *transfer; /* its order, or NULL */
    bool is_ordered;  /* the node has been sent that */
    bool is_withdrawn;
    int64_t withdrawn_at;
    int64_t unwanted_since;
    uint64_t told; /* the hash of the agenda that the node has */
    int64_t told_at;
    int silences; /* transfers in a row that it has not answered for */
    int64_t call_at;
    struct post post;
};

struct plan {
    const struct config *config;
    struct map jobs;
    struct map nodes;
    size_t transfers;
    bool favours_silent;
};

void plan_free(struct plan *plan);

/* Adds a pending job, or its next run. One with nothing to prefetch is passed over. */
int plan_add(struct plan *plan, const json_t *order, int64_t now, struct error *err);
/* The job is being staged for its start, which no prefetch should repeat or slow down. */
void plan_mark_started(struct plan *plan, const char *id, int64_t now);

struct sighting {
    const char *id;
    int64_t start;         /* 0 if Slurm has none */
    const char *node_list; /* may be empty; then the last one stands for a while */
    bool is_certain;       /* the job has those nodes, or its user has named them */
    bool is_allocated;
    bool is_held;
};

/* `now` is when Slurm was asked. */
int plan_observe(struct plan *plan, const struct sighting *sighting, int64_t now,
                 struct error *err);
/* Drops the jobs that were neither added nor seen since that moment. */
int plan_sweep(struct plan *plan, int64_t since, struct error *err);

/* Starts and withdraws transfers. */
int plan_decide(struct plan *plan, int64_t now, struct error *err);

/* The node's agenda and its hash, or NULL if the node has been told all that it needs to know. */
json_t *plan_news(const struct plan *plan, const struct plan_node *node, uint64_t *hash);
/* The node was sent that. `reply` is NULL if it did not answer. */
void plan_hear(struct plan_node *node, uint64_t hash, const json_t *reply, int64_t now);

/* Whether a withdrawn transfer has had time enough to stop. */
bool plan_is_overdue(const struct plan *plan, const struct plan_node *node, int64_t now);

enum plan_outcome { PLAN_ARRIVED, PLAN_FAILED, PLAN_UNREACHABLE };
void plan_end_transfer(struct plan *plan, struct plan_node *node, enum plan_outcome outcome,
                       int64_t now);

/* The job's planned start, and the state of its prefetch on each node; NULL if it has no plan. */
json_t *plan_report(const struct plan *plan, const char *id);
/* How many slots are in each state. */
json_t *plan_totals(const struct plan *plan);
