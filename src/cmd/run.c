#include <string.h>

#include "base/units.h"
#include "cmd/script.h"
#include "cmd/staging.h"
#include "slurm/explain.h"

static const char help[] =
    "Usage: millrace run [OPTION...] -- COMMAND [ARGUMENT...]\n"
    "Stages data to local disk, runs COMMAND on the copies at their usual paths, writes its\n"
    "changes back, and exits as COMMAND did.\n"
    "\n"
    "  --ro PATH          a copy that refuses writes\n"
    "  --rw PATH          a copy whose changes are written back\n"
    "  --out PATH         the shared files, with changes kept locally and written back\n"
    "  --script JOB       take paths from the #PCC lines of JOB; without COMMAND, also run it\n"
    "  --sync-every TIME  write back closed files this often, such as 10m\n"
    "  --assume-unchanged use cached copies of read-only directories without checking them\n"
    "  --strict           fail rather than leave a path on the shared file system\n"
    "  --bandwidth RATE   stage at most RATE bytes a second, such as 200M\n"
    "  --threads N        use N threads, not what suits the file systems\n"
    "  -q, --quiet        print only warnings and errors\n";

struct arguments {
    struct staging_options staging;
    const char *script;
    int64_t sync_every_ms;
    bool is_strict;
    bool assumes_unchanged;
};

static int add_script(struct job *job, const char *file, struct error *err)
{
    AUTO_DIRECTIVES directives = {0};
    AUTO_STRINGS paths = {0};
    AUTO_STRINGS warnings = {0};
    AUTO_FREE char *work_dir = NULL;
    if (script_load(file, &directives, &work_dir, err) < 0 ||
        directives_review(file, &directives, 1, &warnings, err) < 0 ||
        explain_paths(&directives, work_dir, &paths, err) < 0)
        return -1;
    for (size_t i = 0; i < warnings.count; i++)
        cli_warning_line(NULL, warnings.items[i]);
    for (size_t i = 0; i < directives.count; i++)
        if (staging_add_path(job, paths.items[i], directives.items[i].request, err) < 0)
            return -1;
    return 0;
}

static int take_option(const struct cli *cli, int option, struct arguments *arguments,
                       struct job *job, struct error *err)
{
    switch (option) {
    case 'b':
        arguments->staging.bandwidth = cli_size(cli, "--bandwidth", optarg);
        return 0;
    case 't':
        arguments->staging.threads = cli_count(cli, "--threads", optarg, LIMIT_THREADS);
        return 0;
    case 'q':
        arguments->staging.is_quiet = true;
        return 0;
    case 'S':
        arguments->is_strict = true;
        return 0;
    case 'u':
        arguments->assumes_unchanged = true;
        return 0;
    case 's':
        arguments->script = optarg;
        return add_script(job, optarg, err);
    case 'e':
        if (units_parse_duration(optarg, &arguments->sync_every_ms, err) < 0)
            return error_wrap(err, "--sync-every");
        return arguments->sync_every_ms > 0
                   ? 0
                   : error_set(err, EINVAL, "--sync-every must be more than 0");
    default:
        return staging_add_path(
            job, optarg,
            (struct request){.mode = (enum stage_mode)option, .create = option != STAGE_RO}, err);
    }
}

static int apply_to_all(const struct arguments *arguments, struct job *job, struct error *err)
{
    bool writes = false;
    for (size_t i = 0; i < job->path_count; i++) {
        struct request *request = &job->paths[i].request;
        for (size_t j = 0; j < i; j++)
            if (job->paths[j].request.mode != request->mode &&
                strcmp(job->paths[j].request.path, request->path) == 0)
                return error_set(err, EINVAL, "%s is given in two modes; choose one",
                                 request->path);
        request->strict = request->strict || arguments->is_strict;
        if (request->mode == STAGE_RO && arguments->assumes_unchanged)
            request->assume_unchanged = true;
        if (request->mode != STAGE_RO && arguments->sync_every_ms > 0)
            request->sync_every_ms = arguments->sync_every_ms;
        writes = writes || request->mode != STAGE_RO;
    }
    return arguments->sync_every_ms > 0 && !writes
               ? error_set(err, EINVAL, "--sync-every needs --rw or --out")
               : 0;
}

int cmd_run(struct cli *cli)
{
    static const struct option options[] = {{"ro", required_argument, NULL, STAGE_RO},
                                            {"rw", required_argument, NULL, STAGE_RW},
                                            {"out", required_argument, NULL, STAGE_OUT},
                                            {"script", required_argument, NULL, 's'},
                                            {"sync-every", required_argument, NULL, 'e'},
                                            {"strict", no_argument, NULL, 'S'},
                                            {"assume-unchanged", no_argument, NULL, 'u'},
                                            {"bandwidth", required_argument, NULL, 'b'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            CLI_HELP,
                                            {0}};
    struct arguments arguments = {0};
    struct error err;
    AUTO(job) job = run_new_job(&err);
    if (!job)
        return cli_fail(&err, EXIT_FAILURE);
    cli->help = help;
    for (int option; (option = cli_option(cli, "+:qh", options)) != -1;)
        if (take_option(cli, option, &arguments, job, &err) < 0)
            return cli_fail(&err, EXIT_USAGE);
    if (apply_to_all(&arguments, job, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    if (optind == cli->argc && !arguments.script)
        return cli_usage(cli, "run needs a command, after --");

    /* Like sbatch, it needs no execute permission. */
    AUTO_STRINGS interpreter = {0};
    if (optind == cli->argc && script_command(arguments.script, &interpreter, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    int status = 0;
    int result = staging_run(cli, &arguments.staging, job,
                             optind < cli->argc ? cli->argv + optind : interpreter.items, &status);
    return status != 0 ? cli_exit_like(status) : result;
}
