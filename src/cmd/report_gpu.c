/* millrace report gpu. */
#include "base/text.h"
#include "base/units.h"
#include "cmd/request.h"

static const char help[] = "Usage: millrace report gpu [OPTION...]\n"
                           "Ranks the jobs and users that staging would help, by the time that "
                           "their GPUs were idle while\n"
                           "they read or wrote. It includes jobs with no directives.\n"
                           "\n"
                           "  --since TIME  look this far back, not 7d\n"
                           "  --limit N     show the first N of each, not 10\n"
                           "  --json        print the result as JSON\n";

enum { USUAL_LIMIT = 10, WEEK_MS = 7 * 86400000, TIMEOUT_MS = 120000 };

#define FIGURES "%9s %6s %10s %9s %10s"

static void print_figures(const json_t *rank)
{
    char busy[24] = "?";
    int64_t known = json_int_at(rank, "gpu_ms") - json_int_at(rank, "unknown_ms");
    if (known > 0)
        snprintf(busy, sizeof(busy), "%lld%%",
                 (long long)(100 * json_int_at(rank, "busy_ms") / known));
    printf(FIGURES, units_duration(json_int_at(rank, "gpu_ms")).text, busy,
           units_duration(json_int_at(rank, "idle_io_ms")).text,
           units_duration(json_int_at(rank, "wait_ms")).text,
           units_size(json_int_at(rank, "read_bytes")).text);
}

static void print_heading(const char *first, const char *second, const char *last)
{
    printf("%-12s %-10s " FIGURES "  %s\n", first, second, "GPU TIME*", "BUSY*", "IDLE I/O*",
           "STAGING", "READ*", last);
}

static void print_report(const json_t *reply)
{
    size_t i;
    const json_t *rank;
    if (json_array_size(json_object_get(reply, "users")) == 0) {
        printf("Since %s no job's GPUs were seen to wait for data.\n",
               units_moment(json_int_at(reply, "since")).text);
        return;
    }
    print_heading("JOB", "USER", "#PCC  NAME");
    json_array_foreach (json_object_get(reply, "jobs"), i, rank) {
        printf("%-12s %-10s ", json_text_at(rank, "id"), json_text_at(rank, "user"));
        print_figures(rank);
        cli_print_bytes(json_is_true(json_object_get(rank, "has_directives")) ? "  yes   "
                                                                              : "  no    ",
                        json_object_get(rank, "name"), "\n");
    }
    putchar('\n');
    print_heading("USER", "JOBS", "WITH #PCC");
    json_array_foreach (json_object_get(reply, "users"), i, rank) {
        printf("%-12s %-10lld ", json_text_at(rank, "user"), (long long)json_int_at(rank, "jobs"));
        print_figures(rank);
        printf("  %lld\n", (long long)json_int_at(rank, "jobs_with_directives"));
    }
    puts("\n* Estimates, from samples. Times are summed over GPUs. IDLE I/O is idle time during "
         "which\n"
         "  the job read or wrote: the most that staging could save.");
}

int cmd_report_gpu(struct cli *cli)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"limit", required_argument, NULL, 'n'},
                                            {"since", required_argument, NULL, 's'},
                                            CLI_HELP,
                                            {0}};
    struct error err;
    int64_t limit = USUAL_LIMIT, period = WEEK_MS;
    bool as_json = false;
    cli->help = help;
    cli->name = "report gpu";
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if (option == 'n')
            limit = cli_count(cli, "--limit", optarg, LIMIT_PAGE_ROWS);
        if (option == 's' && units_parse_duration(optarg, &period, &err) < 0)
            return cli_usage(cli, "--since: %s", err.text);
        as_json = as_json || option == 'j';
    }
    if (cli->argc - optind > 1)
        return cli_usage(cli, "report gpu takes no path");
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;

    AUTO_FREE char *target = text_format(&err, "/v1/reports/gpu?period_ms=%lld&limit=%lld",
                                         (long long)period, (long long)limit);
    const struct client_request request = {"GET", target, NULL, TIMEOUT_MS};
    json_auto_t *reply = target ? request_manager(config, &request, NULL, &err) : NULL;
    if (!reply)
        return cli_fail(&err, EXIT_FAILURE);
    (as_json ? cli_print_json : print_report)(reply);
    return EXIT_SUCCESS;
}
