/* catalog_du_add(). A directory's stored sum is right but for files with several links, and for
 * what an earlier path has counted. It is entered only to correct it for those, or to be shown. */
#include <string.h>

#include "base/path.h"
#include "catalog/edit.h"
#include "catalog/filter.h"
#include "catalog/totals.h"

struct catalog_du {
    struct catalog *catalog;
    struct catalog_du_options options;
    bool is_filtered;
    struct links *links;
    struct strings earlier; /* paths */
    struct strings inside;  /* those of them that are below the present one */
    struct buffer path;
};

struct catalog_du *catalog_du_create(struct catalog *catalog,
                                     const struct catalog_du_options *options, struct error *err)
{
    AUTO(catalog_du) du = malloc(sizeof(*du));
    if (!du) {
        error_memory(err);
        return NULL;
    }
    *du = (struct catalog_du){catalog, *options, !filter_is_empty(&options->filter),
                              .links = links_create(err)};
    return du->links ? TAKE(du) : NULL;
}

void catalog_du_destroy(struct catalog_du *du)
{
    cleanup_links(&du->links);
    strings_free(&du->earlier);
    strings_free(&du->inside);
    buffer_free(&du->path);
    free(du);
}

static void add(struct catalog_sum *sum, struct catalog_sum more, int sign)
{
    sum->count += (uint64_t)sign * more.count;
    sum->size += (uint64_t)sign * more.size;
    sum->blocks += (uint64_t)sign * more.blocks;
}

static bool has_any_below(const struct strings *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_below(path, paths->items[i]))
            return true;
    return false;
}

struct measure {
    struct catalog_sum sum;
    struct catalog_sum stored; /* its share of the stored sums above it */
    bool has_links;
};

static int read_stored(struct catalog_du *du, const struct catalog_item *item,
                       struct measure *measure, struct error *err)
{
    uint64_t below[SUM_CHILDREN] = {0};
    HOLD(&du->catalog->lock);
    if (du->is_filtered || edit_is_linked(&item->entry))
        return 0;
    if (S_ISDIR(item->entry.mode) &&
        rows_numbers(du->catalog, "directory", DB_ARGS(db_int(item->key)), below, COUNT_OF(below),
                     err) < 0)
        return -1;
    measure->has_links = below[SUM_LINKED] > 0;
    measure->stored = (struct catalog_sum){1 + below[SUM_COUNT] - below[SUM_LINKED],
                                           item->entry.size + below[SUM_SIZE],
                                           item->entry.blocks + below[SUM_BLOCKS]};
    return 0;
}

static int measure_item(struct catalog_du *du, const struct catalog_item *item, int depth,
                        struct measure *measure, struct error *err);

static int measure_children(struct catalog_du *du, const struct catalog_item *item, int depth,
                            struct measure *measure, struct error *err)
{
    bool is_shown = depth < du->options.max_depth;
    bool needs_all = du->is_filtered || (is_shown && du->options.shows_files) ||
                     has_any_below(&du->inside, buffer_text(&du->path));
    if ((!needs_all && !is_shown && !measure->has_links) || depth == MOST_ANCESTORS)
        return 0;
    const char *statement = needs_all ? "children" : "directories_and_links";
    AUTO_PAGE page = {0};
    size_t length = du->path.length;
    int count;
    while ((count = rows_page(du->catalog, statement, item->key, &page, err)) > 0) {
        for (const struct row *row = page.rows; row < page.rows + count; row++) {
            struct measure child = {0};
            buffer_add(&du->path, "/", length > 0);
            buffer_add_text(&du->path, row->item.entry.path);
            if (buffer_check(&du->path, err) < 0 ||
                measure_item(du, &row->item, depth + 1, &child, err) < 0)
                return -1;
            buffer_truncate(&du->path, length);
            add(&measure->sum, child.sum, 1);
            add(&measure->sum, child.stored, -1);
        }
    }
    return count;
}

static int measure_item(struct catalog_du *du, const struct catalog_item *item, int depth,
                        struct measure *measure, struct error *err)
{
    const struct catalog_du_options *options = &du->options;
    const struct entry *entry = &item->entry;
    if (read_stored(du, item, measure, err) < 0)
        return -1;
    if (strings_contain(&du->inside, buffer_text(&du->path)))
        return 0;
    int counts =
        filter_passes(&options->filter, item) ? filter_is_first_name(du->links, item, err) : 0;
    if (counts < 0 || (counts == 0 && !S_ISDIR(entry->mode)))
        return counts;
    if (!du->is_filtered && !edit_is_linked(entry))
        measure->sum = measure->stored;
    else if (counts)
        measure->sum = (struct catalog_sum){1, entry->size, entry->blocks};
    if (S_ISDIR(entry->mode) && measure_children(du, item, depth, measure, err) < 0)
        return -1;
    if (depth > options->max_depth || (depth > 0 && !S_ISDIR(entry->mode) && !options->shows_files))
        return 0;
    return options->visit(options->context, buffer_text(&du->path), &measure->sum, err);
}

static int add_type(void *total, int64_t type, const struct catalog_sum *sum, struct error *err)
{
    add(total, *sum, 1);
    return 0;
}

static int measure_path(struct catalog_du *du, const char *path, struct measure *measure,
                        struct error *err)
{
    const struct catalog_du_options *options = &du->options;
    AUTO_PAGE page = {0};
    /* The sums by owner count each file once already. */
    if (!*path && options->max_depth == 0 && du->inside.count == 0)
        return catalog_sums(du->catalog, "", &options->filter, CATALOG_BY_TYPE, add_type,
                            &measure->sum, err) < 0
                   ? -1
                   : options->visit(options->context, "", &measure->sum, err);
    if (rows_require(du->catalog, path, &page, err) < 0)
        return -1;
    buffer_truncate(&du->path, 0);
    buffer_add_text(&du->path, path);
    return buffer_check(&du->path, err) < 0 ? -1
                                            : measure_item(du, &page.rows->item, 0, measure, err);
}

int catalog_du_add(struct catalog_du *du, const char *path, struct catalog_sum *total,
                   struct error *err)
{
    struct measure measure = {0};
    AUTO_PAGE page = {0};
    strings_free(&du->inside);
    for (size_t i = 0; i < du->earlier.count; i++) {
        const char *earlier = du->earlier.items[i];
        if (path_below(earlier, path))
            return rows_require(du->catalog, path, &page, err);
        if (path_below(path, earlier) && strings_add(&du->inside, earlier, err) < 0)
            return -1;
    }
    if (measure_path(du, path, &measure, err) < 0)
        return -1;
    add(total, measure.sum, 1);
    return strings_add(&du->earlier, path, err);
}
