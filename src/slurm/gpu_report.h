/* A job's use of GPUs, over all its nodes. */
#pragma once

#include "slurm/annals.h"

/* Adds `gpu`, as millrace-jobs(1) has it, to the report of each run that had some. If there are no
 * `reports`, as the job has no directives, it makes them. `uid` may be -1 for any. */
int gpu_report_job(struct annals *annals, const char *id, int64_t uid, json_t *reports,
                   struct error *err);
