/* What the manager remembers only in order to show it: nodes' reports, jobs' use of GPUs, and
 * traffic. It is apart from the ledger, so that no long question holds up a hook. Safe between
 * threads. */
#pragma once

#include "config/state_db.h"
#include "slurm/order.h"

/* These values are stored. */
enum annals_way { WAY_STAGED, WAY_WRITTEN_BACK, WAY_ARCHIVED, WAY_RESTORED, WAYS };
extern const char *const annals_ways[WAYS];

extern const struct state_db annals_database;

struct annals;

struct annals *annals_open(const struct config *config, struct error *err);
void annals_close(struct annals *annals);
DEFINE_AUTO(annals, annals_close)

/* Takes what api/reporter.h sends. The same report may come twice. */
int annals_hear_node(struct annals *annals, const char *name, const json_t *report,
                     struct error *err);
/* For a hook, which must not queue behind a ranking: the wait stays in memory until it is saved. */
void annals_note_wait(struct annals *annals, const struct order *order, int64_t ms);
/* Saves the waits, and brings the sums that are ranked up to date. Called often, it leaves a
 * ranking little to do. */
int annals_sum_up(struct annals *annals, struct error *err);
/* It only logs a failure. */
void annals_note_traffic(struct annals *annals, enum annals_way way, int64_t bytes);
/* Forgets what is older than `history_ms`, and nodes that have been silent for a day. */
int annals_expire(struct annals *annals, int64_t history_ms, struct error *err);

/* The last reports, by name, each with `name`, `heard_at` and `is_silent`. */
json_t *annals_nodes(struct annals *annals, const char *after, int64_t limit, struct error *err);

struct node_totals {
    int64_t count;
    int64_t silent;
    int64_t used;
    int64_t size;
};

int annals_node_totals(struct annals *annals, struct node_totals *totals, struct error *err);

/* `began_at`, `step_ms`, and for each way the bytes in each of `steps`, which end now. Steps of
 * over an hour are rounded up to whole hours. */
json_t *annals_traffic(struct annals *annals, int64_t steps, int64_t minutes_each,
                       struct error *err);

/* Sums since it was opened. */
struct annals_counts {
    int64_t bytes[WAYS];
    int64_t gpu_ms, busy_ms, idle_io_ms, wait_ms;
};

struct annals_counts annals_counts(struct annals *annals);

/* A job's records, oldest first. Its waits have no `node`. `uid` may be -1 for any. */
json_t *annals_uses(struct annals *annals, int64_t job, int64_t uid, struct error *err);

struct ranking {
    bool is_of_users;
    int64_t since;
    int64_t uid;
    int64_t limit;
    int64_t skip;
};

/* As millrace-report(1) has it. */
json_t *annals_rank(struct annals *annals, const struct ranking *ranking, struct error *err);
