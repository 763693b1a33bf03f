/* Has the queue restore what pending jobs have named, and keeps each job pending until that is
 * done. Safe between threads, but only one may call recalls_work().
 *
 * 1. Memory holds nothing that Slurm and the queue do not: a job's tickets are found by their names
 *    (job_ticket.h), and its deferral by its comment (deferral.h).
 * 2. A recall begins when the job is first seen and not held. The job is deferred only once its
 *    stage-in has begun, as Slurm cannot start it before.
 * 3. The planner hears of a job only when its recall is over.
 * 4. A ticket that no live job needs is cancelled. */
#pragma once

#include "queue/queue.h"
#include "slurm/planner.h"

struct recalls;

/* Whether a manager with this configuration has a queue. */
bool recalls_are_possible(const struct config *config);

/* All three must outlive it. */
struct recalls *recalls_create(const struct config *config, struct db *ledger,
                               struct planner *planner, struct error *err);
void recalls_destroy(struct recalls *recalls);
DEFINE_AUTO(recalls, recalls_destroy)

/* To be called once, before the rest. Without it nothing is recalled or archived. The queue must
 * outlive `recalls`. */
void recalls_attach(struct recalls *recalls, struct queue *queue);
/* Slurm has answered, so from now on its queue is followed. */
void recalls_follow_slurm(struct recalls *recalls);

/* The job's stage-in has begun. Unless its recall is over within a moment, the job is deferred. */
int recalls_admit(struct recalls *recalls, const json_t *order, struct error *err);
/* The job has its nodes. Restores, within `wait_ms`, whatever is still released. Fails if some of
 * it is not back. */
int recalls_complete(struct recalls *recalls, const json_t *order, int64_t wait_ms,
                     const struct patience *patience, struct error *err);
/* The run has ended. If all its output is written back, what has --archive is archived. */
void recalls_conclude(struct recalls *recalls, const struct run_record *run);

/* See job_ticket_report(). */
void recalls_report(struct recalls *recalls, const json_t *order, json_t *report);

/* To be called a few times a second. */
void recalls_work(struct recalls *recalls);
