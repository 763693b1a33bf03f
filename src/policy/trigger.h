/* What happens when a trigger is looked at: a periodic one runs its policy, and one of usage does
 * so for each that is above its high mark, down to its low mark. */
#pragma once

#include "base/json.h"
#include "policy/run.h"

struct firing {
    struct engine *engine;
    const struct policy *policy;
    const char *tree;         /* "" for all of it */
    struct run_limits limits; /* besides the policy's and the trigger's */
    struct run_listener listener;

    struct run_totals totals;
    struct db *lineup; /* the caller closes it */
};

/* A NULL `trigger` is a periodic one. Returns 1 if the policy ran, and 0 if there was no need. No
 * entry is acted on twice with one `firing`. */
int trigger_fire(struct firing *firing, const struct trigger *trigger, struct error *err);
/* Fires those of usage, and then the first that is periodic. With no triggers it just runs. */
int trigger_fire_all(struct firing *firing, struct error *err);

/* Fails with EPERM if millrace only observes, and the policy would do more. */
int trigger_require_allowed(const struct config *config, const struct policy *policy,
                            struct error *err);
/* Returns 1 if a scan has covered the whole tree. Before that, sums and candidates are partial. */
int trigger_has_catalog(const struct config *config, struct error *err);
/* Appends the totals, as a line for people. */
void trigger_summarise(const struct firing *firing, struct buffer *out);
/* The totals, and what a dry run would do, as millrace-policy(1) has them. */
json_t *trigger_totals_to_json(const struct firing *firing, bool has_run);
json_t *trigger_deed_to_json(const struct deed *deed, struct error *err);
