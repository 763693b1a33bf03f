/* The option --slurm: runs one of millrace's programs on each of several nodes, as a Slurm job of
 * the caller's, or as a step of the job that the caller is in. It needs only srun. */
#pragma once

#include <signal.h>

#include "cmd/cli.h"

enum { CREW_NODES = 0x1000, CREW_OPTION };

/* clang-format off */
#define CREW_OPTIONS \
    {"slurm", required_argument, NULL, CREW_NODES}, \
    {"slurm-option", required_argument, NULL, CREW_OPTION}
/* clang-format on */
#define CREW_HELP                                                   \
    "  --slurm N         move the data as a Slurm job on N nodes\n" \
    "  --slurm-option O  give srun the long option O, for a partition, say; may be repeated\n"

#define CREW_RUN_AGAIN "what is done stays done, so run the command again"

/* A zeroed struct asks for no job. */
struct crew {
    int64_t nodes;
    struct strings options;
    bool bears_losses; /* the other tasks go on when one dies, or its node does */

    /* Optional. Hears each JSON object that a task prints on a line of its own. */
    void (*hear)(void *context, const json_t *news);
    /* Optional. Asked a few times a second; the job is cancelled once it returns false. */
    bool (*is_needed)(void *context);
    void *context;
    int signal; /* that interrupted crew_run() */
};

void crew_free(struct crew *crew);
#define AUTO_CREW __attribute__((cleanup(crew_free))) struct crew

/* For each result of cli_option(), and then once at the end. They exit on bad usage. */
void crew_take_option(struct crew *crew, const struct cli *cli, int option);
void crew_check_options(const struct crew *crew, const struct cli *cli);

/* Runs `argv` once on each node, and returns when the job is gone. It fails if any task does.
 * SIGINT, SIGTERM and SIGHUP cancel the job, and then it fails with ECANCELED: clean up, and call
 * cli_exit_like(crew->signal). A task's input ends when the caller does. */
int crew_run(struct crew *crew, const struct cli *cli, char *const argv[], struct error *err);

/* For a task: its number, from 0. */
int crew_rank(int64_t *rank, struct error *err);
