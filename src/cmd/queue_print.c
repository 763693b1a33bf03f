#include "cmd/queue_print.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "base/user.h"
#include "cmd/cli.h"
#include "cmd/sheet.h"
#include "queue/ticket.h"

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

int queue_print(const struct config *config, const json_t *queue, struct error *err)
{
    /* The summary counts as a table, so that a blank line follows it. */
    struct sheet sheet = {.format = SHEET_TEXT, .members = 1};
    print_summary(queue);
    print_tickets(&sheet, config, queue);
    print_users(&sheet, json_object_get(queue, "users"));
    print_movers(&sheet, json_object_get(queue, "movers"));
    return sheet_finish(&sheet, err);
}

int queue_print_ticket(const struct config *config, const json_t *ticket, struct error *err)
{
    struct sheet sheet = {.format = SHEET_TEXT};
    const json_t *failures = json_object_get(ticket, "failures");
    sheet_begin(&sheet, "open", ticket_columns);
    print_ticket(&sheet, config, ticket);
    sheet_end(&sheet);
    if (json_is_string(json_object_get(ticket, "problem")))
        cli_print_bytes("", json_object_get(ticket, "problem"), "\n");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        cli_print_bytes("", json_object_get(json_array_get(failures, i), "path"), ": ");
        cli_print_bytes("", json_object_get(json_array_get(failures, i), "error"), "\n");
    }
    return sheet_finish(&sheet, err);
}
