/* Stages datasets on nodes that an administrator names. */
#pragma once

#include "slurm/muster.h"
#include "slurm/site.h"

/* `request` has `nodes`, a host list; `paths`; the `uid` and `gid` to read them with; and perhaps
 * `bandwidth`. Returns a report like a job's. */
json_t *warm_nodes(const struct site *site, struct holdings *holdings, const json_t *request,
                   const struct patience *patience, struct error *err);
