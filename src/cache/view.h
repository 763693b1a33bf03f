/* Views: the mounts that show a job its local trees at their usual paths. */
#pragma once

#include "cache/job.h"

/* Gives the calling process, which must have one thread, a mount namespace of its own. Without
 * root that takes a user namespace, in which the user keeps their ids. */
int view_unshare(struct error *err);
/* Tries that, and a mount, in a child process. */
int view_probe(const struct cache *cache, struct error *err);

/* Mounts each local path's view in the job's directory, nosuid and nodev, once for the job and
 * node. A path whose view cannot be built is given up. Can be repeated. */
void view_build(const struct cache *cache, struct job *job, struct actor *actor);
void view_remove(const struct cache *cache, const struct job *job);
/* Opens the root of path `i`'s view, as the caller's mount namespace has it. */
int view_open(const struct cache *cache, const struct job *job, size_t i, struct error *err);

/* Where a local path's files are, for a job that can have no views. The caller frees it. */
char *view_local_path(const struct cache *cache, const struct job_path *path, struct error *err);
