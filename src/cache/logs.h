/* A batch job's output and error files.
 *
 * Slurm opens them outside the job's views. On a node with no shared mount they are made on its own
 * disk, in directories that belong to root, and what they gain is appended to the shared files. */
#pragma once

#include "base/actor.h"
#include "cache/uplink.h"

/* Appends to a regular file as the user. Unless `mode` is 0, makes it, and its directory. */
int logs_append(struct actor *actor, const char *file, const struct buffer *text, mode_t mode,
                struct error *err);
/* Whether the user could append to it or make it; if it ends with a slash, enter it. */
int logs_check(struct actor *actor, const char *file, struct error *err);
extern const struct actor_op logs_op_append;

/* Makes a relayed job's working directory and local files. Takes those out of job->logs that need
 * no relaying, or that the user may not write. */
void logs_prepare(struct uplink *uplink, struct job *job);
/* `task` is the batch script's process, whose umask the shared files are made with. */
void logs_note_umask(const struct job *job, pid_t task);
/* Lines may arrive twice if this node dies in between. */
int logs_send(struct uplink *uplink, const struct job *job, struct error *err);
/* Removes the local files, unless another job here writes them too, and after the node's last job
 * the directories. */
void logs_remove(const struct cache *cache, const struct job *job);
