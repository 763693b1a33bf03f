#include <string.h>

#include "base/host.h"
#include "base/text.h"
#include "base/user.h"
#include "cache/history.h"
#include "cmd/jobs_print.h"
#include "cmd/request.h"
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
        jobs_print_table(jobs);
    else
        for (size_t i = 0; i < json_array_size(jobs); i++)
            jobs_print_detail(json_array_get(jobs, i));
    return EXIT_SUCCESS;
}
