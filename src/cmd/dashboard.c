#include "cmd/request.h"

static const char help[] =
    "Usage: millrace dashboard [--json]\n"
    "Prints a link that signs you in to the manager's pages. It works once, within five minutes.\n"
    "\n"
    "  --json  print the result as JSON\n";

int cmd_dashboard(struct cli *cli)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, CLI_HELP, {0}};
    const struct client_request request = {"POST", "/v1/sign-in-links", NULL, REQUEST_TIMEOUT_MS};
    bool as_json = false;
    cli->help = help;
    while (cli_option(cli, ":h", options) != -1)
        as_json = true;
    if (optind < cli->argc)
        return cli_usage(cli, "dashboard takes no arguments");
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;

    struct error err;
    json_auto_t *link = request_manager(config, &request, "there is no dashboard", &err);
    if (!link)
        return cli_fail(&err, EXIT_FAILURE);
    if (as_json)
        cli_print_json(link);
    else
        cli_print_bytes("", json_object_get(link, "url"), "\n");
    return EXIT_SUCCESS;
}
