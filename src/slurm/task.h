/* What millrace-worker does for the SPANK plugin on a node. It needs neither daemon. */
#pragma once

#include "cache/shepherd.h"

/* Slurm's own word on a task. */
struct task {
    const char *job_id;
    int64_t uid;
    bool is_batch_step;
    bool is_first; /* of all its step's tasks */
};

/* Binds the job's views in the caller's mount namespace. `messages` hears what the job's owner
 * should read. Fails with ENOENT if this node has not staged the job, and with ECANCELED if a
 * strict job must not start. */
int task_enter(const struct shepherd *shepherd, const struct task *task,
               const struct reporter *messages, struct error *err);

/* The job's processes are gone. Starts its write-back, and waits for that up to the site's limit.
 */
int task_epilog(const struct shepherd *shepherd, const char *job_id, struct error *err);
