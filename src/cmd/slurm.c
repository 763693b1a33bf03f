#include <string.h>
#include <syslog.h>

#include "cmd/request.h"
#include "cmd/script.h"
#include "slurm/explain.h"
#include "slurm/hooks.h"
#include "slurm/install.h"
#include "slurm/named.h"
#include "slurm/overview.h"
#include "slurm/query.h"
#include "slurm/suspend.h"

static const char help[] =
    "Usage: millrace slurm COMMAND\n"
    "\n"
    "  install [--dir DIR]  write the shims beside slurm.conf, which is in DIR, at $SLURM_CONF or\n"
    "                       in /etc/slurm, and print the lines that it needs\n"
    "  status [--json]      count jobs and prefetches by state, as `scontrol show bbstat` does\n"
    "  claims [--json]      list what jobs have named, which is neither released nor purged\n"
    "  suspend NODES        run the site's suspend_program for each node, once it holds no output\n"
    "\n"
    "The shims themselves run `millrace slurm hook` and `millrace slurm submitted`.\n";

enum { STATUS_MS = 20000 };

static int install(const struct config *config, const char *dir)
{
    AUTO_BUFFER out = {0};
    struct error err;
    AUTO_FREE char *usual = config_slurm_directory(&err);
    int result = usual ? install_shims(config, dir ? dir : usual, &out, &err) : -1;
    fputs(buffer_text(&out), stdout);
    return result < 0 ? cli_fail(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}

static int hook(const struct config *config, char *const *words)
{
    struct error err;
    query_init();
    if (hooks_run(config, words[0], words[1], words[2], &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}

/* Runs in sbatch, as the user, who can look at paths where slurmctld must not. What is wrong with
 * the text itself is for job_submit.lua to say. */
static int submitted(const char *file, bool is_elsewhere)
{
    AUTO_DIRECTIVES directives = {0};
    AUTO_STRINGS warnings = {0};
    AUTO_FREE char *work_dir = NULL;
    struct error ignored;
    /* These would describe the job that is submitting, not the new one. */
    const char *const inherited[] = {"SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_ARRAY_JOB_ID",
                                     "SLURM_ARRAY_TASK_ID"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        unsetenv(inherited[i]);
    if (script_load(file, &directives, &work_dir, &ignored) == 0)
        explain_obstacles(file, &directives, is_elsewhere ? NULL : work_dir, &warnings, &ignored);
    for (size_t i = 0; i < warnings.count; i++)
        cli_warning_line(NULL, warnings.items[i]);
    return EXIT_SUCCESS;
}

static int status(const struct config *config, bool as_json)
{
    AUTO_BUFFER text = {0};
    struct error err;
    struct client_request request = {"GET", "/v1/status", NULL, STATUS_MS};
    json_auto_t *totals = request_manager(config, &request, "new jobs are not staged", &err);
    if (!totals)
        return cli_fail(&err, EXIT_FAILURE);
    overview_describe(totals, &text);
    if (as_json)
        cli_print_json(totals);
    else
        printf("%sFor your own jobs, run: millrace jobs\n", buffer_text(&text));
    return EXIT_SUCCESS;
}

static int claims(const struct config *config, bool as_json)
{
    struct error err;
    query_init();
    json_auto_t *list = named_by_jobs(config, &err);
    if (!list)
        return cli_fail(&err, EXIT_FAILURE);
    json_auto_t *answer = json_pack("{sO}", "claims", list);
    if (as_json)
        cli_print_json(answer);
    for (size_t i = 0; !as_json && i < json_array_size(list); i++) {
        printf("%-12s", json_text_at(json_array_get(list, i), "job"));
        cli_print_bytes(" ", json_object_get(json_array_get(list, i), "path"), "\n");
    }
    return EXIT_SUCCESS;
}

static void to_syslog(void *unused, const char *text)
{
    syslog(LOG_DAEMON | LOG_WARNING, "%s", text);
}

/* Slurm kills its SuspendProgram after a while, so the wait goes on in a session of its own. */
static int suspend(const struct config *config, const char *node_list)
{
    AUTO_RUN_RECORD nodes = {0};
    struct error err;
    query_init();
    if (suspend_begin(config, node_list, &nodes, &err) < 0)
        return cli_fail_by_code(&err);
    int result = suspend_clear_nodes(config, &nodes, &err) < 0 ? cli_fail(&err, EXIT_FAILURE) : 0;
    const struct reporter listeners[] = {cli_warnings, {to_syslog, NULL}};
    for (size_t i = 0; i < nodes.post_count * COUNT_OF(listeners); i++) {
        const struct post *post = &nodes.posts[i / COUNT_OF(listeners)];
        report(&listeners[i % COUNT_OF(listeners)], "%s stays on for now: %s", post->name,
               post->problem ? post->problem : "it may hold output");
    }
    if (nodes.post_count > 0 && daemon(0, 0) < 0) {
        error_sys(&err, "cannot go on in the background");
        return cli_fail(&err, EXIT_FAILURE);
    }
    suspend_when_clear(config, &nodes, &listeners[1]);
    return result;
}

int cmd_slurm(struct cli *cli)
{
    static const struct option options[] = {{"dir", required_argument, NULL, 'd'},
                                            {"elsewhere", no_argument, NULL, 'e'},
                                            {"json", no_argument, NULL, 'j'},
                                            CLI_HELP,
                                            {0}};
    const char *dir = NULL;
    bool is_elsewhere = false;
    bool as_json = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if (option == 'd')
            dir = optarg;
        is_elsewhere = is_elsewhere || option == 'e';
        as_json = as_json || option == 'j';
    }
    char *const *words = cli->argv + optind;
    int count = cli->argc - optind;
    if (count == 2 && strcmp(words[0], "submitted") == 0)
        return submitted(words[1], is_elsewhere);
    bool is_install = count == 1 && strcmp(words[0], "install") == 0;
    bool is_status = count == 1 && strcmp(words[0], "status") == 0;
    bool is_suspend = count == 2 && strcmp(words[0], "suspend") == 0;
    bool is_claims = count == 1 && strcmp(words[0], "claims") == 0;
    if (!is_install && !is_status && !is_suspend && !is_claims &&
        (count != 4 || strcmp(words[0], "hook") != 0))
        return cli_usage(cli,
                         "slurm takes install, status, claims, or suspend with a list of nodes");
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;
    if (is_status)
        return status(config, as_json);
    if (is_claims)
        return claims(config, as_json);
    if (is_suspend)
        return suspend(config, words[1]);
    return is_install ? install(config, dir) : hook(config, words + 1);
}
