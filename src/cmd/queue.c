#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmd/queue_print.h"
#include "cmd/request.h"

static const char help[] =
    "Usage: millrace queue [OPTION...]\n"
    "       millrace queue drain|resume MOVER\n"
    "Shows what the manager's queue holds, how fast it goes, and who is waiting. Ordinary users "
    "see\n"
    "only their own requests. `drain` gives a mover no more work, and waits until it has none.\n"
    "\n"
    "  --watch      show it again every two seconds\n"
    "  --ticket ID  show one ticket and its failures, even if it is over\n"
    "  --no-wait    do not wait for a drained mover\n"
    "  --json       print the result as JSON, with --watch a line at a time\n";

enum { WATCH_MS = 2000, DRAIN_MS = 200 };

struct view {
    const struct config *config;
    int64_t ticket;
    bool as_json;
    bool watches;
};

static json_t *ask(const struct config *config, const char *target, const json_t *body,
                   struct error *err)
{
    const struct client_request request = {body ? "POST" : "GET", target, body, REQUEST_TIMEOUT_MS};
    json_t *reply = contact_manager(config, &request, NULL, err);
    if (!reply)
        request_explain(NULL, err);
    return reply;
}

static int show(const struct view *view, struct error *err)
{
    AUTO_FREE char *target = view->ticket
                                 ? text_format(err, "/v1/tickets/%lld", (long long)view->ticket)
                                 : text_format(err, "/v1/queue");
    json_auto_t *reply = target ? ask(view->config, target, NULL, err) : NULL;
    if (view->watches && !view->as_json)
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
    if (!reply)
        return -1;
    if (!view->as_json)
        return (view->ticket ? queue_print_ticket : queue_print)(view->config, reply, err);
    json_dumpf(reply, stdout, view->watches ? JSON_COMPACT : JSON_INDENT(2));
    putchar('\n');
    return 0;
}

/* It outlasts a manager that is restarting. */
static int watch(const struct view *view, struct error *err)
{
    for (;; clock_sleep_ms(WATCH_MS)) {
        if (show(view, err) < 0) {
            if (!client_may_retry(err))
                return -1;
            cli_warning_line(NULL, err->text);
        }
        if (fflush(stdout) != 0)
            return 0;
    }
}

static int change_mover(const struct config *config, const char *action, const char *name,
                        bool waits, struct error *err)
{
    json_auto_t *body = json_pack("{s{so}}", "mover", "name", json_bytes(name));
    AUTO_FREE char *target = text_format(err, "/v1/movers/%s", action);
    if (!body || !target)
        return error_memory(err);
    for (;; clock_sleep_ms(DRAIN_MS)) {
        json_auto_t *reply = ask(config, target, body, err);
        if (!reply || !waits || json_int_at(reply, "leases") == 0)
            return reply ? 0 : -1;
    }
}

int cmd_queue(struct cli *cli)
{
    static const struct option options[] = {{"watch", no_argument, NULL, 'w'},
                                            {"ticket", required_argument, NULL, 't'},
                                            {"no-wait", no_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'j'},
                                            CLI_HELP,
                                            {0}};
    struct view view = {0};
    bool waits = true;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        view.ticket = option == 't' ? cli_count(cli, "--ticket", optarg, INT64_MAX) : view.ticket;
        view.watches = view.watches || option == 'w';
        view.as_json = view.as_json || option == 'j';
        waits = waits && option != 'n';
    }
    const char *action = optind < cli->argc ? cli->argv[optind] : NULL;
    bool drains = action && strcmp(action, "drain") == 0;
    if (action && (cli->argc - optind != 2 || (!drains && strcmp(action, "resume") != 0)))
        return cli_usage(cli, "queue takes no arguments but `drain MOVER` or `resume MOVER`");
    AUTO(config) config = cli_config(cli);
    if (!(view.config = config))
        return EXIT_USAGE;

    struct error err;
    if ((action ? change_mover(config, action, cli->argv[optind + 1], drains && waits, &err)
                : (view.watches ? watch : show)(&view, &err)) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}
