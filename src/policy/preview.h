/* The start of a policy's dry run, for a caller that can show only so much. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/* Takes no heed of triggers. Returns the totals, with up to `limit` of the `actions`. */
json_t *preview_policy(const struct config *config, const struct policies *policies,
                       const char *name, int64_t limit, struct error *err);
