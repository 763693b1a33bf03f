#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "cmd/accounts.h"
#include "cmd/managed.h"
#include "cmd/sheet.h"

static const char help[] =
    "Usage: millrace report [OPTION...] [PATH]\n"
    "Sums up the catalog, or the part at PATH. With no --by or --top it gives an overview.\n"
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

/* Each band of ages ends before `days`. */
static const struct {
    int64_t days;
    const char *name;
} ages[] = {{1, "today"},          {7, "1 to 6 days"},      {30, "7 to 29 days"},
            {90, "30 to 89 days"}, {180, "90 to 179 days"}, {365, "180 to 364 days"},
            {730, "1 to 2 years"}, {1826, "2 to 5 years"},  {INT64_MAX, "over 5 years"}};

/* Band 0 is for empty files. Each other spans four bits, but for the first, which spans ten. */
static const char *const sizes[] = {
    "empty",       "under 1 KiB",     "1 to 16 KiB", "16 to 256 KiB", "256 KiB to 4 MiB",
    "4 to 64 MiB", "64 MiB to 1 GiB", "1 to 16 GiB", "16 to 256 GiB", "256 GiB or more"};

struct group {
    int64_t key;
    struct catalog_sum sum;
};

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

struct gathering {
    enum catalog_grouping grouping;
    int64_t today;
    struct buffer groups; /* of struct group */
};

static bool has_bands(enum catalog_grouping grouping)
{
    return grouping >= CATALOG_BY_SIZE && grouping <= CATALOG_BY_ATIME;
}

static int64_t band_of(const struct gathering *gathering, int64_t key)
{
    int64_t band = 0;
    if (gathering->grouping == CATALOG_BY_SIZE) {
        band = key <= 10 ? key > 0 : (key - 3) / 4;
        return band < (int64_t)COUNT_OF(sizes) ? band : (int64_t)COUNT_OF(sizes) - 1;
    }
    while (gathering->today - key >= ages[band].days)
        band++;
    return band;
}

static int take_sum(void *context, int64_t key, const struct catalog_sum *sum, struct error *err)
{
    struct gathering *gathering = context;
    if (!has_bands(gathering->grouping)) {
        buffer_add(&gathering->groups, &(struct group){key, *sum}, sizeof(struct group));
        return buffer_check(&gathering->groups, err);
    }
    struct group *band = (struct group *)(void *)gathering->groups.data + band_of(gathering, key);
    band->sum.count += sum->count;
    band->sum.size += sum->size;
    band->sum.blocks += sum->blocks;
    return 0;
}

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
    if (grouping == CATALOG_BY_TYPE)
        return managed_type_name((uint64_t)key);
    if (grouping == CATALOG_BY_STATE)
        return key >= 0 && key < CATALOG_STATES ? catalog_state_names[key] : "unknown";
    return grouping == CATALOG_BY_SIZE ? sizes[key] : ages[key].name;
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
    struct gathering gathering = {grouping, clock_wall_ms() / 86400000, {0}};
    size_t bands = !has_bands(grouping)          ? 0
                   : grouping == CATALOG_BY_SIZE ? COUNT_OF(sizes)
                                                 : COUNT_OF(ages);
    buffer_add_text(&gathering.groups, "");
    for (size_t i = 0; i < bands; i++)
        buffer_add(&gathering.groups, &(struct group){.key = (int64_t)i}, sizeof(struct group));
    int result = buffer_check(&gathering.groups, err);
    if (result == 0)
        result = catalog_sums(reporting->managed->catalog, reporting->path, &reporting->filter,
                              grouping, take_sum, &gathering, err);
    AUTO_BUFFER groups = gathering.groups;
    size_t count = groups.length / sizeof(struct group);
    if (result < 0)
        return -1;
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
    int choice = managed_choice(optarg, names, &err);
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
            exit(cli_usage(cli, "a report takes one --by or one --top"));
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
        exit(cli_usage(cli, "a report takes at most one path"));
}

int cmd_report(struct cli *cli)
{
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
