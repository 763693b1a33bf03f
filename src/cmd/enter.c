#include <signal.h>
#include <string.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/command.h"
#include "cache/run.h"
#include "cmd/cli.h"
#include "slurm/query.h"
#include "slurm/step.h"

static const char help[] =
    "Usage: millrace enter [--node NODE] JOB [-- COMMAND [ARGUMENT...]]\n"
    "Runs COMMAND, or your shell, in the view of your running job JOB, and exits as it did.\n"
    "JOB is a Slurm job (42), an array task (42_7), a component (42+1) or a run (run-1a2b3c4d).\n"
    "\n"
    "  -w, --node NODE  enter a Slurm job there, not on this machine or the job's first node\n";

/* srun reads a lone ':' as the start of another command, so each word travels behind this. */
#define WORD_MARK "="

static int execute(char *const *argv)
{
    struct error err;
    int status = command_exec(argv, &err);
    return cli_fail(&err, status);
}

/* To keep output unbuffered, Slurm makes stdout a terminal. Programs would then page and colour
 * what a caller without one is going to parse, so the command gets a pipe. */
static int execute_through_pipe(char *const *argv)
{
    struct error err;
    sigset_t all;
    sigset_t before;
    int ends[2];
    /* Slurm signals each process of a step, and the command decides what comes of that. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0) {
        error_sys(&err, "cannot start the command");
        return cli_fail(&err, EXIT_FAILURE);
    }
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 ? EXIT_FAILURE : execute(argv));
    }
    close(ends[1]);
    char chunk[64 << 10];
    ssize_t length;
    while ((length = TEMP_FAILURE_RETRY(read(ends[0], chunk, sizeof(chunk)))) > 0)
        if (io_write(STDOUT_FILENO, chunk, (size_t)length) < 0)
            break;
    close(ends[0]);
    return process_wait(child);
}

/* The task that srun starts. */
static int be_step(const struct cli *cli)
{
    char **words = cli->argv + optind;
    for (char **word = words; *word; (*word++)++)
        if (!text_starts_with(*word, WORD_MARK))
            return cli_usage(cli, "--step is only for millrace itself");
    return isatty(STDIN_FILENO) ? execute(words) : execute_through_pipe(words);
}

static int add_step(struct strings *words, char *const *argv, struct error *err)
{
    AUTO_FREE char *self = process_find_own("millrace", MILLRACE_BINDIR, err);
    if (!self || strings_add(words, self, err) < 0 || strings_add(words, "enter", err) < 0 ||
        strings_add(words, "--step", err) < 0)
        return -1;
    for (; *argv; argv++)
        if (strings_addf(words, err, WORD_MARK "%s", *argv) < 0)
            return -1;
    return 0;
}

static int enter_slurm_job(const struct config *config, const char *job, const char *node,
                           char *const *argv)
{
    AUTO_STRINGS words = {0};
    AUTO_STRINGS variables = {0};
    struct error err;
    bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO);
    if (step_environment(&variables, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    query_init();
    if (step_plan(config, job, node, has_terminal, &words, &err) < 0 ||
        add_step(&words, argv, &err) < 0)
        return cli_fail_by_code(&err);
    process_restore_file_limit();
    execvpe(words.items[0], words.items, variables.items ? variables.items : (char *[]){NULL});
    error_sys(&err, "cannot run %s", words.items[0]);
    return cli_fail(&err, EXIT_FAILURE);
}

static int enter_run(const struct config *config, const char *id, char *const *argv)
{
    struct error err;
    AUTO(cache) cache = cache_open(config, &err);
    struct mover mover = {.threads = (int)config->cache.threads};
    struct run run = {.cache = cache, .mover = &mover, .warnings = cli_errors};
    int status = 0;
    int result = cache && run_enter(&run, id, argv, &status, &err) == 0
                     ? EXIT_SUCCESS
                     : cli_fail(&err, EXIT_FAILURE);
    return status != 0 ? cli_exit_like(status) : result;
}

int cmd_enter(struct cli *cli)
{
    static const struct option options[] = {
        {"node", required_argument, NULL, 'w'}, {"step", no_argument, NULL, 's'}, CLI_HELP, {0}};
    const char *node = NULL;
    const char *job = NULL;
    cli->help = help;
    /* With '-', operands come in order as option 1, so options may follow the job. */
    for (int option; (option = cli_option(cli, "-:w:h", options)) != -1;) {
        if (option == 's' && optind < cli->argc)
            return be_step(cli);
        if (option == 1 && job)
            return cli_usage(cli, "enter takes one job; put -- before a command");
        job = option == 1 ? optarg : job;
        node = option == 'w' ? optarg : node;
    }
    if (!job)
        return cli_usage(cli, "enter needs a job id");
    bool is_run = text_starts_with(job, "run-");
    if (is_run && node)
        return cli_usage(cli, "--node is for Slurm jobs; log in where %s runs, and enter it there",
                         job);
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;
    static char usual_shell[] = "/bin/sh";
    char *shell[] = {getenv("SHELL"), NULL};
    if (!shell[0] || !*shell[0])
        shell[0] = usual_shell;
    char *const *argv = optind < cli->argc ? cli->argv + optind : shell;
    return is_run ? enter_run(config, job, argv) : enter_slurm_job(config, job, node, argv);
}
