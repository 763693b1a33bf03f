/* threads, show and patch. */
#include <string.h>

#include "base/text.h"
#include "cmd/lore.h"
#include "cmd/sheet.h"
#include "lore/containers.h"
#include "lore/describe.h"
#include "lore/report.h"
#include "lore/thread.h"

static const char threads_help[] =
    "Usage: millrace-lore threads [OPTION...]\n"
    "\n"
    "Lists threads with their labels, the newest first.\n"
    "\n"
    "  -n, --limit N    at most N (50; with --json, all)\n"
    "  -l, --list NAME  of this list\n"
    "  --category NAME  configuration, installation, bug, performance, 'feature request', patch,\n"
    "                   announcement or other\n"
    "  --topic WORD     with this topic\n"
    "  --outcome NAME   'no reply', replied, answered or confirmed\n"
    "  --unanswered     questions that have no answer\n"
    "  --json           print JSON\n";

static const char show_help[] =
    "Usage: millrace-lore show [--json] THREAD|COMMIT\n"
    "\n"
    "Prints a thread, without quotes and signatures, or a commit's message.\n";

static const char patch_help[] =
    "Usage: millrace-lore patch [OPTION...] COMMIT\n"
    "\n"
    "Writes a commit as a patch, for git am or for the patches of a millrace-lab file.\n"
    "\n"
    "  -o, --output FILE  write it there, not to standard output\n";

enum { USUAL_LIMIT = 50 };

static const char *one_of(const struct cli *cli, const char *kind, const char *const *names)
{
    AUTO_GFREE char *spaced = g_strdelimit(g_strdup(optarg), "-_", ' ');
    int place = thread_find_name(names, spaced);
    AUTO_GFREE char *all = g_strjoinv(", ", (char **)names);
    if (place < 0)
        exit(cli_usage(cli, "there is no %s '%s'; use one of: %s", kind, optarg, all));
    return names[place];
}

static int print_threads(const json_t *threads, struct error *err)
{
    static const struct column columns[] = {
        {"id", "THREAD", COLUMN_NUMBER},       {"date", "DATE", COLUMN_TEXT},
        {"category", "CATEGORY", COLUMN_TEXT}, {"outcome", "OUTCOME", COLUMN_TEXT},
        {"subject", "SUBJECT", COLUMN_TEXT},   {0}};
    struct sheet sheet = {.format = SHEET_TEXT};
    size_t i;
    const json_t *thread;
    sheet_begin(&sheet, "threads", columns);
    json_array_foreach (threads, i, thread) {
        struct shown day = lore_day(thread);
        sheet_row(&sheet, (union cell[]){{.number = (uint64_t)json_int_at(thread, "id")},
                                         {day.text},
                                         {json_text_at(thread, "category")},
                                         {json_text_at(thread, "outcome")},
                                         {json_text_at(thread, "subject")}});
    }
    sheet_end(&sheet);
    return sheet_finish(&sheet, err);
}

int lore_threads(struct cli *cli)
{
    static const struct option options[] = {
        {"limit", required_argument, NULL, 'n'},
        {"list", required_argument, NULL, 'l'},
        {"category", required_argument, NULL, 'c'},
        {"topic", required_argument, NULL, 't'},
        {"outcome", required_argument, NULL, 'o'},
        {"unanswered", no_argument, NULL, 'u'},
        {"json", no_argument, NULL, 'J'},
        LORE_INDEX,
        CLI_HELP,
        {0},
    };
    struct selection selection = {0};
    bool wants_json = false;
    cli->help = threads_help;
    for (int option; (option = lore_option(cli, ":i:n:l:h", options)) != -1;) {
        switch (option) {
        case 'n':
            selection.limit = cli_count(cli, "--limit", optarg, INT32_MAX);
            break;
        case 'l':
            selection.list = optarg;
            break;
        case 'c':
            selection.category = one_of(cli, "category", category_names);
            break;
        case 't':
            selection.topic = optarg;
            break;
        case 'o':
            selection.outcome = one_of(cli, "outcome", outcome_names);
            break;
        case 'u':
            selection.outcome = "unanswered";
            break;
        default:
            wants_json = true;
        }
    }
    if (optind < cli->argc)
        return cli_usage(cli, "it takes no arguments");
    if (selection.limit == 0)
        selection.limit = wants_json ? INT32_MAX : USUAL_LIMIT;
    struct error err;
    AUTO(lore) lore = lore_open(cli->config_file, false, &err);
    if (!lore || report_check_list(lore, selection.list, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    json_auto_t *threads = describe_threads(lore, &selection, &err);
    json_auto_t *whole = json_pack("{sO}", "threads", threads);
    if (!threads || (!wants_json && print_threads(threads, &err) < 0))
        return cli_fail(&err, EXIT_FAILURE);
    if (wants_json)
        lore_print_json(whole);
    return EXIT_SUCCESS;
}

static void print_text(const json_t *object)
{
    AUTO_GFREE char *text = g_strchomp(g_strdup(json_text_at(object, "text")));
    char *rest = g_strdelimit(text, "\t", ' ');
    for (const char *line; (line = strsep(&rest, "\n"));)
        text_print_line(stdout, *line ? "    " : "", line);
}

static void print_in_full(const json_t *about)
{
    size_t i;
    const json_t *post;
    lore_print("commit ", about, "commit", "\n");
    lore_print("", about, "subject", "\n");
    lore_print_facts("", about);
    lore_print("Category: ", about, "category", "\n");
    lore_print("Topic:    ", about, "topic", "\n");
    lore_print("Method:   ", about, "method", "\n");
    lore_print("Reason:   ", about, "reason", "\n");
    lore_print("Summary:  ", about, "summary", "\n");
    if (json_object_get(about, "text")) {
        putchar('\n');
        print_text(about);
    }
    json_array_foreach (json_object_get(about, "posts"), i, post) {
        printf("\n%zu. %s", i + 1, lore_day(post).text);
        lore_print(", ", post, "from", "");
        lore_print("  <", post, "message_id", ">\n");
        print_text(post);
    }
}

static json_t *look_up(const struct cli *cli, struct error *err)
{
    if (optind + 1 != cli->argc)
        exit(cli_usage(cli, "name one, as search prints it"));
    AUTO(lore) lore = lore_open(cli->config_file, false, err);
    return lore ? describe_in_full(lore, cli->argv[optind], err) : NULL;
}

int lore_show(struct cli *cli)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'J'}, LORE_INDEX, CLI_HELP, {0}};
    struct error err;
    bool wants_json = false;
    cli->help = show_help;
    while (lore_option(cli, ":i:h", options) != -1)
        wants_json = true;
    json_auto_t *about = look_up(cli, &err);
    if (!about)
        return cli_fail(&err, EXIT_FAILURE);
    (wants_json ? lore_print_json : print_in_full)(about);
    return EXIT_SUCCESS;
}

int lore_patch(struct cli *cli)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, LORE_INDEX, CLI_HELP, {0}};
    struct error err;
    const char *path = "-";
    cli->help = patch_help;
    while (lore_option(cli, ":i:o:h", options) != -1)
        path = optarg;
    AUTO_BUFFER patch = {0};
    json_auto_t *commit = look_up(cli, &err);
    if (!commit || describe_as_patch(commit, &patch, &err) < 0 ||
        lore_write(path, &patch, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}
