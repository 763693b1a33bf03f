#include "base/clock.h"
#include "base/units.h"
#include "cmd/request.h"

/* How long --wait gives a manager that has only just been started. */
enum { STARTING_MS = 10000 };

static const char help[] =
    "Usage: millrace feed [OPTION...]\n"
    "Shows whether the manager follows the file system, and how far behind the catalog is.\n"
    "\n"
    "  --wait  first wait until the catalog has all that has changed by now\n"
    "  --json  print the result as JSON\n";

static void print_text(const json_t *feed, const char *key, const char *label)
{
    if (json_is_string(json_object_get(feed, key)))
        cli_print_bytes(label, json_object_get(feed, key), "\n");
}

static void print_feed(const json_t *feed)
{
    const char *source = json_text_at(feed, "source");
    bool is_live = json_is_true(json_object_get(feed, "live"));
    bool is_known = json_is_integer(json_object_get(feed, "behind_ms"));
    int64_t scanned_at = json_int_at(feed, "scanned_at");
    print_text(feed, "path", "file system  ");
    printf("feed         %s%s%s\n", is_live ? "live" : "not live", *source ? ", by " : "", source);
    print_text(feed, "reason", "reason       ");
    print_text(feed, "problem", "problem      ");
    printf("behind       %s\n",
           is_known ? units_duration(json_int_at(feed, "behind_ms")).text : "not known yet");
    printf("last scan    %s%s\n", scanned_at ? units_moment(scanned_at).text : "none yet",
           json_is_true(json_object_get(feed, "scanning")) ? "; one is under way" : "");
    if (is_live)
        printf("changes      %lld applied, %lld waiting\noverflows    %lld\n",
               (long long)json_int_at(feed, "applied"), (long long)json_int_at(feed, "waiting"),
               (long long)json_int_at(feed, "overflows"));
}

int cmd_feed(struct cli *cli)
{
    static const struct option options[] = {
        {"wait", no_argument, NULL, 'w'}, {"json", no_argument, NULL, 'j'}, CLI_HELP, {0}};
    struct client_request request = {"GET", "/v1/feed", NULL, REQUEST_TIMEOUT_MS};
    bool as_json = false;
    int64_t give_up = 0;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if (option == 'w') {
            request = (struct client_request){"POST", "/v1/feed/wait", NULL, 0};
            give_up = clock_steady_ms() + STARTING_MS;
        }
        as_json = as_json || option == 'j';
    }
    if (optind < cli->argc)
        return cli_usage(cli, "feed takes no arguments");
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;

    struct error err;
    json_auto_t *feed = NULL;
    for (int64_t pause = 50;
         !(feed = request_manager(config, &request, "nothing follows the file system", &err));
         clock_back_off(&pause, 500))
        if (!client_may_retry(&err) || clock_steady_ms() >= give_up)
            return cli_fail(&err, EXIT_FAILURE);
    if (as_json)
        cli_print_json(feed);
    else
        print_feed(feed);
    return json_is_string(json_object_get(feed, "problem")) ? EXIT_FAILURE : EXIT_SUCCESS;
}
