/* millrace-worker: the processes that millraced, the SPANK plugin and millrace-gate start.
 *
 *     act                                    become a user, and work on their paths
 *     restore                                be a mover of millrace-gate
 *     tend CONFIG KEY                        be a job's shepherd
 *     enter CONFIG ID UID FLAGS              bind a job's views; FLAGS: b batch step, f first task
 *     epilog CONFIG ID                       write a job back */
#include "cmd/worker.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/libcurl.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/attach.h"
#include "cache/attachments.h"
#include "cache/logs.h"
#include "cache/primer.h"
#include "cache/writeback.h"
#include "queue/herald.h"
#include "queue/reach.h"
#include "slurm/inputs.h"
#include "slurm/lfsccm.h"
#include "slurm/lookout.h"
#include "slurm/task.h"

static int act(void)
{
    static const struct actor_op *const ops[] = {
        &source_op_locate,  &source_op_open, &source_op_check,
        &survey_op_resolve, &survey_op_list, &writeback_op,
        &logs_op_append,    &source_op_stat, &primer_op,
        &reach_op,          &inputs_op,      &attachments_op_open,
        &attach_op,         &lookout_op,     NULL};
    struct error err;
    if (actor_serve(STDIN_FILENO, ops, &err) < 0) {
        log_line("%s", err.text);
        _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static void print_problem(void *unused, const char *text)
{
    text_print_line(stderr, "millrace-gate: ", text);
}

static void print_warning(void *unused, const char *text)
{
    text_print_line(stdout, "millrace: warning: ", text);
}

static int enter(const struct shepherd *shepherd, char **words)
{
    struct task task = {words[0], strtoll(words[1], NULL, 10), strchr(words[2], 'b'),
                        strchr(words[2], 'f')};
    struct error err;
    if (task_enter(shepherd, &task, &(struct reporter){print_warning, NULL}, &err) == 0)
        return WORKER_ENTERED;
    if (err.code == ENOENT)
        return WORKER_NOT_STAGED;
    text_print_line(stdout, "millrace: error: ", err.text);
    return err.code == ECANCELED ? WORKER_MUST_NOT_START : WORKER_FAILED;
}

static int run(int argc, char **argv, struct error *err)
{
    AUTO(config) config = config_load(*argv[2] ? argv[2] : NULL, err);
    AUTO(cache) cache =
        config && config_require_safe(config, err) == 0 ? cache_open(config, err) : NULL;
    AUTO_FREE char *self = cache ? process_find_own("millrace-worker", MILLRACE_LIBDIR, err) : NULL;
    struct shepherd shepherd = {config, cache, self};
    if (!self)
        return -1;
    if (strcmp(argv[1], "enter") == 0 && argc == 6)
        return enter(&shepherd, argv + 3);
    if (strcmp(argv[1], "epilog") == 0)
        return task_epilog(&shepherd, argv[3], err);
    if (strcmp(argv[1], "tend") != 0)
        return error_set(err, EINVAL, "millrace-worker has no such command");
    if (lfsccm_complete(config, err) < 0)
        log_line("%s", err->text);
    /* Whoever summoned this shepherd need not wait for it. */
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "cannot start a process") : 0;
    return shepherd_tend(&shepherd, argv[3], err) < 0 ? error_wrap(err, "job %s", argv[3]) : 0;
}

int main(int argc, char **argv)
{
    struct error err;
    /* It inherits these from a job, or from a daemon. */
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    process_prepare();
    if (argc == 2 && strcmp(argv[1], "act") == 0)
        return act();
    if (argc == 2 && strcmp(argv[1], "restore") == 0) {
        /* Now, and not with a reader waiting. If it fails, a request that needs it will say so. */
        libcurl_load(&err);
        restorer_serve(STDIN_FILENO, (struct reporter){print_problem, NULL}, herald_witness());
        return EXIT_SUCCESS;
    }
    if (argc < 4 || chdir("/") < 0) {
        fputs("millrace-worker is started by millraced and by Slurm.\n", stderr);
        return 2;
    }
    int status = run(argc, argv, &err);
    if (status < 0)
        log_line("%s", err.text);
    return status < 0 ? WORKER_FAILED : status;
}
