/* The calls of catalog.h that go from name to name. */
#include "catalog/rows.h"

struct walker {
    struct catalog *catalog;
    const struct catalog_walk *walk;
    struct buffer path;
};

static int walk_row(struct walker *walker, struct catalog_item *item, struct error *err);

static int walk_children(struct walker *walker, const struct catalog_item *parent,
                         struct error *err)
{
    AUTO_PAGE page = {0};
    size_t length = walker->path.length;
    int count;
    while ((count = rows_page(walker->catalog, "children", parent->key, &page, err)) > 0) {
        for (const struct row *row = page.rows; row < page.rows + count; row++) {
            struct catalog_item item = row->item;
            item.parent = parent->id;
            item.depth = parent->depth + 1;
            buffer_add(&walker->path, "/", length > 0);
            buffer_add_text(&walker->path, item.entry.path);
            int result = buffer_check(&walker->path, err) < 0 ? -1 : walk_row(walker, &item, err);
            buffer_truncate(&walker->path, length);
            if (result < 0 || result == CATALOG_STOP)
                return result;
        }
    }
    return count;
}

static int walk_row(struct walker *walker, struct catalog_item *item, struct error *err)
{
    const struct catalog_walk *walk = walker->walk;
    item->entry.path = buffer_text(&walker->path);
    int result = walk->visit(walk->context, item, err);
    if (result != CATALOG_ENTER || !S_ISDIR(item->entry.mode) || item->depth == MOST_ANCESTORS)
        return result;
    result = walk_children(walker, item, err);
    item->entry.path = buffer_text(&walker->path);
    return result == 0 && walk->leave ? walk->leave(walk->context, item, err) : result;
}

int catalog_walk(struct catalog *catalog, const char *path, const struct catalog_walk *walk,
                 struct error *err)
{
    AUTO_PAGE page = {0};
    if (rows_require(catalog, path, &page, err) < 0)
        return -1;
    struct walker walker = {catalog, walk, {0}};
    buffer_add_text(&walker.path, path);
    int result = buffer_check(&walker.path, err);
    if (result == 0)
        result = walk_row(&walker, &page.rows->item, err);
    buffer_free(&walker.path);
    return result < 0 ? -1 : 0;
}

int catalog_each(struct catalog *catalog, const char *path, catalog_visitor *visit, void *context,
                 struct error *err)
{
    return catalog_walk(catalog, path, &(struct catalog_walk){visit, NULL, context}, err);
}

static int first_children(struct catalog *catalog, int64_t key, const char *after,
                          struct page *page, struct error *err)
{
    HOLD(&catalog->lock);
    return rows_fetch(catalog, "children", DB_ARGS(db_int(key), db_text(after), db_int(PAGE_ROWS)),
                      page, err);
}

int catalog_list(struct catalog *catalog, int64_t directory_key, const char *after,
                 catalog_visitor *visit, void *context, struct error *err)
{
    AUTO_PAGE page = {0};
    int count = first_children(catalog, directory_key, after, &page, err);
    for (; count > 0; count = rows_page(catalog, "children", directory_key, &page, err)) {
        for (const struct row *row = page.rows; row < page.rows + count; row++) {
            int result = visit(context, &row->item, err);
            if (result < 0 || result == CATALOG_STOP)
                return result < 0 ? -1 : 0;
        }
    }
    return count;
}

int catalog_at(struct catalog *catalog, const char *path, catalog_visitor *visit, void *context,
               struct error *err)
{
    AUTO_PAGE page = {0};
    if (rows_require(catalog, path, &page, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    return visit && visit(context, &page.rows->item, err) < 0 ? -1 : 1;
}

static int next_names(struct catalog *catalog, struct fs_id id, struct page *page,
                      struct error *err)
{
    AUTO_PAGE entry = {0};
    HOLD(&catalog->lock);
    int found = rows_by_id(catalog, id, &entry, err);
    return found <= 0 ? found : rows_next_names(catalog, entry.rows->item.key, page, err);
}

int catalog_names_of(struct catalog *catalog, struct fs_id id, catalog_visitor *visit,
                     void *context, struct error *err)
{
    AUTO_PAGE page = {0};
    AUTO_BUFFER path = {0};
    int visited = 0;
    int count;
    while ((count = next_names(catalog, id, &page, err)) > 0) {
        for (const struct row *row = page.rows; row < page.rows + count; row++) {
            struct catalog_item item;
            int result = rows_locate(catalog, row, &path, &item, err);
            visited += result > 0;
            if (result > 0)
                result = visit(context, &item, err);
            if (result < 0 || result == CATALOG_STOP)
                return result < 0 ? -1 : visited;
        }
    }
    return count < 0 ? -1 : visited;
}
