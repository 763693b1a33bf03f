/* Where a job's time went, worked out from its report. */
#pragma once

#include "base/json.h"

/* Adds `timeline` and `cache`, as millrace-jobs(1) has them. `ended_at` is when Slurm was seen to
 * be done with the run, or 0. */
void timeline_add(json_t *report, int64_t ended_at);
