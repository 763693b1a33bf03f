/* The way into a `millrace run` for its user's other processes.
 *
 * `millrace run` holds its command's mount namespace open, and says in a locked file of the job's
 * directory where. The command's own process would not do: it may end, or move into a container.
 *
 * A guest locks JOB_FILE_USERS before it looks at the door, and write-back looks at that lock after
 * the door is closed. So a guest is either turned away or known to write-back. */
#pragma once

#include "cache/job.h"

struct door {
    int lock;
    int namespace; /* -1 for a job without views */
};

/* clang-format off */
#define DOOR_INIT {.lock = -1, .namespace = -1}
/* clang-format on */
void door_close(struct door *door);
#define AUTO_DOOR __attribute__((cleanup(door_close))) struct door

/* Opens it onto the mount namespace of process `inside`, or with 0 onto none. */
int door_open(struct door *door, const struct job *job, pid_t inside, bool can_mount,
              struct error *err);
bool door_is_open(const struct job *job);

/* Moves the calling process, which must have one thread, into the job's namespaces, and says in
 * *can_mount what door_open() was told. The caller must then enter its working directory again. */
int door_pass(const struct job *job, bool *can_mount, struct error *err);
