#include <string.h>

#include "cmd/cli.h"
#include "cmd/script.h"
#include "slurm/explain.h"
#include "slurm/hooks.h"
#include "slurm/install.h"
#include "slurm/query.h"

static const char help[] =
    "Usage: millrace slurm install [--dir DIR]\n"
    "Writes the Lua shims, burst_buffer.conf and a line of plugstack.conf beside slurm.conf, "
    "keeping\n"
    "what the site has there, and prints the lines for slurm.conf.\n"
    "\n"
    "  --dir DIR  where slurm.conf is, if not at $SLURM_CONF or in /etc/slurm\n"
    "\n"
    "The shims themselves run `millrace slurm hook` and `millrace slurm submitted`.\n";

static int install(const struct config *config, const char *dir)
{
    AUTO_BUFFER out = {0};
    struct error err;
    AUTO_FREE char *usual = query_config_directory(&err);
    int result = usual ? install_shims(config, dir ? dir : usual, &out, &err) : -1;
    fputs(buffer_text(&out), stdout);
    return result < 0 ? cli_fail(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}

static int hook(const struct config *config, char *const *words)
{
    struct error err;
    query_init();
    if (client_init(&err) < 0 || hooks_run(config, words[0], words[1], words[2], &err) < 0)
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

int cmd_slurm(struct cli *cli)
{
    static const struct option options[] = {{"dir", required_argument, NULL, 'd'},
                                            {"elsewhere", no_argument, NULL, 'e'},
                                            CLI_HELP,
                                            {0}};
    const char *dir = NULL;
    bool is_elsewhere = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if (option == 'd')
            dir = optarg;
        is_elsewhere = is_elsewhere || option == 'e';
    }
    char *const *words = cli->argv + optind;
    int count = cli->argc - optind;
    if (count == 2 && strcmp(words[0], "submitted") == 0)
        return submitted(words[1], is_elsewhere);
    bool is_install = count == 1 && strcmp(words[0], "install") == 0;
    if (!is_install && (count != 4 || strcmp(words[0], "hook") != 0))
        return cli_usage(cli, "slurm takes one command: install");
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;
    return is_install ? install(config, dir) : hook(config, words + 1);
}
