/* On a node with no shared mount, the bare directories that stand where the shared ones would. */
#pragma once

#include "cache/job.h"

/* The one of the gateway's paths that holds `path`, or NULL. */
const char *skeleton_top(const struct config *config, const char *path);

/* Opens the directory for `path` below `top`, making what is missing as root's. Follows no symlink,
 * and refuses a network file system. */
int skeleton_make_parent(const char *top, const char *path, struct error *err);

/* Makes a directory that tasks may start in: Slurm enters it before they have their views. */
void skeleton_add(const struct config *config, const char *path);
/* Removes the empty directories that those two have made. */
void skeleton_prune(const struct config *config);

/* In the caller's own mount namespace, covers the gateway's paths with read-only directories that
 * hold only the job's mount points and working directory. So a write outside its staged paths
 * fails, where it would be lost. Points the job's surveys at them. */
int skeleton_mount(const struct config *config, struct job *job, struct error *err);
