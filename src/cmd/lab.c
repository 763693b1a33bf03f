#include "cmd/lab.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

static const char help[] = "Usage: millrace-lab COMMAND [ARGUMENT...]\n"
                           "\n"
                           "  run      build the cluster that a file describes, and run its test\n"
                           "  compare  run the test without the patches and with them\n"
                           "  check    read a file, and list its nodes\n"
                           "\n"
                           "  up       start a cluster, and leave it running\n"
                           "  shell    start a shell on a node\n"
                           "  exec     run a command on a node\n"
                           "  kill     cut a node's power\n"
                           "  restart  start a node afresh, with its disks as they are\n"
                           "  cut      take a node off the network\n"
                           "  join     put it back\n"
                           "  down     end a cluster\n"
                           "\n"
                           "  cache    list, prune or update the cached layers\n"
                           "\n"
                           "  -V, --version  print the version\n"
                           "\n"
                           "Each command takes --help.\n";

int lab_fail(const char *text, int status)
{
    AUTO_FREE char *copy = strdup(text);
    char *rest = copy;
    cli_error_line(NULL, copy ? strsep(&rest, "\n") : text);
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            text_print_line(stderr, "  ", line);
    return status;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"version", no_argument, NULL, 'V'}, CLI_HELP, {0}};
    static const struct cli_command commands[] = {
        {"run", lab_run},     {"compare", lab_compare}, {"check", lab_check}, {"up", lab_up},
        {"shell", lab_shell}, {"exec", lab_exec},       {"kill", lab_act},    {"restart", lab_act},
        {"cut", lab_act},     {"join", lab_act},        {"down", lab_down},   {"cache", lab_cache},
    };
    struct cli cli = {.name = "", .help = help, .argc = argc, .argv = argv};
    if (cli_option(&cli, "+:Vh", options) == 'V')
        return puts("millrace-lab " MILLRACE_VERSION) < 0;
    /* Layers are for all who can read the cache, and a cluster's sockets for its owner alone. */
    umask(022);
    return cli_dispatch(&cli, commands, COUNT_OF(commands));
}
