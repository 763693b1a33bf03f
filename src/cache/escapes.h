/* Symlinks that would take a job from its local copy back to the shared file system. */
#pragma once

#include "cache/job.h"

/* Warns of those in the listing of `path`. A link to the node's own programs, as a Python virtual
 * environment has, or to another of the job's staged paths, is none. */
void escapes_warn(const struct job *job, const struct job_path *path, int listing);
