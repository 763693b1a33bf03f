/* Prefetches pending jobs' data to the nodes that Slurm plans to use. It asks Slurm once a cycle,
 * for all jobs, and changes no job unless the site has asked it to steer. plan.h decides; this
 * talks. Safe between threads, but only one may call planner_work(). */
#pragma once

#include "slurm/holdings.h"
#include "slurm/site.h"

struct planner;

/* Both must outlive it. */
struct planner *planner_create(const struct site *site, struct holdings *holdings,
                               struct error *err);
void planner_destroy(struct planner *planner);
DEFINE_AUTO(planner, planner_destroy)

int planner_add(struct planner *planner, const json_t *order, struct error *err);
void planner_mark_started(struct planner *planner, const char *id);

/* Has a pending job prefer the nodes that hold its data, unless its user has a say in its nodes. */
int planner_steer(struct planner *planner, const json_t *order, struct error *err);

/* To be called about once a second. */
void planner_work(struct planner *planner);

/* See plan_report() and plan_totals(). The totals also have the last cycle's length. */
json_t *planner_report(struct planner *planner, const char *id);
json_t *planner_totals(struct planner *planner);
