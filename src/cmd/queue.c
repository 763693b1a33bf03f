#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "base/user.h"
#include "cmd/request.h"
#include "cmd/sheet.h"
#include "queue/ticket.h"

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

static uint64_t number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_int_at(object, key);
}

static struct shown show_wait(int64_t ms)
{
    return ms < 0 ? (struct shown){"-"} : units_duration(ms);
}

static void print_summary(const json_t *queue)
{
    printf("%lld request%s queued, %lld running, %s", (long long)json_int_at(queue, "depth"),
           cli_plural(json_int_at(queue, "depth")), (long long)json_int_at(queue, "running"),
           units_size(json_int_at(queue, "bytes")).text);
    if (json_int_at(queue, "tickets") > 0 || json_int_at(queue, "depth") > 0)
        printf("; the oldest has waited %s",
               units_duration(json_int_at(queue, "oldest_wait_ms")).text);
    putchar('\n');
    for (const char *const *verb = ticket_verbs; *verb; verb++) {
        const json_t *rate = json_object_get(json_object_get(queue, "rates"), *verb);
        double requests = json_number_value(json_object_get(rate, "requests_per_second"));
        double bytes = json_number_value(json_object_get(rate, "bytes_per_second"));
        if (requests > 0 || bytes > 0)
            printf("%s: %.1f requests/s, %s/s\n", *verb, requests, units_size((int64_t)bytes).text);
    }
    const json_t *alerts = json_object_get(queue, "alerts");
    for (size_t i = 0; i < json_array_size(alerts); i++)
        cli_print_bytes("ALERT: ", json_object_get(json_array_get(alerts, i), "text"), "\n");
}

static const struct column ticket_columns[] = {{"id", "TICKET", COLUMN_TEXT},
                                               {"user", "USER", COLUMN_TEXT},
                                               {"verb", "VERB", COLUMN_TEXT},
                                               {"for", "FOR", COLUMN_TEXT},
                                               {"state", "STATE", COLUMN_TEXT},
                                               {"queued", "QUEUED", COLUMN_NUMBER},
                                               {"size", "SIZE", COLUMN_SIZE},
                                               {"done", "DONE", COLUMN_NUMBER},
                                               {"failed", "FAILED", COLUMN_NUMBER},
                                               {"waited", "WAITED", COLUMN_TEXT},
                                               {"left", "LEFT (EST.)", COLUMN_TEXT},
                                               {"path", "PATH", COLUMN_TEXT},
                                               {0}};

static void print_ticket(struct sheet *sheet, const struct config *config, const json_t *object)
{
    struct error ignored;
    AUTO_TICKET ticket = {0};
    fields_from_json(ticket_fields, object, &ticket, &ignored);
    AUTO_FREE char *id = text_format(&ignored, "%lld", (long long)ticket.id);
    AUTO_FREE char *user = user_name((uid_t)ticket.uid, &ignored);
    AUTO_FREE char *path = path_join(config->filesystem.path ? config->filesystem.path : "",
                                     ticket.scope ? ticket.scope : "", &ignored);
    bool is_paused = ticket.problem && !ticket_is_settled(&ticket);
    struct shown waited =
        show_wait((ticket.ended_at ? ticket.ended_at : clock_wall_ms()) - ticket.submitted_at);
    struct shown left = show_wait(ticket.estimate_ms);
    sheet->has_failed |= !id || !user || !path;
    if (!sheet->has_failed)
        sheet_row(sheet, (union cell[]){{id},
                                        {user},
                                        {ticket_verbs[ticket.verb]},
                                        {ticket.label                        ? ticket.label
                                         : ticket.urgency == URGENCY_BLOCKED ? "urgent"
                                                                             : "-"},
                                        {is_paused ? "paused" : json_text_at(object, "state")},
                                        {.number = (uint64_t)ticket.queued},
                                        {.number = (uint64_t)ticket.bytes_queued},
                                        {.number = (uint64_t)ticket.moved},
                                        {.number = (uint64_t)ticket.failed},
                                        {waited.text},
                                        {left.text},
                                        {path}});
}

static void print_reader(struct sheet *sheet, const json_t *reader)
{
    struct error ignored;
    AUTO_FREE char *user = user_name((uid_t)json_int_at(reader, "uid"), &ignored);
    AUTO_FREE char *path = json_to_bytes(json_object_get(reader, "path"), &ignored);
    struct shown waited = show_wait(clock_wall_ms() - json_int_at(reader, "since"));
    sheet->has_failed |= !user || !path;
    if (!sheet->has_failed)
        sheet_row(sheet, (union cell[]){{"-"},
                                        {user},
                                        {"restore"},
                                        {"a blocked process"},
                                        {"working"},
                                        {.number = 1},
                                        {.number = number_at(reader, "size")},
                                        {.number = 0},
                                        {.number = 0},
                                        {waited.text},
                                        {"-"},
                                        {path}});
}

static void print_tickets(struct sheet *sheet, const struct config *config, const json_t *queue)
{
    const json_t *readers = json_object_get(queue, "readers");
    const json_t *open = json_object_get(queue, "open");
    if (json_array_size(readers) + json_array_size(open) == 0)
        return;
    sheet_begin(sheet, "open", ticket_columns);
    for (size_t i = 0; i < json_array_size(readers); i++)
        print_reader(sheet, json_array_get(readers, i));
    for (size_t i = 0; i < json_array_size(open); i++)
        print_ticket(sheet, config, json_array_get(open, i));
    sheet_end(sheet);
    if (number_at(queue, "tickets") > json_array_size(open))
        printf("and %llu more\n",
               (unsigned long long)(number_at(queue, "tickets") - json_array_size(open)));
}

static void print_users(struct sheet *sheet, const json_t *users)
{
    static const struct column columns[] = {
        {"user", "USER", COLUMN_TEXT},      {"tickets", "TICKETS", COLUMN_NUMBER},
        {"depth", "QUEUED", COLUMN_NUMBER}, {"bytes", "SIZE", COLUMN_SIZE},
        {"wait", "OLDEST", COLUMN_TEXT},    {0}};
    if (json_array_size(users) < 2)
        return;
    sheet_begin(sheet, "users", columns);
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *sums = json_array_get(users, i);
        AUTO_FREE char *user = user_name((uid_t)json_int_at(sums, "uid"), &(struct error){0});
        struct shown wait = show_wait(json_int_at(sums, "oldest_wait_ms"));
        sheet_row(sheet, (union cell[]){{user ? user : "?"},
                                        {.number = number_at(sums, "tickets")},
                                        {.number = number_at(sums, "depth")},
                                        {.number = number_at(sums, "bytes")},
                                        {wait.text}});
    }
    sheet_end(sheet);
}

static void print_movers(struct sheet *sheet, const json_t *movers)
{
    static const struct column columns[] = {{"name", "MOVER", COLUMN_TEXT},
                                            {"slots", "SLOTS", COLUMN_NUMBER},
                                            {"leases", "LEASES", COLUMN_NUMBER},
                                            {"state", "STATE", COLUMN_TEXT},
                                            {0}};
    if (json_array_size(movers) == 0)
        return;
    sheet_begin(sheet, "movers", columns);
    for (size_t i = 0; i < json_array_size(movers); i++) {
        const json_t *mover = json_array_get(movers, i);
        AUTO_FREE char *name = json_to_bytes(json_object_get(mover, "name"), &(struct error){0});
        bool is_busy = number_at(mover, "leases") > 0;
        const char *state = json_is_true(json_object_get(mover, "is_drained"))
                                ? (is_busy ? "draining" : "drained")
                                : (is_busy ? "busy" : "idle");
        sheet_row(sheet, (union cell[]){{name ? name : "?"},
                                        {.number = number_at(mover, "slots")},
                                        {.number = number_at(mover, "leases")},
                                        {state}});
    }
    sheet_end(sheet);
}

static void print_one(struct sheet *sheet, const struct config *config, const json_t *ticket)
{
    const json_t *failures = json_object_get(ticket, "failures");
    sheet_begin(sheet, "open", ticket_columns);
    print_ticket(sheet, config, ticket);
    sheet_end(sheet);
    if (json_is_string(json_object_get(ticket, "problem")))
        cli_print_bytes("", json_object_get(ticket, "problem"), "\n");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        cli_print_bytes("", json_object_get(json_array_get(failures, i), "path"), ": ");
        cli_print_bytes("", json_object_get(json_array_get(failures, i), "error"), "\n");
    }
}

static int show(const struct view *view, struct error *err)
{
    AUTO_FREE char *target = view->ticket
                                 ? text_format(err, "/v1/tickets/%lld", (long long)view->ticket)
                                 : text_format(err, "/v1/queue");
    json_auto_t *reply = target ? ask(view->config, target, NULL, err) : NULL;
    struct sheet sheet = {.format = SHEET_TEXT};
    if (view->watches && !view->as_json)
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
    if (!reply)
        return -1;
    if (view->as_json && view->watches) {
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
    } else if (view->as_json) {
        cli_print_json(reply);
    } else if (view->ticket) {
        print_one(&sheet, view->config, reply);
    } else {
        print_summary(reply);
        sheet.members = 1;
        print_tickets(&sheet, view->config, reply);
        print_users(&sheet, json_object_get(reply, "users"));
        print_movers(&sheet, json_object_get(reply, "movers"));
    }
    return sheet_finish(&sheet, err);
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
    if (client_init(&err) < 0 ||
        (action ? change_mover(config, action, cli->argv[optind + 1], drains && waits, &err)
                : (view.watches ? watch : show)(&view, &err)) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}
