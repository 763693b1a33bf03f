/* Which of a node's processes belong to which Slurm job, and what they read and write. For one
 * thread, as root.
 *
 * A job's processes are those below a slurmstepd, which has the job's id in its title, and those
 * that share a step's cgroup with them. Cgroups' names do not tell: from Slurm 26.05 they lack the
 * id. A process that is in no job is looked at twice, and then costs only its directory entry. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

struct presence {
    int64_t job;
    int64_t uid;
    /* These three are from a task's environment, so they are good only for its owner's figures. */
    int64_t restarts;
    int64_t gpus;
    char name[128];
    /* Since the census before. */
    int64_t read_bytes;
    int64_t written_bytes;
};

/* Zeroed, none has been taken. */
struct census {
    struct buffer processes;
    struct buffer jobs; /* a struct presence for each that has a task */
    bool was_taken;
};

void census_free(struct census *census);
/* `proc` is where procfs is mounted. */
int census_take(struct census *census, const char *proc, struct error *err);
/* Returns 0 if it is in none. */
int64_t census_job_of(const struct census *census, pid_t pid);
