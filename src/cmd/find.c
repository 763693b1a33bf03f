#include "cmd/find.h"

#include <limits.h>
#include <locale.h>
#include <string.h>

#include "base/path.h"

static const char help[] =
    "Usage: millrace find [--json | --csv] [PATH...] [EXPRESSION]\n"
    "Lists what is in each PATH, or in the whole file system, as GNU find does but from the "
    "catalog.\n"
    "\n"
    "  Names      -name -iname -path -ipath -lname -ilname PATTERN; -regex -iregex REGEX\n"
    "  Kinds      -type f,d,l,p,s,c,b; -state new,archived,dirty,released,lost; -empty\n"
    "  Numbers    -size -links -inum -uid -gid [+-]N; -samefile FILE\n"
    "  Owners     -user -group NAME; -nouser; -nogroup; -perm [-/]MODE\n"
    "  Times      -atime -ctime -mtime -amin -cmin -mmin [+-]N; -newer FILE; -newermt DATE\n"
    "  On Lustre  -ost LIST; -pool PATTERN; -projid [+-]N\n"
    "  Operators  ( ) ! -a -o , -true -false\n"
    "  Options    -maxdepth -mindepth N; -depth; -daystart; -regextype TYPE\n"
    "  Actions    -print; -print0; -printf FORMAT; -ls; -prune; -quit\n";

struct finder {
    const struct find_plan *plan;
    struct find_run run;
    const char *shown; /* the starting point */
    const char *start; /* its path in the tree */
    struct buffer path;
};

static int test_item(void *context, const struct catalog_item *item, struct error *err)
{
    struct finder *finder = context;
    struct find_subject subject = {
        .item = item, .start = finder->shown, .below = path_below(finder->start, item->entry.path)};
    if (item->depth < finder->plan->min_depth)
        return CATALOG_ENTER;
    buffer_truncate(&finder->path, 0);
    buffer_add_text(&finder->path, finder->shown);
    managed_extend_path(&finder->path, subject.below);
    subject.path = buffer_text(&finder->path);
    if (buffer_check(&finder->path, err) < 0 ||
        find_evaluate(&finder->run, finder->plan->expression, &subject, err) < 0)
        return -1;
    return finder->run.has_quit ? CATALOG_STOP : subject.is_pruned ? CATALOG_SKIP : CATALOG_ENTER;
}

static int arrive(void *context, const struct catalog_item *item, struct error *err)
{
    const struct find_plan *plan = ((const struct finder *)context)->plan;
    bool is_last_level = item->depth >= plan->max_depth;
    if (plan->is_depth_first && S_ISDIR(item->entry.mode) && !is_last_level)
        return CATALOG_ENTER;
    int result = test_item(context, item, err);
    return result == CATALOG_ENTER && is_last_level ? CATALOG_SKIP : result;
}

static int test_below_start(void *context, const struct catalog_item *item, struct error *err)
{
    return item->depth > 0 ? test_item(context, item, err) : CATALOG_ENTER;
}

static int search(struct finder *finder, struct error *err)
{
    const struct find_plan *plan = finder->plan;
    struct catalog *catalog = finder->run.catalog;
    if (plan->prunes || plan->is_depth_first || plan->max_depth < INT_MAX)
        return catalog_walk(
            catalog, finder->start,
            &(struct catalog_walk){arrive, plan->is_depth_first ? test_item : NULL, finder}, err);
    /* The starting point goes by the name that was typed, which the database does not know. */
    if (catalog_at(catalog, finder->start, test_item, finder, err) < 0)
        return -1;
    if (finder->run.has_quit)
        return 0;
    AUTO_BUFFER name_part = {0};
    struct catalog_filter filter = catalog_filter_any();
    find_narrow(plan->expression, &filter, &name_part);
    return catalog_search(catalog, finder->start, &filter, test_below_start, finder, err);
}

static int search_operand(struct finder *finder, const char *root, const char *typed,
                          struct error *err)
{
    AUTO_FREE char *start = fs_locate(root, typed, err);
    AUTO_FREE char *absolute = start && *typed != '/' ? path_join(root, start, err) : NULL;
    if (!start || (*typed != '/' && !absolute))
        return -1;
    finder->start = start;
    finder->shown = absolute ? absolute : typed;
    return search(finder, err) < 0 ? error_wrap(err, "%s", typed) : 0;
}

static bool starts_expression(const char *word)
{
    return (*word == '-' && word[1]) || strcmp(word, "(") == 0 || strcmp(word, "!") == 0;
}

static int search_all(const struct managed *managed, const struct find_plan *plan, char **paths,
                      char **end)
{
    const char *root = managed->config->filesystem.path;
    struct finder finder = {.plan = plan,
                            .run = {.catalog = managed->catalog,
                                    .sheet = {.format = plan->format},
                                    .is_terminal = isatty(STDOUT_FILENO)}};
    struct error err;
    int status = EXIT_SUCCESS;
    sheet_begin(&finder.run.sheet, "entries", find_columns);
    for (char **at = paths; (at == paths || at < end) && !finder.run.has_quit; at++)
        if (search_operand(&finder, root, at < end ? *at : root, &err) < 0)
            status = cli_fail(&err, EXIT_FAILURE);
    sheet_end(&finder.run.sheet);
    buffer_free(&finder.path);
    buffer_free(&finder.run.line);
    accounts_free(&finder.run.accounts);
    return sheet_finish(&finder.run.sheet, &err) < 0 ? cli_fail(&err, EXIT_FAILURE) : status;
}

int cmd_find(struct cli *cli)
{
    struct find_plan plan = {0};
    struct error err;
    /* Patterns match characters, as the user's own find would have them. */
    setlocale(LC_CTYPE, "");
    setlocale(LC_COLLATE, "");
    char **paths = cli->argv + 1;
    for (; *paths; paths++) {
        if (strcmp(*paths, "--json") == 0 || strcmp(*paths, "--csv") == 0)
            plan.format = (*paths)[2] == 'j' ? SHEET_JSON : SHEET_CSV;
        else if (strcmp(*paths, "-P") != 0 && strcmp(*paths, "--") != 0)
            break;
    }
    char **words = paths;
    while (*words && !starts_expression(*words))
        words++;
    if (find_parse(words, &plan, &err) < 0) {
        if (err.code == ECANCELED)
            return fputs(help, stdout) < 0;
        return err.code == EINVAL ? cli_usage(cli, "%s", err.text) : cli_fail(&err, EXIT_FAILURE);
    }
    AUTO_MANAGED managed = {0};
    struct catalog_freshness freshness;
    int status = managed_open_to_answer(cli, &managed, &freshness);
    if (status == 0)
        status = search_all(&managed, &plan, paths, words);
    find_node_free(plan.expression);
    return status;
}
