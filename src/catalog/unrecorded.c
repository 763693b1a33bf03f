#include "catalog/unrecorded.h"

#include "catalog/rows.h"

static int next_page(struct catalog *catalog, struct page *page, struct error *err)
{
    if (page->count > 0 && page->count < PAGE_ROWS)
        return 0;
    int64_t after = page->count > 0 ? page->rows[page->count - 1].item.key : 0;
    HOLD(&catalog->lock);
    return rows_fetch(catalog, "unrecorded", DB_ARGS(db_int(after), db_int(PAGE_ROWS)), page, err);
}

int catalog_unrecorded(struct catalog *catalog, catalog_visitor *visit, void *context,
                       struct error *err)
{
    AUTO_PAGE page = {0};
    int count;
    while ((count = next_page(catalog, &page, err)) > 0)
        for (int i = 0; i < count; i++)
            if (catalog_names_of(catalog, page.rows[i].item.id, visit, context, err) < 0)
                return -1;
    return count;
}

int catalog_has(struct catalog *catalog, struct fs_id id, struct error *err)
{
    AUTO_PAGE page = {0};
    HOLD(&catalog->lock);
    int found = rows_by_id(catalog, id, &page, err);
    return found <= 0 ? found : page.rows->names > 0;
}
