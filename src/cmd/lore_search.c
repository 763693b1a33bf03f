#include <string.h>

#include "cmd/lore.h"
#include "lore/describe.h"
#include "lore/report.h"
#include "lore/search.h"

static const char help[] =
    "Usage: millrace-lore search [OPTION...] [TEXT...]\n"
    "\n"
    "Finds the threads and commits that match some words or a pasted log, answered ones first.\n"
    "Times, addresses, FIDs, PIDs and line numbers are ignored. With no TEXT, or with -, it reads\n"
    "standard input.\n"
    "\n"
    "  -n, --limit N    print at most N hits (10)\n"
    "  -l, --list NAME  only the threads of this list\n"
    "  --threads        no commits\n"
    "  --commits        no threads\n"
    "  --patch FILE     also write the best commit as a patch\n"
    "  --json           print JSON\n";

enum { USUAL_LIMIT = 10, SHORT_HASH = 12 };

static void print_hit(const json_t *hit)
{
    if (json_object_get(hit, "commit"))
        printf("commit %.*s", SHORT_HASH, json_text_at(hit, "commit"));
    else
        printf("thread %lld", (long long)json_int_at(hit, "id"));
    lore_print("  ", hit, "subject", "");
    lore_print_facts("\n    ", hit);
    if (json_int_at(hit, "named_in"))
        printf("    Its ticket is named in thread %lld.\n",
               (long long)json_int_at(hit, "named_in"));
    lore_print("    Match:   ", hit, "match", "\n");
    lore_print("    Summary: ", hit, "summary", "\n");
    lore_print("    Answer:  ", hit, "answer", "\n");
}

static int write_best_commit(const json_t *hits, const char *path, struct error *err)
{
    size_t i;
    const json_t *hit;
    AUTO_BUFFER patch = {0};
    json_array_foreach (hits, i, hit)
        if (json_object_get(hit, "commit"))
            return describe_as_patch(hit, &patch, err) < 0 ? -1 : lore_write(path, &patch, err);
    return error_set(err, ENOENT, "no commit is among the hits, so no patch is written");
}

static int read_text(const struct cli *cli, struct buffer *text, struct error *err)
{
    if (optind < cli->argc && strcmp(cli->argv[optind], "-") != 0) {
        for (int i = optind; i < cli->argc; i++)
            buffer_printf(text, "%s ", cli->argv[i]);
        return buffer_check(text, err);
    }
    if (isatty(STDIN_FILENO))
        fputs("Paste the log, and end it with Ctrl-D.\n", stderr);
    if (file_read_fd(STDIN_FILENO, LIMIT_QUERY_BYTES, text, err) == 0)
        return 0;
    if (err->code == EFBIG)
        error_set(err, EFBIG, "the log is larger than %d MiB; give the part around the error",
                  LIMIT_QUERY_BYTES >> 20);
    return -1;
}

static void print_hits(json_t *hits, bool wants_json)
{
    json_auto_t *whole = json_pack("{sO}", "results", hits);
    if (wants_json)
        lore_print_json(whole);
    else if (json_array_size(hits) == 0)
        fputs("Nothing matches.\n", stderr);
    for (size_t i = 0; !wants_json && i < json_array_size(hits); i++) {
        fputs(i ? "\n" : "", stdout);
        print_hit(json_array_get(hits, i));
    }
}

/* In "failed with -110", that is a word. A space in front keeps getopt from taking it. */
static int shield_numbers(struct cli *cli, struct strings *copies, struct error *err)
{
    for (int i = 1; i < cli->argc; i++) {
        if (cli->argv[i][0] != '-' || cli->argv[i][1] < '0' || cli->argv[i][1] > '9')
            continue;
        if (strings_addf(copies, err, " %s", cli->argv[i]) < 0)
            return -1;
        cli->argv[i] = copies->items[copies->count - 1];
    }
    return 0;
}

int lore_search(struct cli *cli)
{
    static const struct option options[] = {
        {"limit", required_argument, NULL, 'n'},
        {"list", required_argument, NULL, 'l'},
        {"threads", no_argument, NULL, 't'},
        {"commits", no_argument, NULL, 'c'},
        {"patch", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'J'},
        LORE_INDEX,
        CLI_HELP,
        {0},
    };
    struct search search = {.limit = USUAL_LIMIT};
    const char *patch = NULL;
    bool wants_json = false;
    cli->help = help;
    AUTO_STRINGS numbers = {0};
    struct error err;
    if (shield_numbers(cli, &numbers, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    for (int option; (option = lore_option(cli, ":i:n:l:h", options)) != -1;) {
        search.limit =
            option == 'n' ? cli_count(cli, "--limit", optarg, LIMIT_SEARCH_HITS) : search.limit;
        search.list = option == 'l' ? optarg : search.list;
        search.wants_threads = search.wants_threads || option == 't';
        search.wants_commits = search.wants_commits || option == 'c';
        patch = option == 'p' ? optarg : patch;
        wants_json = wants_json || option == 'J';
    }
    if (!search.wants_threads && !search.wants_commits)
        search.wants_threads = search.wants_commits = true;
    AUTO_BUFFER text = {0};
    AUTO(lore) lore = lore_open(cli->config_file, false, &err);
    if (!lore || report_check_list(lore, search.list, &err) < 0 || read_text(cli, &text, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    search.text = buffer_text(&text);
    search.length = text.length;
    json_auto_t *hits = search_run(lore, &search, &err);
    if (!hits)
        return cli_fail(&err, err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE);
    if (!patch || strcmp(patch, "-") != 0)
        print_hits(hits, wants_json);
    return patch && write_best_commit(hits, patch, &err) < 0 ? cli_fail(&err, EXIT_FAILURE)
                                                             : EXIT_SUCCESS;
}
