#include "catalog/catalog.h"

#include <string.h>

#include "base/text.h"
#include "catalog/edit.h"

const char *const catalog_state_names[] = {"new", "archived", "dirty", "released", "lost", NULL};

static int connect_catalog(struct catalog *catalog, const struct catalog_config *config,
                           enum catalog_access access, struct error *err)
{
    AUTO_PAGE root = {0};
    bool is_open = catalog->backend->open(&catalog->connection, config, access, err) >= 0;
    const char *place = catalog->connection.place;
    if (!place)
        return -1;
    if (!is_open && err->code == EBADMSG)
        return error_wrap(err, "the catalog %s is damaged; remove it and scan again", place);
    if (!is_open && (access != CATALOG_READ || err->code != ENOENT))
        return error_wrap(err, "the catalog %s", place);
    int found = is_open ? rows_by_name(catalog, ABOVE_ROOT, "", &root, err) : 0;
    if (found == 0 && access == CATALOG_READ)
        return error_set(err, ENOENT, "nothing is in the catalog %s yet; run millrace scan", place);
    return found;
}

struct catalog *catalog_open(const struct catalog_config *config, enum catalog_access access,
                             struct error *err)
{
    AUTO(catalog) catalog = calloc(1, sizeof(*catalog));
    if (!catalog) {
        error_memory(err);
        return NULL;
    }
    pthread_mutex_init(&catalog->lock, NULL);
    catalog->backend = config->postgres ? &catalog_postgres : &catalog_sqlite;
    catalog->connection.lock = -1;
    catalog->may_write = access != CATALOG_READ;
    return connect_catalog(catalog, config, access, err) < 0 ? NULL : TAKE(catalog);
}

void catalog_close(struct catalog *catalog)
{
    catalog->backend->close(&catalog->connection);
    tally_free(&catalog->directories);
    tally_free(&catalog->owners);
    tally_free(&catalog->ages);
    strings_free(&catalog->connection.files);
    free(catalog->connection.place);
    free(catalog);
}

int catalog_exclude_self(const struct catalog *catalog, struct fs *fs, struct error *err)
{
    for (size_t i = 0; i < catalog->connection.files.count; i++)
        if (fs_exclude(fs, catalog->connection.files.items[i], err) < 0)
            return -1;
    return 0;
}

static int set_hsm(struct catalog *catalog, const struct catalog_update *update, struct page *page,
                   struct error *err)
{
    int found = rows_by_id(catalog, update->id, page, err);
    if (found <= 0)
        return found;
    const struct entry *known = &page->rows->item.entry;
    struct entry entry = update->entry ? *update->entry : *known;
    entry.target = known->target;
    entry.mode = (entry.mode & ~(uint64_t)S_IFMT) | (known->mode & S_IFMT);
    /* Only a scan can tell which names went with a change of links. */
    entry.nlink = known->nlink;
    return edit_change(catalog, page->rows, &entry, &update->hsm, err);
}

int catalog_set_hsm(struct catalog *catalog, const struct catalog_update *updates, size_t count,
                    struct error *err)
{
    AUTO_PAGE page = {0};
    HOLD(&catalog->lock);
    int result = edit_begin(catalog, err);
    for (size_t i = 0; result >= 0 && i < count; i++)
        result = set_hsm(catalog, &updates[i], &page, err);
    return edit_end(catalog, result < 0 ? -1 : 0, true, err);
}

struct departed {
    struct catalog_departure departure;
    struct buffer path;
};

static int take_departure(void *context, const struct db_value *columns, struct error *err)
{
    struct departed *departed = context;
    const struct db_value *own = columns + ENTRY_COLUMNS;
    struct row row;
    rows_decode(columns, &row);
    buffer_truncate(&departed->path, 0);
    buffer_add(&departed->path, own[1].bytes, own[1].length);
    departed->departure = (struct catalog_departure){
        .serial = own[0].number,
        .time = own[2].number,
        .id = row.item.id,
        .parent = {(uint64_t)own[3].number, (uint64_t)own[4].number},
        .path = buffer_text(&departed->path),
        .mode = row.item.entry.mode,
        .hsm = row.item.hsm,
        .is_deleted = row.names == 0,
    };
    return buffer_check(&departed->path, err);
}

static int next_departure(struct catalog *catalog, struct departed *departed, struct error *err)
{
    return rows_run(catalog, "departures", DB_ARGS(db_int(departed->departure.serial), db_int(1)),
                    take_departure, departed, err);
}

static int stop_at_first(void *context, const struct catalog_item *item, struct error *err)
{
    return CATALOG_STOP;
}

static int visit_next_departure(struct catalog *catalog, struct departed *departed,
                                catalog_departure_visitor *visit, void *context, struct error *err)
{
    struct catalog_departure *departure = &departed->departure;
    pthread_mutex_lock(&catalog->lock);
    int found = next_departure(catalog, departed, err);
    pthread_mutex_unlock(&catalog->lock);
    if (found <= 0)
        return found;
    /* A scan that was killed may have left its only name in limbo. */
    int names = departure->is_deleted
                    ? 0
                    : catalog_names_of(catalog, departure->id, stop_at_first, NULL, err);
    departure->is_deleted = names == 0;
    int result = names < 0 ? -1 : visit(context, departure, err);
    return result < 0 ? -1 : result != CATALOG_STOP;
}

int catalog_departures(struct catalog *catalog, catalog_departure_visitor *visit, void *context,
                       struct error *err)
{
    struct departed departed = {0};
    int result;
    while ((result = visit_next_departure(catalog, &departed, visit, context, err)) > 0)
        continue;
    buffer_free(&departed.path);
    return result;
}

/* A page of departures, with the keys of their entries. */
struct forgotten {
    struct db_value serials[PAGE_ROWS];
    struct db_value keys[PAGE_ROWS];
    size_t count;
};

static int take_forgotten(void *context, const struct db_value *columns, struct error *err)
{
    struct forgotten *page = context;
    page->serials[page->count] = columns[0];
    page->keys[page->count++] = columns[1];
    return 0;
}

/* What is below a path sorts between it with a slash, and it with the byte after that. */
static int next_forgotten(struct catalog *catalog, const char *path, int64_t serial,
                          struct forgotten *page, struct error *err)
{
    int64_t after = page->count > 0 ? page->serials[page->count - 1].number : 0;
    AUTO_FREE char *first = text_format(err, "%s/", path);
    AUTO_FREE char *end = text_format(err, "%s%c", path, '/' + 1);
    page->count = 0;
    if (!first || !end)
        return -1;
    if (!*path)
        return rows_run(catalog, "departures_until",
                        DB_ARGS(db_int(serial), db_int(PAGE_ROWS), db_int(after)), take_forgotten,
                        page, err);
    return rows_run(
        catalog, "departures_below",
        DB_ARGS(db_int(serial), db_int(PAGE_ROWS), db_text(path), db_text(first), db_text(end)),
        take_forgotten, page, err);
}

static int forget(struct catalog *catalog, const struct forgotten *page, struct error *err)
{
    struct db_each serials = {page->serials, 1, page->count, .may_lag = true};
    struct db_each keys = {page->keys, 1, page->count, .may_lag = true};
    if (edit_begin(catalog, err) < 0 || rows_run_each(catalog, "drop_departure", &serials, err) < 0)
        return -1;
    return rows_run_each(catalog, "drop_nameless_entry", &keys, err);
}

int catalog_forget(struct catalog *catalog, const char *path, int64_t serial, struct error *err)
{
    struct forgotten page;
    page.count = 0;
    HOLD(&catalog->lock);
    int result = next_forgotten(catalog, path, serial, &page, err);
    if (result <= 0)
        return result;
    while (result > 0 && (result = forget(catalog, &page, err)) == 0)
        result = next_forgotten(catalog, path, serial, &page, err);
    return edit_end(catalog, result, true, err);
}
