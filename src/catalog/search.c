/* catalog_search(): one pass of the database over a table where that pays, and else a walk. */
#include <string.h>

#include "base/path.h"
#include "catalog/filter.h"
#include "catalog/rows.h"

/* A search sorts this many names in memory. With more, a walk is about as quick. */
enum { MOST_FOUND = 50000 };
/* A walk takes about as long for one name as a search of the whole catalog does for this many. */
enum { WALK_COST = 10 };

struct search {
    const struct catalog_filter *filter;
    catalog_visitor *visit;
    void *context;
};

static int visit_if_passes(void *context, const struct catalog_item *item, struct error *err)
{
    const struct search *search = context;
    int result =
        filter_passes(search->filter, item) ? search->visit(search->context, item, err) : 0;
    return result == CATALOG_SKIP ? CATALOG_ENTER : result;
}

static int count_below(struct catalog *catalog, const char *path, uint64_t *count,
                       struct error *err)
{
    AUTO_PAGE page = {0};
    int found = rows_by_path(catalog, path, &page, err);
    *count = 0;
    return found <= 0 ? found
                      : rows_numbers(catalog, "directory", DB_ARGS(db_int(page.rows->item.key)),
                                     count, 1, err);
}

int catalog_count_below(struct catalog *catalog, const char *path, uint64_t *count,
                        struct error *err)
{
    HOLD(&catalog->lock);
    return count_below(catalog, path, count, err);
}

/* Fetches all that passes, anywhere. Returns 1, or 0 if a walk of `path` would be better. */
static int fetch_all(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                     struct page *page, struct error *err)
{
    const struct catalog_range ranges[] = {filter->uid,   filter->gid,   filter->state,
                                           filter->nlink, filter->size,  filter->type,
                                           filter->atime, filter->mtime, filter->ctime};
    struct db_value args[2 * COUNT_OF(ranges) + 3] = {0};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        args[2 * i] = db_int(ranges[i].least);
        args[2 * i + 1] = db_int(ranges[i].most);
    }
    uint64_t here, everywhere;
    HOLD(&catalog->lock);
    if (count_below(catalog, path, &here, err) < 0 ||
        count_below(catalog, "", &everywhere, err) < 0)
        return -1;
    if (filter_is_empty(filter) || filter_tests_traits(filter) || here == 0 ||
        (here * WALK_COST < everywhere && !filter->uses_atime_index))
        return 0;
    args[2 * COUNT_OF(ranges)] = db_text(filter->name_part);
    args[2 * COUNT_OF(ranges) + 1] = db_int(MOST_FOUND);
    const char *statement = filter->uses_atime_index ? "search_by_atime"
                            : *filter->name_part     ? "search_names"
                                                     : "search";
    int count = rows_fetch(catalog, statement, args, page, err);
    return count < 0 ? -1 : count < MOST_FOUND;
}

/* The order of a walk: as strcmp(), but a slash comes before every other byte. */
static int compare_rows(const void *a, const void *b)
{
    const unsigned char *x = (const void *)((const struct row *)a)->item.entry.path;
    const unsigned char *y = (const void *)((const struct row *)b)->item.entry.path;
    for (; *x && *x == *y; x++)
        y++;
    return (*x == '/' ? 1 : 2 * *x) - (*y == '/' ? 1 : 2 * *y);
}

static int compare_parents(const void *a, const void *b)
{
    int64_t x = ((const struct row *)a)->parent;
    int64_t y = ((const struct row *)b)->parent;
    return (x > y) - (x < y);
}

/* Keeps the rows that are at or below `path`, and gives them whole paths, which `paths` owns. Each
 * directory is looked up once. */
static int keep_below(struct catalog *catalog, const char *path, struct page *page,
                      struct strings *paths, struct error *err)
{
    AUTO_BUFFER whole = {0};
    struct catalog_item first = {0}; /* in its directory */
    size_t directory_length = 0;
    int is_in_tree = 0;
    if (page->count > 0)
        qsort(page->rows, page->count, sizeof(*page->rows), compare_parents);
    for (size_t i = 0; i < page->count; i++) {
        const struct row *row = &page->rows[i];
        struct catalog_item item = row->item;
        if (i == 0 || row->parent != row[-1].parent) {
            if ((is_in_tree = rows_locate(catalog, row, &whole, &first, err)) < 0)
                return -1;
            directory_length = is_in_tree ? whole.length - strlen(item.entry.path) : 0;
        }
        buffer_truncate(&whole, directory_length);
        buffer_add_text(&whole, item.entry.path);
        const char *below = is_in_tree ? path_below(path, buffer_text(&whole)) : NULL;
        if (buffer_check(&whole, err) < 0 || (below && strings_add(paths, whole.data, err) < 0))
            return -1;
        if (!below)
            continue;
        item.parent = first.parent;
        item.depth = path_depth(below);
        item.entry.path = paths->items[paths->count - 1];
        page->rows[paths->count - 1].item = item;
    }
    page->count = paths->count;
    return 0;
}

int catalog_search(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                   catalog_visitor *visit, void *context, struct error *err)
{
    AUTO_PAGE page = {0};
    AUTO_STRINGS paths = {0};
    int result = fetch_all(catalog, path, filter, &page, err);
    if (result == 0) {
        page_free(&page);
        return catalog_each(catalog, path, visit_if_passes,
                            &(struct search){filter, visit, context}, err);
    }
    if (result < 0 || keep_below(catalog, path, &page, &paths, err) < 0)
        return -1;
    if (page.count > 0)
        qsort(page.rows, page.count, sizeof(*page.rows), compare_rows);
    for (size_t i = 0; i < page.count && result >= 0 && result != CATALOG_STOP; i++)
        result = visit(context, &page.rows[i].item, err);
    return result < 0 ? -1 : 0;
}
