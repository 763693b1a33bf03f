/* Each policy's last runs, in a small file beside its marks. They are only for showing. */
#pragma once

#include "policy/trigger.h"

/* Call it with the policy's lock, after trigger_fire() has returned `has_run`. A run that did
 * nothing is kept only until the next. */
void past_runs_add(const struct firing *firing, int64_t began_at, int has_run,
                   const struct error *failure);
/* Each policy that has rules, with its `name`, number of `triggers`, and `runs`, newest first. */
json_t *past_runs_list(const struct config *config, const struct policies *policies,
                       struct error *err);
