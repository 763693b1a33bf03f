/* What Slurm's jobs have named in their directives, from submission to the end of write-back. */
#pragma once

#include <jansson.h>

#include "config/config.h"

/* The list of hsm/claims.h. An ordinary user gets what Slurm shows them. */
json_t *named_by_jobs(const struct config *config, struct error *err);
