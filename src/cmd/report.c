#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "catalog/groups.h"
#include "cmd/accounts.h"
#include "cmd/managed.h"
#include "cmd/sheet.h"

static const char help[] =
    "Usage: millrace report [OPTION...] [PATH]\n"
    "       millrace report gpu [OPTION...]\n"
    "Sums up the catalog, or the part at PATH. With no --by or --top it gives an overview.\n"
    "The second form ranks the jobs whose GPUs waited for data, and has its own help.\n"
    "\n"
    "  --by WHAT      user, group, type, state, projid or ost; or a profile: size, age or access\n"
    "  --top WHAT     files, directories, users or groups\n"
    "  --limit N      how many --top shows; 10 if not given\n"
    "  --sort WHAT    rank and draw by size, which is the default, or by count\n"
    "  --user NAME, --group NAME, --state STATE   count only these\n"
    "  --projid N, --ost N, --pool NAME           the same, on Lustre\n"
    "  --json, --csv  print exact numbers in that format\n";

/* In the order of enum catalog_grouping. */
static const char *const groupings[] = {"user", "group",  "type",   "state", "size",
                                        "age",  "access", "projid", "ost",   NULL};
static const char *const members[] = {"users", "groups",   "types",   "states", "sizes",
                                      "ages",  "accesses", "projids", "osts"};
static const char *const headings[] = {"USER",     "GROUP",    "TYPE",    "STATE", "SIZE",
                                       "MODIFIED", "ACCESSED", "PROJECT", "OST"};
enum { TOP_USERS, TOP_GROUPS, TOP_FILES, TOP_DIRECTORIES, NO_CHOICE = -1 };
static const char *const tops[] = {"users", "groups", "files", "directories", NULL};

struct reporting {
    struct managed *managed;
    const char *path;
    struct catalog_filter filter;
    int by;
    int top;
    size_t limit;
    bool is_by_count;
    struct sheet sheet;
    struct accounts accounts;
};

static uint64_t score(const struct reporting *reporting, const struct group *group)
{
    return reporting->is_by_count ? group->sum.count : group->sum.size;
}

static int compare_groups(const void *a, const void *b, void *reporting)
{
    uint64_t first = score(reporting, a);
    uint64_t second = score(reporting, b);
    if (first != second)
        return first > second ? -1 : 1;
    return ((const struct group *)a)->key < ((const struct group *)b)->key ? -1 : 1;
}

static const char *name_of(enum catalog_grouping grouping, int64_t key)
{
    return grouping == CATALOG_BY_TYPE ? managed_type_name((uint64_t)key)
                                       : groups_name(grouping, key);
}

static void print_groups(struct reporting *reporting, enum catalog_grouping grouping,
                         const struct group *groups, size_t count)
{
    bool is_owner = grouping <= CATALOG_BY_GROUP;
    bool is_number = grouping >= CATALOG_BY_PROJECT;
    struct column columns[] = {
        {groupings[grouping], headings[grouping], is_number ? COLUMN_NUMBER : COLUMN_TEXT},
        {"entries",
         grouping < CATALOG_BY_STATE || grouping == CATALOG_BY_PROJECT ? "ENTRIES" : "FILES",
         COLUMN_NUMBER},
        {"bytes", "SIZE", COLUMN_SIZE},
        {"disk_bytes", "ON DISK", COLUMN_SIZE},
        {"bar", "", COLUMN_BAR},
        {!is_owner                     ? NULL
         : grouping == CATALOG_BY_USER ? "uid"
                                       : "gid",
         NULL, COLUMN_NUMBER},
        {0}};
    sheet_begin(&reporting->sheet, members[grouping], columns);
    for (const struct group *group = groups; group < groups + count; group++) {
        struct account_name owner = {0};
        if (is_owner)
            owner = account_name(&reporting->accounts, grouping == CATALOG_BY_GROUP,
                                 (uint64_t)group->key);
        union cell key = {.number = (uint64_t)group->key};
        if (!is_number)
            key.text = is_owner ? owner.text : name_of(grouping, group->key);
        sheet_row(&reporting->sheet, (union cell[]){key,
                                                    {.number = group->sum.count},
                                                    {.number = group->sum.size},
                                                    {.number = group->sum.blocks * 512},
                                                    {.number = score(reporting, group)},
                                                    {.number = (uint64_t)group->key}});
    }
    sheet_end(&reporting->sheet);
}

static int report_sums(struct reporting *reporting, enum catalog_grouping grouping, size_t limit,
                       struct error *err)
{
    AUTO_BUFFER groups = {0};
    if (groups_gather(reporting->managed->catalog, reporting->path, &reporting->filter, grouping,
                      &groups, err) < 0)
        return -1;
    size_t count = groups.length / sizeof(struct group);
    if (grouping < CATALOG_BY_STATE)
        qsort_r(groups.data, count, sizeof(struct group), compare_groups, reporting);
    print_groups(reporting, grouping, (const void *)groups.data, count < limit ? count : limit);
    return 0;
}

static int print_leader(void *context, const struct catalog_item *item, struct error *err)
{
    struct reporting *reporting = context;
    const struct entry *entry = &item->entry;
    struct account_name user = account_name(&reporting->accounts, false, entry->uid);
    struct catalog_sum children = {0};
    AUTO_FREE char *path = path_join(reporting->managed->config->filesystem.path, entry->path, err);
    if (!path || catalog_children(reporting->managed->catalog, item, &children, err) < 0)
        return -1;
    union cell cells[] = {{path},
                          {user.text},
                          {.number = S_ISDIR(entry->mode) ? children.size : entry->size},
                          {.number = (uint64_t)(entry_time_ns(entry->mtime) / NS_PER_MS)},
                          {.number = children.count}};
    if (!S_ISDIR(entry->mode))
        cells[4].text = catalog_state_names[item->hsm.state];
    sheet_row(&reporting->sheet, cells);
    return 0;
}

static int report_top(struct reporting *reporting, struct error *err)
{
    bool is_files = reporting->top == TOP_FILES;
    const struct column columns[] = {{"path", "PATH", COLUMN_TEXT},
                                     {"user", "USER", COLUMN_TEXT},
                                     {"bytes", "SIZE", COLUMN_SIZE},
                                     {"mtime", "MODIFIED", COLUMN_TIME},
                                     is_files
                                         ? (struct column){"state", "STATE", COLUMN_TEXT}
                                         : (struct column){"entries", "ENTRIES", COLUMN_NUMBER},
                                     {0}};
    enum catalog_ranking ranking = is_files                 ? CATALOG_LARGEST_FILES
                                   : reporting->is_by_count ? CATALOG_FULLEST_DIRS
                                                            : CATALOG_LARGEST_DIRS;
    sheet_begin(&reporting->sheet, tops[reporting->top], columns);
    int result = catalog_top(reporting->managed->catalog, reporting->path, &reporting->filter,
                             ranking, reporting->limit, print_leader, reporting, err);
    sheet_end(&reporting->sheet);
    return result;
}

static int run_report(struct reporting *reporting, int64_t scanned_at, struct error *err)
{
    sheet_fact(&reporting->sheet, "scanned_at", scanned_at * 1000);
    if (reporting->top >= TOP_FILES)
        return report_top(reporting, err);
    if (reporting->top != NO_CHOICE)
        return report_sums(reporting,
                           reporting->top == TOP_USERS ? CATALOG_BY_USER : CATALOG_BY_GROUP,
                           reporting->limit, err);
    if (reporting->by != NO_CHOICE)
        return report_sums(reporting, (enum catalog_grouping)reporting->by, SIZE_MAX, err);
    if (reporting->sheet.format == SHEET_CSV)
        return report_sums(reporting, CATALOG_BY_USER, SIZE_MAX, err);
    if (reporting->sheet.format == SHEET_TEXT && scanned_at > 0)
        printf("Last whole scan: %s\n\n", units_moment(scanned_at * 1000).text);
    if (report_sums(reporting, CATALOG_BY_TYPE, SIZE_MAX, err) < 0 ||
        report_sums(reporting, CATALOG_BY_STATE, SIZE_MAX, err) < 0)
        return -1;
    return report_sums(reporting, CATALOG_BY_USER, reporting->limit, err);
}

static int choose(const struct cli *cli, const char *option, const char *const *names)
{
    struct error err;
    int choice = cli_choice(optarg, names, &err);
    if (choice < 0)
        exit(cli_usage(cli, "%s: %s", option, err.text));
    return choice;
}

static void read_options(struct cli *cli, struct reporting *reporting)
{
    static const struct option options[] = {{"by", required_argument, NULL, 'b'},
                                            {"top", required_argument, NULL, 't'},
                                            {"limit", required_argument, NULL, 'n'},
                                            {"sort", required_argument, NULL, 's'},
                                            MANAGED_FILTER_OPTIONS,
                                            SHEET_OPTIONS,
                                            CLI_HELP,
                                            {0}};
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        if ((option == 'b' || option == 't') &&
            (reporting->by != NO_CHOICE || reporting->top != NO_CHOICE))
            exit(cli_usage(cli, "report takes one --by or one --top"));
        if (option == 'b')
            reporting->by = choose(cli, "--by", groupings);
        if (option == 't')
            reporting->top = choose(cli, "--top", tops);
        if (option == 'n')
            reporting->limit = (size_t)cli_count(cli, "--limit", optarg, LIMIT_REPORT_TOP);
        if (option == 's')
            reporting->is_by_count = choose(cli, "--sort", (const char *[]){"size", "count", NULL});
        reporting->sheet.format = sheet_option(option, reporting->sheet.format);
        managed_filter_option(cli, option, &reporting->filter);
    }
    if (cli->argc - optind > 1)
        exit(cli_usage(cli, "report takes at most one path"));
}

/* The word is also a path, and stays one where the tree has such a file. */
static bool means_gpus(const struct cli *cli)
{
    struct error ignored;
    if (cli->argc < 2 || strcmp(cli->argv[1], "gpu") != 0)
        return false;
    AUTO(config) config = access("gpu", F_OK) == 0 ? config_load(cli->config_file, &ignored) : NULL;
    AUTO_FREE char *path = config && config->filesystem.path
                               ? fs_locate(config->filesystem.path, "gpu", &ignored)
                               : NULL;
    if (path)
        cli_warning_line(NULL, "this is about the path ./gpu; for the report on GPUs, run it in "
                               "another directory");
    return !path;
}

int cmd_report(struct cli *cli)
{
    if (means_gpus(cli))
        return cmd_report_gpu(cli);
    AUTO_MANAGED managed = {0};
    struct reporting reporting = {&managed,  "",        catalog_filter_any(),
                                  NO_CHOICE, NO_CHOICE, .limit = 10};
    read_options(cli, &reporting);

    struct catalog_freshness freshness;
    struct error err;
    int status = managed_open_to_answer(cli, &managed, &freshness);
    if (status != 0)
        return status;
    const char *root = managed.config->filesystem.path;
    const char *typed = optind < cli->argc ? cli->argv[optind] : root;
    AUTO_FREE char *path = fs_locate(root, typed, &err);
    int found = path ? catalog_at(managed.catalog, path, NULL, NULL, &err) : -1;
    if (found == 0)
        error_set(&err, ENOENT, "%s: it is not in the catalog", typed);
    if (found <= 0)
        return cli_fail(&err, EXIT_FAILURE);
    reporting.path = path;
    int result = run_report(&reporting, freshness.scanned_at, &err);
    accounts_free(&reporting.accounts);
    return result < 0 || sheet_finish(&reporting.sheet, &err) < 0 ? cli_fail(&err, EXIT_FAILURE)
                                                                  : EXIT_SUCCESS;
}
