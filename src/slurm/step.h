/* One more step in a running Slurm job. The SPANK plugin gives it the job's views like any other,
 * and Slurm confines it and ends it with the job, so entering takes no privilege. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Fills `words` with an srun command line, up to the program, for one task in the caller's own
 * running `job`: an id, ARRAY_TASK or JOB+COMPONENT. Without `node` it prefers this machine, and
 * then the job's first node. Fails with EINVAL if `job` has none of those forms. */
int step_plan(const struct config *config, const char *job, const char *node, bool has_terminal,
              struct strings *words, struct error *err);

/* The caller's environment without what srun would take for options, which in another job's shell
 * describe that job. Call it before query_init(). */
int step_environment(struct strings *variables, struct error *err);
