#include "cmd/request.h"
#include "fs/fs.h"
#include "queue/ask.h"

static const char help[] =
    "Usage: millrace cancel [OPTION...] [PATH...]\n"
    "Takes your requests at and below each PATH out of the manager's queue, and stops those that\n"
    "have begun. Root cancels everybody's.\n"
    "\n"
    "  --ticket ID  only this ticket's or, with no PATH, all of it\n"
    "  --json       print the result as JSON\n";

static int locate_all(const struct cli *cli, const struct config *config, struct strings *paths,
                      struct error *err)
{
    for (int i = optind; i < cli->argc; i++) {
        if (!config->filesystem.path)
            return error_set(err, EINVAL,
                             "no file system is configured; name a ticket with --ticket");
        AUTO_FREE char *path = fs_locate(config->filesystem.path, cli->argv[i], err);
        if (!path || strings_add(paths, path, err) < 0)
            return -1;
    }
    return 0;
}

int cmd_cancel(struct cli *cli)
{
    static const struct option options[] = {
        {"ticket", required_argument, NULL, 't'}, {"json", no_argument, NULL, 'j'}, CLI_HELP, {0}};
    int64_t id = 0;
    bool as_json = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        id = option == 't' ? cli_count(cli, "--ticket", optarg, INT64_MAX) : id;
        as_json = as_json || option == 'j';
    }
    if (optind == cli->argc && id == 0)
        return cli_usage(cli, "cancel takes paths, or --ticket");
    AUTO(config) config = cli_config(cli);
    AUTO_STRINGS paths = {0};
    struct error err;
    if (!config)
        return EXIT_USAGE;
    if (locate_all(cli, config, &paths, &err) < 0)
        return cli_fail_by_code(&err);

    int tickets = ask_cancel(config, id, paths.count > 0 ? &paths : NULL, &err);
    if (tickets < 0)
        request_explain(NULL, &err);
    if (tickets == 0)
        error_set(&err, ENOENT, "nothing of that is queued%s", geteuid() == 0 ? "" : " for you");
    if (tickets <= 0)
        return cli_fail(&err, EXIT_FAILURE);
    json_auto_t *result = json_pack("{si}", "tickets", tickets);
    if (as_json)
        cli_print_json(result);
    else
        printf("cancelled in %d ticket%s\n", tickets, cli_plural(tickets));
    return EXIT_SUCCESS;
}
