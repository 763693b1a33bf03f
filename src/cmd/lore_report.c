#include <string.h>

#include "base/text.h"
#include "cmd/lore.h"
#include "lore/containers.h"
#include "lore/page.h"
#include "lore/report.h"

static const char help[] = "Usage: millrace-lore report [OPTION...]\n"
                           "\n"
                           "Says what is asked, how much of it is answered, how soon, and by whom. "
                           "Lists stand side by side.\n"
                           "\n"
                           "  -l, --list NAME  only this list; may be repeated\n"
                           "  --top N          how many topics and responders (10)\n"
                           "  --html FILE      write one page with charts; - is standard output\n"
                           "  --json           print JSON\n";

enum { USUAL_TOP = 10, GAP = 3 };

/* The rows are made twice: to measure the columns, so that nothing is cut, and to print them. */
struct grid {
    const json_t *report;
    int *widths; /* of the labels, and then of each list */
    bool is_measured;
};

/* Frees `text`. Labels stand to the left, and figures to the right. */
static void put_cell(const struct grid *grid, size_t column, char *text)
{
    AUTO_BUFFER shown = {0};
    text_escape(&shown, text);
    g_free(text);
    int width = 0;
    for (const char *at = buffer_text(&shown); *at; at = g_utf8_next_char(at))
        width += 1 + g_unichar_iswide(g_utf8_get_char(at)) - g_unichar_ismark(g_utf8_get_char(at));
    grid->widths[column] = MAX(grid->widths[column], width);
    int spare = grid->widths[column] - width;
    if (grid->is_measured)
        printf("%*s%s%*s", column ? GAP + spare : 0, "", buffer_text(&shown), column ? 0 : spare,
               "");
}

static void end_row(const struct grid *grid)
{
    if (grid->is_measured)
        putchar('\n');
}

/* Makes a cell, for g_free(), from a list's figures and what the row is about. */
typedef char *cell_maker(const json_t *figures, const char *about);

static void put_row(const struct grid *grid, const char *label, cell_maker *make, const char *about)
{
    const json_t *lists = json_object_get(grid->report, "lists");
    put_cell(grid, 0, g_strdup(label));
    for (size_t i = 0; i < json_array_size(lists); i++)
        put_cell(grid, i + 1, make(json_array_get(lists, i), about));
    end_row(grid);
}

/* `path` is a member, or "member.member". */
static char *value_cell(const json_t *figures, const char *path)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", 2);
    const json_t *value = json_object_get(figures, keys[0]);
    value = keys[1] ? json_object_get(value, keys[1]) : value;
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    if (g_str_has_suffix(path, "seconds"))
        return report_wait(value);
    return json_is_integer(value) ? g_strdup_printf("%lld", (long long)json_integer_value(value))
                                  : report_percent(value);
}

static char *heading_cell(const json_t *figures, const char *heading)
{
    return g_strdup(heading);
}

/* `about` is "TABLE COLUMN VALUE". */
static char *table_cell(const json_t *figures, const char *about)
{
    g_auto(GStrv) parts = g_strsplit(about, " ", 3);
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(figures, parts[0]), i, row) {
        AUTO_GFREE char *name = value_cell(row, parts[1]);
        AUTO_GFREE char *share = value_cell(row, "answered_share");
        if (strcmp(name, parts[2]) != 0)
            continue;
        if (json_object_get(row, "answered_share"))
            return g_strdup_printf("%lld %9s", (long long)json_int_at(row, "threads"), share);
        return value_cell(row, json_object_get(row, "threads") ? "threads" : "questions");
    }
    return g_strdup("-");
}

static void put_table(const struct grid *grid, const char *title, const char *heading,
                      const char *table, const char *column)
{
    const json_t *row;
    size_t i;
    end_row(grid);
    put_row(grid, title, heading_cell, heading);
    json_array_foreach (json_object_get(grid->report, table), i, row) {
        AUTO_GFREE char *name = value_cell(row, column);
        AUTO_GFREE char *label = g_strconcat("  ", name, NULL);
        AUTO_GFREE char *about = g_strjoin(" ", table, column, name, NULL);
        put_row(grid, label, table_cell, about);
    }
}

/* `about` is "TABLE NAME_COLUMN COUNT_COLUMN PLACE". */
static char *ranked_cell(const json_t *figures, const char *about)
{
    g_auto(GStrv) parts = g_strsplit(about, " ", 4);
    const json_t *row =
        json_array_get(json_object_get(figures, parts[0]), strtoul(parts[3], NULL, 10));
    return row ? g_strdup_printf("%s %5lld", json_text_at(row, parts[1]),
                                 (long long)json_int_at(row, parts[2]))
               : g_strdup("");
}

static void put_ranking(const struct grid *grid, const char *title, const char *table,
                        const char *columns)
{
    end_row(grid);
    put_row(grid, title, heading_cell, "questions");
    for (size_t i = 0; i < json_array_size(json_object_get(grid->report, table)); i++) {
        AUTO_GFREE char *rank = g_strdup_printf("  %zu", i + 1);
        AUTO_GFREE char *about = g_strdup_printf("%s %s %zu", table, columns, i);
        put_row(grid, rank, ranked_cell, about);
    }
}

static void put_report(const struct grid *grid)
{
    static const char *const rows[][2] = {
        {"", "list"},
        {"Messages", "messages"},
        {"Threads", "threads"},
        {"Questions", "questions"},
        {"  answered", "answered_share"},
        {"  without the top responder", "top_responder.answered_share_without"},
        {"Top responder", "top_responder.name"},
        {"First reply, median", "time_to_reply.median_seconds"},
        {"Answer, median", "time_to_answer.median_seconds"},
        {"Answer, nine in ten", "time_to_answer.p90_seconds"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        put_row(grid, rows[i][0], value_cell, rows[i][1]);
    put_table(grid, "Category", "threads  answered", "categories", "category");
    put_table(grid, "Outcome", "questions", "outcomes", "outcome");
    put_table(grid, "Year", "threads  answered", "years", "year");
    put_ranking(grid, "Unanswered topics", "unanswered_topics", "topic unanswered");
    put_ranking(grid, "Responders", "responders", "name answered");
    put_table(grid, "Labelled by", "threads", "methods", "method");
    end_row(grid);
}

static void print_report(const json_t *report)
{
    AUTO_GFREE int *widths = g_new0(int, json_array_size(json_object_get(report, "lists")) + 1);
    put_report(&(struct grid){report, widths, false});
    put_report(&(struct grid){report, widths, true});
}

static void print_count(const char *before, const json_t *report, const char *key, const char *noun)
{
    int64_t count = json_int_at(report, key);
    printf("%s%lld %s%s", before, (long long)count, noun, cli_plural(count));
}

static int deliver(const json_t *report, const char *html, bool wants_json, struct error *err)
{
    AUTO_BUFFER page = {0};
    if (json_int_at(report, "unlabelled") > 0)
        cli_warning_line(
            NULL, "an index run has not finished, and its messages are left out; run it again");
    if (html && (page_render(report, &page, err) < 0 || lore_write(html, &page, err) < 0))
        return -1;
    if (wants_json)
        lore_print_json(report);
    if (wants_json || html)
        return 0;
    if (json_int_at(report, "threads") > 0)
        print_report(report);
    print_count("In all: ", report, "messages", "message");
    print_count(", ", report, "threads", "thread");
    print_count(", ", report, "commits", "commit");
    print_count("; ", report, "broken", "broken message");
    puts(" skipped.");
    return 0;
}

int lore_report(struct cli *cli)
{
    static const struct option options[] = {
        {"list", required_argument, NULL, 'l'},
        {"top", required_argument, NULL, 't'},
        {"html", required_argument, NULL, 'H'},
        {"json", no_argument, NULL, 'J'},
        LORE_INDEX,
        CLI_HELP,
        {0},
    };
    struct error err;
    AUTO_STRINGS lists = {0};
    const char *html = NULL;
    int64_t top = USUAL_TOP;
    bool wants_json = false;
    cli->help = help;
    for (int option; (option = lore_option(cli, ":i:l:h", options)) != -1;) {
        if (option == 'l' && !strings_contain(&lists, optarg) &&
            strings_add(&lists, optarg, &err) < 0)
            return cli_fail(&err, EXIT_FAILURE);
        top = option == 't' ? cli_count(cli, "--top", optarg, LIMIT_REPORT_TOP) : top;
        html = option == 'H' ? optarg : html;
        wants_json = wants_json || option == 'J';
    }
    if (optind < cli->argc)
        return cli_usage(cli, "it takes no arguments; name a list with --list");
    if (wants_json && html && strcmp(html, "-") == 0)
        return cli_usage(cli, "--json and --html - would share the output; give --html a file");
    AUTO(lore) lore = lore_open(cli->config_file, false, &err);
    json_auto_t *report = lore ? report_make(lore, &lists, top, &err) : NULL;
    return !report || deliver(report, html, wants_json, &err) < 0 ? cli_fail(&err, EXIT_FAILURE)
                                                                  : EXIT_SUCCESS;
}
