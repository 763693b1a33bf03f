/* catalog_top(): from an index or the directories' sums for the whole tree, else by a search. */
#include <string.h>

#include "catalog/filter.h"
#include "catalog/rows.h"
#include "catalog/totals.h"

struct leader {
    uint64_t score;
    struct catalog_item item;
    struct entry *strings;
};

struct contest {
    struct catalog *catalog;
    enum catalog_ranking ranking;
    struct leader *leaders; /* best first */
    size_t count;
    size_t limit;
};

static int score_of(const struct contest *contest, const struct catalog_item *item, uint64_t *score,
                    struct error *err)
{
    struct catalog_sum sum = {.size = item->entry.size};
    if (contest->ranking != CATALOG_LARGEST_FILES &&
        catalog_children(contest->catalog, item, &sum, err) < 0)
        return -1;
    *score = contest->ranking == CATALOG_FULLEST_DIRS ? sum.count : sum.size;
    return 0;
}

static bool is_ahead(uint64_t score, const char *path, const struct leader *other)
{
    return score != other->score ? score > other->score : strcmp(path, other->item.entry.path) < 0;
}

static int enter(void *context, const struct catalog_item *item, struct error *err)
{
    struct contest *contest = context;
    struct leader *leaders = contest->leaders;
    uint64_t score;
    if (score_of(contest, item, &score, err) < 0)
        return -1;
    size_t at = contest->count;
    while (at > 0 && is_ahead(score, item->entry.path, &leaders[at - 1]))
        at--;
    if (at == contest->limit)
        return 0;
    for (size_t i = 0; item->entry.nlink > 1 && i < contest->count; i++)
        if (leaders[i].item.key == item->key)
            return 0;
    struct leader added = {score, *item, entry_copy(&item->entry, err)};
    if (!added.strings)
        return -1;
    added.item.entry = *added.strings;
    added.item.traits = NULL;
    if (contest->count == contest->limit)
        free(leaders[--contest->count].strings);
    memmove(leaders + at + 1, leaders + at, (contest->count++ - at) * sizeof(*leaders));
    leaders[at] = added;
    return 0;
}

static int enter_first_name(void *context, const struct catalog_item *item, struct error *err)
{
    return enter(context, item, err) < 0 ? -1 : CATALOG_STOP;
}

static int enter_rows(struct contest *contest, const char *statement, struct error *err)
{
    struct catalog *catalog = contest->catalog;
    AUTO_PAGE page = {0};
    pthread_mutex_lock(&catalog->lock);
    int result =
        rows_fetch(catalog, statement, DB_ARGS(db_int((int64_t)contest->limit)), &page, err);
    pthread_mutex_unlock(&catalog->lock);
    for (size_t i = 0; result >= 0 && i < page.count; i++)
        result = catalog_names_of(catalog, page.rows[i].item.id, enter_first_name, contest, err);
    return result;
}

static int hold_contest(struct contest *contest, const char *path, struct catalog_filter filter,
                        struct error *err)
{
    if (*path || !filter_is_empty(&filter)) {
        int64_t type = contest->ranking == CATALOG_LARGEST_FILES ? S_IFREG : S_IFDIR;
        if (!filter_is_within(filter.type, type))
            return 0;
        filter.type = (struct catalog_range){type, type};
        return catalog_search(contest->catalog, path, &filter, enter, contest, err);
    }
    if (contest->ranking == CATALOG_LARGEST_DIRS)
        return enter_rows(contest, "largest_directories", err);
    if (contest->ranking == CATALOG_FULLEST_DIRS)
        return enter_rows(contest, "fullest_directories", err);
    if (enter_rows(contest, "large_files", err) < 0)
        return -1;
    return contest->count < contest->limit ? enter_rows(contest, "small_files", err) : 0;
}

int catalog_top(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                enum catalog_ranking ranking, size_t limit, catalog_visitor *visit, void *context,
                struct error *err)
{
    AUTO_FREE struct leader *leaders = calloc(limit + 1, sizeof(*leaders));
    struct contest contest = {catalog, ranking, leaders, 0, limit};
    int result = leaders ? hold_contest(&contest, path, *filter, err) : error_memory(err);
    for (size_t i = 0; i < contest.count; i++) {
        if (result >= 0)
            result = visit(context, &leaders[i].item, err);
        free(leaders[i].strings);
    }
    return result < 0 ? -1 : 0;
}
