#include "move/copy.h"

#include "base/clock.h"
#include "base/units.h"
#include "cmd/copy_crew.h"
#include "cmd/progress.h"

static const char help[] =
    "Usage: millrace copy [OPTION...] SRC DST\n"
    "Makes directory DST a copy of directory SRC, as rsync -aHAXS SRC/ DST/ would.\n"
    "\n"
    "  --verify          compare contents, and read each new copy back\n"
    "  --bandwidth RATE  move at most RATE bytes a second, such as 200M\n"
    "  --threads N       use N threads, not what suits the file systems\n" CREW_HELP
    "  --json            print the totals as JSON\n"
    "  -q, --quiet       print only errors\n";

static void print_totals(const struct copy_totals *totals, int64_t bytes, int64_t ms, bool as_json)
{
    if (as_json) {
        json_auto_t *report =
            json_pack("{sIsIsIsIsf}", "copied", (json_int_t)totals->copied, "unchanged",
                      (json_int_t)totals->unchanged, "failed", (json_int_t)totals->failed, "bytes",
                      (json_int_t)bytes, "seconds", (double)ms / 1000);
        cli_print_json(report);
        return;
    }
    printf("%lld copied (%s), %lld unchanged, %lld failed, in %s\n", (long long)totals->copied,
           units_size(bytes).text, (long long)totals->unchanged, (long long)totals->failed,
           units_duration(ms).text);
}

int cmd_copy(struct cli *cli)
{
    static const struct option options[] = {{"verify", no_argument, NULL, 'v'},
                                            {"bandwidth", required_argument, NULL, 'b'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"task", required_argument, NULL, 'T'},
                                            CREW_OPTIONS,
                                            CLI_HELP,
                                            {0}};
    struct mover mover = {0};
    struct copy_options copy = {.mover = &mover, .problems = cli_errors};
    AUTO_CREW crew = {0};
    const char *task = NULL;
    bool as_json = false;
    bool is_quiet = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":qh", options)) != -1;) {
        if (option == 'b')
            mover.bandwidth = cli_size(cli, "--bandwidth", optarg);
        if (option == 't')
            mover.threads = (int)cli_count(cli, "--threads", optarg, LIMIT_THREADS);
        crew_take_option(&crew, cli, option);
        task = option == 'T' ? optarg : task;
        copy.verify = copy.verify || option == 'v';
        as_json = as_json || option == 'j';
        is_quiet = is_quiet || option == 'q';
    }
    crew_check_options(&crew, cli);
    char *const *ends = cli->argv + optind;
    if (cli->argc - optind != 2 || !*ends[0] || !*ends[1])
        return cli_usage(cli, "copy takes a source and a destination");

    struct copy_totals totals = {0};
    struct progress progress = {0};
    struct error err;
    if (task)
        return copy_as_task(task, ends, &copy, &err) < 0 ? cli_fail(&err, EXIT_FAILURE)
                                                         : EXIT_SUCCESS;
    int64_t start = clock_steady_ms();
    if (!is_quiet)
        progress_start(&progress, &mover);
    int result = crew.nodes ? copy_with_crew(cli, &crew, ends, &copy, &totals, &err)
                            : copy_tree(ends[0], ends[1], &copy, &totals, &err);
    progress_stop(&progress);
    if (crew.signal)
        return cli_exit_like(cli_fail(&err, crew.signal));
    if (result < 0)
        return cli_fail(&err, err.code == EDEADLK ? EXIT_USAGE : EXIT_FAILURE);
    if (as_json || !is_quiet)
        print_totals(&totals, mover.bytes_moved, clock_steady_ms() - start, as_json);
    return totals.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
