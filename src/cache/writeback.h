/* Writes a job's changes back to the shared file system, as the job's user. See merge.h for how. */
#pragma once

#include "base/actor.h"
#include "base/json.h"

struct writeback {
    char *root;
    char *mount_point; /* that `root` was on when the job began */
    int64_t filesystem_type;
    char *key;
    char *label;
    bool is_upper;
    bool yields;
    bool only_adds;  /* leave the deletions for a later call */
    bool is_interim; /* see struct merge */
    int64_t sync_every_ms;
    int64_t threads;

    /* Results. */
    int64_t written;
    int64_t bytes;
    int64_t deleted;
    int64_t conflicts;
    int64_t failed;
    int64_t files_held; /* what the tree holds afterwards */
    int64_t bytes_held;
};

struct writeback_fds {
    int data; /* the tree's parts */
    int state;
    int notices; /* gets each message for the user, followed by a NUL */
    int control; /* see writeback_follow() */
};

/* Writes back everything, once the job's processes are gone. Returns 0 even if some files failed.
 */
int writeback_finish(struct actor *actor, struct writeback *writeback,
                     const struct writeback_fds *fds, struct error *err);

/* Writes back closed files every `sync_every_ms` while the job runs. Writes a byte to the socket
 * `control` when it has begun to watch, and returns once its other end is shut. */
int writeback_follow(struct actor *actor, struct writeback *writeback,
                     const struct writeback_fds *fds, struct error *err);

extern const struct actor_op writeback_op;
