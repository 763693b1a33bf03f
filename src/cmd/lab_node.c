#include <string.h>

#include "base/text.h"
#include "cmd/lab.h"
#include "lab/trial.h"

#define CLUSTER_HELP \
    "\n  -c, --cluster NAME  the cluster or its directory ($MILLRACE_LAB, or the only one)\n"

static const char exec_help[] =
    "Usage: millrace-lab exec [-c NAME] NODE COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs the command as root on a node, with this one's input and output, and exits as it did.\n"
    "For a group, or 'all', it runs on one node after the other until it fails.\n" CLUSTER_HELP;

static const char shell_help[] = "Usage: millrace-lab shell [-c NAME] NODE\n"
                                 "\n"
                                 "Starts root's shell on a node.\n" CLUSTER_HELP;

static const char act_help[] =
    "Usage: millrace-lab kill|restart|cut|join [-c NAME] NODE|GROUP|all\n"
    "\n"
    "  kill     cuts its power\n"
    "  restart  kills it if it runs, boots it, and starts its roles\n"
    "  cut      drops all its packets, while it still takes commands\n"
    "  join     lets them through again\n" CLUSTER_HELP;

static const char down_help[] = "Usage: millrace-lab down [[-c] NAME]\n"
                                "\n"
                                "Ends the cluster's nodes, and removes their disks.\n" CLUSTER_HELP;

/* Exits if there is no such cluster, or not `least` to `most` operands. Without `nodes`, an
 * operand may name the cluster. */
static struct cluster *open_named(struct cli *cli, const char *help, int least, int most,
                                  struct strings *nodes)
{
    static const struct option options[] = {
        {"cluster", required_argument, NULL, 'c'}, CLI_HELP, {0}};
    const char *name = NULL;
    struct error err;
    cli->help = help;
    while (cli_option(cli, most > 1 ? "+:c:h" : ":c:h", options) != -1)
        name = optarg;
    if (!nodes && !name && optind < cli->argc)
        name = cli->argv[optind++];
    if (cli->argc - optind < least || cli->argc - optind > most)
        exit(cli_usage(cli, "name %s",
                       (const char *[]){"one cluster", "one node", "a node and a command"}[least]));
    struct cluster *cluster = cluster_open(name, &err);
    if (cluster && (!nodes || cluster_find(cluster, cli->argv[optind], nodes, &err) == 0))
        return cluster;
    if (cluster)
        cluster_close(cluster);
    exit(lab_fail(err.text, STATUS_ERROR));
}

int lab_exec(struct cli *cli)
{
    struct error err;
    AUTO_STRINGS nodes = {0};
    AUTO(cluster) cluster = open_named(cli, exec_help, 2, cli->argc + 2, &nodes);
    char **argv = cli->argv + optind + 1;
    if (strcmp(*argv, "--") == 0 && !*++argv)
        return cli_usage(cli, "name a command");
    const struct command command = {.argv = (const char *const *)argv, .fds = {0, 1, 2}};
    int status = 0;
    for (size_t i = 0; status == 0 && i < nodes.count; i++)
        status = cluster_exec(cluster, nodes.items[i], &command, &err);
    return status < 0 ? lab_fail(err.text, STATUS_ERROR) : status;
}

int lab_shell(struct cli *cli)
{
    struct error err;
    AUTO_STRINGS nodes = {0};
    AUTO(cluster) cluster = open_named(cli, shell_help, 1, 1, &nodes);
    AUTO_FREE char *terminal = text_format(&err, "TERM=%s", getenv("TERM") ?: "dumb");
    if (nodes.count > 1)
        return cli_usage(cli, "name one node, such as %s", nodes.items[0]);
    const struct command command = {
        .argv = WORDS("sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"),
        .environment = WORDS(terminal),
        .fds = {0, 1, 2},
        .wants_terminal = isatty(STDIN_FILENO),
    };
    int status = cluster_exec(cluster, nodes.items[0], &command, &err);
    return status < 0 ? lab_fail(err.text, STATUS_ERROR) : status;
}

int lab_act(struct cli *cli)
{
    struct error err;
    AUTO_STRINGS nodes = {0};
    AUTO(cluster) cluster = open_named(cli, act_help, 1, 1, &nodes);
    enum action action = ACTION_KILL;
    while (strcmp(step_action_names[action], cli->name) != 0)
        action++;
    int status = 0;
    for (size_t i = 0; status == 0 && i < nodes.count; i++)
        status = cluster_act(cluster, nodes.items[i], action, &err);
    return status < 0 ? lab_fail(err.text, STATUS_ERROR) : status;
}

int lab_down(struct cli *cli)
{
    struct error err;
    AUTO(cluster) cluster = open_named(cli, down_help, 0, 0, NULL);
    return cluster_down(cluster, &err) < 0 ? lab_fail(err.text, STATUS_ERROR) : EXIT_SUCCESS;
}
