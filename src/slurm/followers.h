/* Holds a job until the jobs that it follows have written their output back.
 *
 * Slurm lets a dependent job start during the other's stage-out, and a singleton even during its
 * epilog. So job_submit.lua gives such a job a directive, --after, and its data_in hook waits here,
 * holding no resources. It asks only Slurm, so it works with no manager. */
#pragma once

#include "config/config.h"

/* `dependency` is in the form of sbatch's --dependency. */
int followers_wait(const struct config *config, const char *id, const char *dependency,
                   struct error *err);
