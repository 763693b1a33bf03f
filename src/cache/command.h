/* Runs a user's command inside a staged job's views, and stands in for it meanwhile. */
#pragma once

#include "cache/finish.h"

struct command {
    struct finish finish;
    struct job *job;
    char *const *argv;
    bool can_mount;
    struct reporter warnings;
    size_t *shown; /* how many of the job's warnings that has heard */
};

/* Passes signals on, and follows --sync-every. If the job has output, also waits for the processes
 * that the command leaves behind. Returns with those signals still blocked, so that none cuts
 * write-back short. The caller must have no other threads. */
int command_run(const struct command *command, int *status, struct error *err);

/* Runs a further command in the views of a job that command_run() is running in another process.
 * It uses only the cache, `job`, `argv` and `warnings`, and treats signals in the same way. */
int command_visit(const struct command *command, int *status, struct error *err);

/* Replaces this process. Returns only with the exit status that a shell gives for the failure. */
int command_exec(char *const *argv, struct error *err);
