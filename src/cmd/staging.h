/* What `run` and `cache warm` share: a job of the user's own, with its progress and figures shown.
 */
#pragma once

#include "cache/run.h"
#include "cmd/cli.h"

struct staging_options {
    int64_t bandwidth; /* these two are 0 for what the configuration says */
    int64_t threads;
    bool is_quiet;
};

int staging_add_path(struct job *job, const char *path, struct request request, struct error *err);

/* As run_job(), on the user's own cache. Prints any error, and returns an exit status for it. */
int staging_run(const struct cli *cli, const struct staging_options *options, struct job *job,
                char *const argv[], int *status);
