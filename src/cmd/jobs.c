#include <string.h>

#include "base/host.h"
#include "base/text.h"
#include "base/units.h"
#include "base/user.h"
#include "cache/history.h"
#include "cmd/jobs_time.h"
#include "cmd/request.h"
#include "slurm/job_ticket.h"
#include "slurm/timeline.h"

static const char help[] =
    "Usage: millrace jobs [OPTION...] [ID]\n"
    "Shows the staging state of your latest jobs, or all that is known of job ID.\n"
    "\n"
    "  --local      ask this machine's cache, not the manager: for `millrace run`, or on a node\n"
    "  --limit N    show the latest N, not 50\n"
    "  --json       print the result as JSON\n";

enum { USUAL_LIMIT = 50, TIMEOUT_MS = 60000 };

static json_t *ask_manager(const struct config *config, const char *id, int64_t limit,
                           struct error *err)
{
    int64_t number;
    if (id && !text_to_number(id, UINT32_MAX, &number)) {
        error_set(err, EINVAL,
                  "'%s' is not a job id; for an array task, give its own (squeue -O JobID)", id);
        return NULL;
    }
    AUTO_FREE char *target =
        text_format(err, "/v1/jobs%s%s?limit=%d", id ? "/" : "", id ? id : "", (int)limit);
    const struct client_request request = {"GET", target, NULL, TIMEOUT_MS};
    return target ? request_manager(config, &request, NULL, err) : NULL;
}

/* Gives a node's report the shape of the manager's. */
static json_t *as_job(json_t *report)
{
    struct error ignored;
    AUTO_FREE char *user = user_name((uid_t)json_int_at(report, "uid"), &ignored);
    json_object_set_new(report, "name", json_bytes(host_own().name));
    json_t *job = json_pack("{ss so s[O]}", "name", "", "user", json_bytes(user ? user : ""),
                            "nodes", report);
    const char *const shared[] = {"id", "key", "uid", "restarts", "state", "created_at", "paths"};
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        json_object_set(job, shared[i], json_object_get(report, shared[i]));
    timeline_add(job, 0);
    return job;
}

static json_t *ask_cache(const struct config *config, const char *id, int64_t limit,
                         struct error *err)
{
    AUTO(cache) cache = cache_open(config, err);
    json_auto_t *reports = cache ? history_reports(cache, err) : NULL;
    json_auto_t *jobs = json_array();
    if (!reports)
        return NULL;
    for (size_t i = json_array_size(reports); i-- > 0 && json_array_size(jobs) < (size_t)limit;) {
        json_t *report = json_array_get(reports, i);
        bool is_prefetch = strcmp(json_text_at(report, "purpose"), "prefetch") == 0;
        if (id ? strcmp(json_text_at(report, "id"), id) == 0 : !is_prefetch)
            json_array_insert_new(jobs, 0, as_job(report));
    }
    json_t *reply = id && json_array_size(jobs) == 0 ? NULL : json_pack("{sO}", "jobs", jobs);
    if (!reply)
        error_set(err, ENOENT, "this machine's cache knows no job %s", id ? id : "");
    return reply;
}

static int64_t total(const json_t *job, const char *figure)
{
    int64_t sum = 0;
    size_t i;
    size_t j;
    json_t *node;
    json_t *path;
    json_array_foreach (json_object_get(job, "nodes"), i, node)
        json_array_foreach (json_object_get(node, "paths"), j, path)
            sum += json_int_at(path, figure);
    return sum;
}

static size_t print_problems(const json_t *node, bool counts_only)
{
    const json_t *warnings = json_object_get(node, "warnings");
    const char *const errors[] = {"failure", "error"};
    size_t count = json_array_size(warnings);
    for (size_t i = 0; !counts_only && i < count; i++)
        cli_print_bytes("    warning: ", json_array_get(warnings, i), "\n");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        const json_t *text = json_object_get(node, errors[i]);
        count += json_is_string(text);
        if (json_is_string(text) && !counts_only)
            cli_print_bytes("    error: ", text, "\n");
    }
    return count;
}

static const char *const tickets[] = {"recall", "archive"};

static bool is_recalling(const json_t *job)
{
    const json_t *recall = json_object_get(job, "recall");
    return recall && strcmp(json_text_at(job, "state"), "pending") == 0 &&
           strcmp(json_text_at(recall, "state"), "done") != 0;
}

static void print_ticket(const json_t *job, const char *name)
{
    AUTO_BUFFER text = {0};
    const json_t *progress = json_object_get(job, name);
    if (!progress)
        return;
    job_ticket_describe(progress, &text);
    printf("  %s: %s\n", name, buffer_text(&text));
    print_problems(progress, false);
}

static void print_row(const json_t *job)
{
    const json_t *nodes = json_object_get(job, "nodes");
    size_t problems = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        problems += print_problems(json_array_get(nodes, i), true);
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        problems += print_problems(json_object_get(job, tickets[i]), true);
    printf("%-12s %-10s %-17s %5zu %10s %10s %8zu  %s\n", json_text_at(job, "id"),
           json_text_at(job, "user"), json_text_at(job, "state"), json_array_size(nodes),
           units_size(total(job, "copied_bytes")).text,
           units_size(total(job, "written_bytes")).text, problems,
           units_moment(json_int_at(job, "created_at")).text);
    if (is_recalling(job))
        print_ticket(job, "recall");
}

static void print_path(const json_t *path)
{
    printf("    %-3s ", json_text_at(path, "mode"));
    cli_print_bytes("", json_object_get(path, "path"), "");
    const char *placement = json_text_at(path, "placement");
    if (strcmp(placement, "local") != 0) {
        puts(strcmp(placement, "shared") == 0 ? ": on the shared file system" : "");
        return;
    }
    printf(": %lld files (%s), copied %lld (%s) in %s", (long long)json_int_at(path, "files"),
           units_size(json_int_at(path, "bytes")).text,
           (long long)json_int_at(path, "copied_files"),
           units_size(json_int_at(path, "copied_bytes")).text,
           units_duration(json_int_at(path, "stage_ms")).text);
    if (json_is_true(json_object_get(path, "attached")))
        fputs(", to PCC", stdout);
    if (json_int_at(path, "peer_files") > 0)
        printf(", %lld of them from other nodes", (long long)json_int_at(path, "peer_files"));
    if (json_is_true(json_object_get(path, "written_back")))
        printf("; wrote back %lld (%s), removed %lld, conflicts %lld",
               (long long)json_int_at(path, "written_files"),
               units_size(json_int_at(path, "written_bytes")).text,
               (long long)json_int_at(path, "deleted_files"),
               (long long)json_int_at(path, "conflicts"));
    putchar('\n');
}

static void print_paths(const json_t *holder)
{
    const json_t *paths = json_object_get(holder, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        print_path(json_array_get(paths, i));
}

static void print_prefetch(const json_t *prefetch)
{
    const json_t *nodes = json_object_get(prefetch, "nodes");
    if (json_int_at(prefetch, "start_at") > 0)
        printf("  planned to start at %s\n", units_moment(json_int_at(prefetch, "start_at")).text);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        cli_print_bytes("  prefetch to ", json_object_get(json_array_get(nodes, i), "name"), ": ");
        puts(json_text_at(json_array_get(nodes, i), "state"));
    }
}

static void print_detail(const json_t *job)
{
    const json_t *nodes = json_object_get(job, "nodes");
    const char *purpose = json_text_at(json_array_get(nodes, 0), "purpose");
    if (*purpose && strcmp(purpose, "run") != 0)
        printf("%s for ", purpose);
    printf("job %s of %s, run %lld: %s\n", json_text_at(job, "id"), json_text_at(job, "user"),
           (long long)json_int_at(job, "restarts") + 1, json_text_at(job, "state"));
    if (json_array_size(nodes) == 0)
        print_paths(job);
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        print_ticket(job, tickets[i]);
    print_prefetch(json_object_get(job, "prefetch"));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        cli_print_bytes("  on ", json_object_get(node, "name"), ": ");
        puts(json_text_at(node, "state"));
        print_paths(node);
        print_problems(node, false);
    }
    jobs_print_time(job);
}

int cmd_jobs(struct cli *cli)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"local", no_argument, NULL, 'l'},
                                            {"limit", required_argument, NULL, 'n'},
                                            CLI_HELP,
                                            {0}};
    bool as_json = false;
    bool is_local = false;
    int64_t limit = USUAL_LIMIT;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if (option == 'n')
            limit = cli_count(cli, "--limit", optarg, LIMIT_JOBS_LISTED);
        as_json = as_json || option == 'j';
        is_local = is_local || option == 'l';
    }
    if (cli->argc - optind > 1)
        return cli_usage(cli, "jobs takes at most one id");
    const char *id = cli->argv[optind];
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;

    struct error err;
    is_local = is_local || (id && text_starts_with(id, "run-")) || !contact_is_possible(config);
    json_auto_t *reply =
        is_local ? ask_cache(config, id, limit, &err) : ask_manager(config, id, limit, &err);
    if (!reply)
        return cli_fail_by_code(&err);
    const json_t *jobs = json_object_get(reply, "jobs");
    if (as_json)
        cli_print_json(reply);
    else if (!id)
        printf("%-12s %-10s %-17s %5s %10s %10s %8s  %s\n", "JOB", "USER", "STATE", "NODES",
               "COPIED", "WRITTEN", "PROBLEMS", "SINCE");
    for (size_t i = 0; !as_json && i < json_array_size(jobs); i++)
        (id ? print_detail : print_row)(json_array_get(jobs, i));
    return EXIT_SUCCESS;
}
