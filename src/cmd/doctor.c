#include "doctor/doctor.h"

#include <string.h>

#include "base/io.h"
#include "cmd/cli.h"
#include "net/client.h"
#include "slurm/query.h"

static const char help[] =
    "Usage: millrace doctor [OPTION...]\n"
    "Checks the installation, and says how to mend what is wrong. Run it as root on the "
    "controller.\n"
    "\n"
    "  --mds HOST     ask this Lustre metadata server, by ssh; may be repeated\n"
    "  --bundle FILE  also write a report for a bug, with no secrets in it\n"
    "  --json         print the result as JSON\n";

enum { NODES_NAMED = 4 };

static void print_nodes(const json_t *nodes)
{
    size_t count = json_array_size(nodes);
    for (size_t i = 0; i < count && i < NODES_NAMED; i++)
        cli_print_bytes(i ? ", " : "on ", json_array_get(nodes, i), "");
    if (count > NODES_NAMED)
        printf(" and %zu more", count - NODES_NAMED);
    fputs(count ? ": " : "", stdout);
}

static void print_finding(const json_t *finding)
{
    const char *status = json_text_at(finding, "status");
    printf("%-8s %-13s ", strcmp(status, "problem") == 0 ? "PROBLEM" : status,
           json_text_at(finding, "check"));
    print_nodes(json_object_get(finding, "nodes"));
    cli_print_bytes("", json_object_get(finding, "text"), "");
    if (json_object_get(finding, "cause"))
        cli_print_bytes(": ", json_object_get(finding, "cause"), "");
    if (json_object_get(finding, "fix"))
        cli_print_bytes("\n                       fix: ", json_object_get(finding, "fix"), "");
    putchar('\n');
}

static int count_status(const json_t *findings, const char *status)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        count += strcmp(json_text_at(json_array_get(findings, i), "status"), status) == 0;
    return count;
}

static int print_findings(json_t *findings, bool as_json)
{
    int problems = count_status(findings, "problem"), warnings = count_status(findings, "warning");
    json_auto_t *all =
        json_pack("{si si sO}", "problems", problems, "warnings", warnings, "findings", findings);
    for (size_t i = 0; !as_json && i < json_array_size(findings); i++)
        print_finding(json_array_get(findings, i));
    if (as_json)
        cli_print_json(all);
    else
        printf("\n%d problem%s, %d warning%s\n", problems, cli_plural(problems), warnings,
               cli_plural(warnings));
    return problems > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Root may name a file in /tmp, so one that is there is never opened. */
static int write_bundle(const char *file, const struct config *config, const json_t *findings,
                        struct error *err)
{
    json_auto_t *bundle = doctor_bundle(config, findings, err);
    if (!bundle)
        return -1;
    AUTO_FD int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || json_dumpfd(bundle, fd, JSON_INDENT(2)) < 0 || io_write(fd, "\n", 1) < 0)
        return error_sys(err, "cannot write the report to %s", file);
    return 0;
}

int cmd_doctor(struct cli *cli)
{
    static const struct option options[] = {{"mds", required_argument, NULL, 'm'},
                                            {"bundle", required_argument, NULL, 'b'},
                                            {"json", no_argument, NULL, 'j'},
                                            CLI_HELP,
                                            {0}};
    AUTO_STRINGS servers = {0};
    struct error err;
    const char *bundle = NULL;
    bool as_json = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if (option == 'm' && strings_add(&servers, optarg, &err) < 0)
            return cli_fail(&err, EXIT_FAILURE);
        bundle = option == 'b' ? optarg : bundle;
        as_json = as_json || option == 'j';
    }
    if (optind < cli->argc)
        return cli_usage(cli, "doctor takes no arguments");
    query_init();
    AUTO(config) config = config_load(cli->config_file, &err);
    json_auto_t *findings =
        config ? doctor_examine(config, &servers, &err) : doctor_examine_failure(&err);
    if (!findings)
        return cli_fail(&err, EXIT_FAILURE);
    int status = print_findings(findings, as_json);
    if (bundle && write_bundle(bundle, config, findings, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return config ? status : EXIT_USAGE;
}
