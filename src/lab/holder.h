/* A holder is an idle process that keeps a set of namespaces alive. It has a lock on a file in the
 * cluster's directory, so the kernel says which process it is, and no stale id is ever signalled.
 */
#pragma once

#include "lab/backend.h"

/* A descriptor for the holder's process. Fails with ESRCH if none runs. */
int holder_open(const struct place *place, const char *name, struct error *err);

/* Calls `work` in a process of its own, which is in the holder's namespaces unless `holder` is -1.
 * Returns when that process and all that it forked have ended or have become holders. */
struct mission {
    const struct place *place;
    int (*work)(const struct mission *mission, struct error *err);
    const void *context;
    int answer; /* set by holder_send() */
};
int holder_send(struct mission *mission, int holder, struct error *err);

/* In a mission: forks, and returns 0 in the child. The parent ends, leaving the mission to it. */
int holder_descend(struct error *err);

/* In a mission: makes this process the holder `name`. Returns only if it cannot. */
int holder_become(const struct mission *mission, const char *name, struct error *err);

/* Writes the holder's process id into its file, NAME.pid, for nsenter and debuggers. */
int holder_publish(const struct place *place, const char *name, struct error *err);

/* Kills every process that has the holder's host name, and waits for that. There may be none. */
int holder_kill_all(const struct place *place, const char *name, struct error *err);

/* Runs a command there, with `environment` below its own, and as `exec` of a back end does. Only
 * with `shares_files` does it get the caller's environment, and all of root's powers. */
int holder_run(int holder, const struct command *command, const char *const *environment,
               bool shares_files, struct error *err);
