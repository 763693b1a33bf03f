/* Holds a job until the jobs that it follows have written their output back.
 *
 * Slurm lets a dependent job start during the other's stage-out, and a singleton even during its
 * epilog. job_submit.lua adds afterburstbuffer to a plain dependency, but that cannot express a
 * singleton, an alternative or all of an array. For those it adds the directive --after, and the
 * data_in hook looks at what the dependency has turned out to mean. It asks only Slurm, and it
 * never waits: Slurm has 128 places for hooks, and before 23.02.7 loses one whenever a job is
 * cancelled in its hook. */
#pragma once

#include "config/config.h"

/* Makes job `id` depend on the stage-out of those jobs in `dependency`, which is in the form of
 * sbatch's option, that have ended but may still have output on a node. */
int followers_defer(const struct config *config, const char *id, const char *dependency,
                    struct error *err);
