#include "catalog/rows.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/token.h"

void page_free(struct page *page)
{
    buffer_free(&page->storage);
    buffer_free(&page->text);
    *page = (struct page){0};
}

int rows_run_each(struct catalog *catalog, const char *statement, const struct db_each *each,
                  struct error *err)
{
    const char *place = catalog->connection.place;
    if (catalog->backend->run(catalog->connection.db, statement, each, err) == 0)
        return 0;
    if (err->code == EBADMSG)
        return error_wrap(err, "the catalog %s is damaged; remove it and scan again", place);
    return error_wrap(err, "the catalog %s", place);
}

struct relay {
    backend_visitor *visit;
    void *context;
    int rows;
};

static int relay_row(void *context, size_t set, struct db_row *row, struct error *err)
{
    struct relay *relay = context;
    struct db_value columns[BACKEND_COLUMNS];
    db_row_values(row, columns, BACKEND_COLUMNS);
    relay->rows++;
    return relay->visit(relay->context, columns, err);
}

int rows_run(struct catalog *catalog, const char *statement, const struct db_value *args,
             backend_visitor *visit, void *context, struct error *err)
{
    struct relay relay = {visit, context, 0};
    struct db_each each = db_one_set(args);
    each.visit = visit ? relay_row : NULL;
    each.context = &relay;
    return rows_run_each(catalog, statement, &each, err) < 0 ? -1 : relay.rows;
}

int rows_write(struct catalog *catalog, const char *statement, const struct db_value *args,
               struct error *err)
{
    struct db_each each = db_one_set(args);
    each.may_lag = true;
    return rows_run_each(catalog, statement, &each, err);
}

struct numbers {
    uint64_t *values;
    size_t count;
};

static int take_numbers(void *context, const struct db_value *columns, struct error *err)
{
    const struct numbers *numbers = context;
    for (size_t i = 0; i < numbers->count; i++)
        numbers->values[i] = (uint64_t)columns[i].number;
    return 0;
}

int rows_numbers(struct catalog *catalog, const char *statement, const struct db_value *args,
                 uint64_t *numbers, size_t count, struct error *err)
{
    memset(numbers, 0, count * sizeof(*numbers));
    return rows_run(catalog, statement, args, take_numbers, &(struct numbers){numbers, count}, err);
}

static struct db_value bits(uint64_t number)
{
    return (struct db_value){.type = DB_INT, .number = (int64_t)number};
}

static const char *text_of(const struct entry *entry, const char *traits)
{
    return S_ISLNK(entry->mode) || !traits ? entry->target : traits;
}

int64_t rows_digest(struct fs_id id, const struct entry *entry, const char *traits)
{
    const char *text = text_of(entry, traits);
    /* The scan itself reads symlinks, which moves their atime. */
    struct {
        uint64_t numbers[10];
        struct timespec times[3];
    } all = {{id.high, id.low, entry->mode, entry->uid, entry->gid, entry->nlink, entry->ino,
              entry->size, entry->blocks, entry->rdev},
             {S_ISLNK(entry->mode) ? entry->ctime : entry->atime, entry->mtime, entry->ctime}};
    return (int64_t)XXH3_64bits_withSeed(&all, sizeof(all), XXH3_64bits(text, strlen(text)));
}

void rows_encode(const struct row *row, struct db_value columns[ENTRY_COLUMNS])
{
    static const unsigned char no_version[CATALOG_VERSION_BYTES];
    const struct catalog_item *item = &row->item;
    const struct entry *entry = &item->entry;
    const struct catalog_hsm *hsm = &item->hsm;
    bool has_version = memcmp(hsm->version, no_version, sizeof(no_version)) != 0;
    const struct db_value *all = DB_ARGS(
        db_int(item->key), bits(item->id.high), bits(item->id.low), db_int(row->names),
        bits(entry->mode), bits(entry->uid), bits(entry->gid), bits(hsm->state), bits(entry->size),
        bits(entry->nlink), db_int(entry->atime.tv_sec), db_int(entry->mtime.tv_sec),
        db_int(entry->ctime.tv_sec), db_int(entry->atime.tv_nsec), db_int(entry->mtime.tv_nsec),
        db_int(entry->ctime.tv_nsec), bits(entry->blocks), bits(entry->ino), bits(entry->rdev),
        db_int(item->first_seen), bits(hsm->flags), bits(hsm->archive_id), db_int(hsm->archived_at),
        db_bytes(hsm->version, has_version ? sizeof(hsm->version) : 0),
        db_text(text_of(entry, item->traits)), db_int(rows_digest(item->id, entry, item->traits)));
    memcpy(columns, all, ENTRY_COLUMNS * sizeof(*all));
}

void rows_decode(const struct db_value *columns, struct row *row)
{
    uint64_t n[ENTRY_COLUMNS];
    for (size_t i = 0; i < ENTRY_COLUMNS; i++)
        n[i] = (uint64_t)columns[i].number;
    *row = (struct row){
        .item = {.key = (int64_t)n[0], .id = {n[1], n[2]}, .first_seen = (int64_t)n[19]},
        .names = (int64_t)n[3],
        .parent = columns[ENTRY_COLUMNS].number,
    };
    row->item.entry = (struct entry){
        .mode = n[4],
        .uid = n[5],
        .gid = n[6],
        .size = n[8],
        .nlink = n[9],
        .atime = {(time_t)n[10], (long)n[13]},
        .mtime = {(time_t)n[11], (long)n[14]},
        .ctime = {(time_t)n[12], (long)n[15]},
        .blocks = n[16],
        .ino = n[17],
        .rdev = n[18],
    };
    row->item.hsm = (struct catalog_hsm){
        .state = n[7] < CATALOG_STATES ? (enum catalog_state)n[7] : CATALOG_NEW,
        .flags = (uint32_t)n[20],
        .archive_id = (uint32_t)n[21],
        .archived_at = (int64_t)n[22],
    };
    if (columns[23].length == CATALOG_VERSION_BYTES)
        memcpy(row->item.hsm.version, columns[23].bytes, CATALOG_VERSION_BYTES);
}

static void add_string(struct buffer *text, const struct db_value *value)
{
    buffer_add(text, value->bytes, value->length > 0 ? strnlen(value->bytes, value->length) : 0);
    buffer_add(text, "", 1);
}

static int take_row(void *context, const struct db_value *columns, struct error *err)
{
    struct page *page = context;
    void *row = buffer_extend(&page->storage, sizeof(struct row));
    if (!row)
        return error_memory(err);
    rows_decode(columns, row);
    add_string(&page->text, &columns[ENTRY_COLUMNS + 1]);
    add_string(&page->text, &columns[ENTRY_COLUMNS - 2]);
    return buffer_check(&page->text, err);
}

int rows_fetch(struct catalog *catalog, const char *statement, const struct db_value *args,
               struct page *page, struct error *err)
{
    struct buffer old_text = page->text;
    page->text = (struct buffer){0};
    page->count = 0;
    buffer_truncate(&page->storage, 0);
    int count = rows_run(catalog, statement, args, take_row, page, err);
    buffer_free(&old_text);
    page->rows = (void *)page->storage.data;
    for (const char *text = page->text.data; (int)page->count < count; page->count++) {
        struct catalog_item *item = &page->rows[page->count].item;
        const char *second = text + strlen(text) + 1;
        item->entry.path = text;
        item->entry.target = S_ISLNK(item->entry.mode) ? second : "";
        item->traits = S_ISLNK(item->entry.mode) ? "" : second;
        text = second + strlen(second) + 1;
    }
    return count;
}

static int next_children(struct catalog *catalog, const char *statement, int64_t parent,
                         struct page *page, struct error *err)
{
    if (page->count > 0 && page->count < PAGE_ROWS)
        return 0;
    const char *after = page->count > 0 ? page->rows[page->count - 1].item.entry.path : "";
    return rows_fetch(catalog, statement,
                      DB_ARGS(db_int(parent), db_text(after), db_int(PAGE_ROWS)), page, err);
}

int rows_page(struct catalog *catalog, const char *statement, int64_t parent, struct page *page,
              struct error *err)
{
    HOLD(&catalog->lock);
    return next_children(catalog, statement, parent, page, err);
}

int rows_next_names(struct catalog *catalog, int64_t key, struct page *page, struct error *err)
{
    if (page->count > 0 && page->count < PAGE_ROWS)
        return 0;
    const struct row *last = page->count > 0 ? &page->rows[page->count - 1] : NULL;
    return rows_fetch(catalog, "names_of",
                      DB_ARGS(db_int(key), db_int(last ? last->parent : INT64_MIN),
                              db_text(last ? last->item.entry.path : ""), db_int(PAGE_ROWS)),
                      page, err);
}

int rows_by_id(struct catalog *catalog, struct fs_id id, struct page *page, struct error *err)
{
    return rows_fetch(catalog, "entry_by_id", DB_ARGS(bits(id.high), bits(id.low)), page, err);
}

int rows_by_name(struct catalog *catalog, int64_t parent, const char *name, struct page *page,
                 struct error *err)
{
    return rows_fetch(catalog, "child", DB_ARGS(db_int(parent), db_text(name)), page, err);
}

int rows_by_path(struct catalog *catalog, const char *path, struct page *page, struct error *err)
{
    int found = rows_by_name(catalog, ABOVE_ROOT, "", page, err);
    while (found > 0 && *path) {
        size_t length = strcspn(path, "/");
        found =
            rows_fetch(catalog, "child",
                       DB_ARGS(db_int(page->rows->item.key), db_bytes(path, length)), page, err);
        path += length + (path[length] == '/');
    }
    return found;
}

int rows_id_of(struct catalog *catalog, int64_t key, struct fs_id *id, struct error *err)
{
    uint64_t numbers[3];
    int found = rows_numbers(catalog, "entry", DB_ARGS(db_int(key)), numbers, 3, err);
    *id = (struct fs_id){numbers[1], numbers[2]};
    return found;
}

struct place {
    int64_t *parent;
    struct buffer *name;
};

static int take_place(void *context, const struct db_value *columns, struct error *err)
{
    const struct place *place = context;
    *place->parent = columns[0].number;
    if (!place->name)
        return 0;
    buffer_add(place->name, columns[1].bytes, columns[1].length);
    return buffer_check(place->name, err);
}

int rows_parent_of(struct catalog *catalog, int64_t key, int64_t *parent, struct buffer *name,
                   struct error *err)
{
    return rows_run(catalog, "places_of", DB_ARGS(db_int(key)), take_place,
                    &(struct place){parent, name}, err);
}

static void prepend(struct buffer *path, const char *part)
{
    size_t below = path->length;
    size_t length = strlen(part);
    size_t gap = length + (length > 0 && below > 0);
    if (!buffer_extend(path, gap))
        return;
    memmove(path->data + gap, path->data, below);
    memset(path->data, '/', gap);
    memcpy(path->data, part, length); /* NOLINT(bugprone-not-null-terminated-result) */
}

int rows_path(struct catalog *catalog, int64_t parent, const char *name, struct buffer *path,
              struct error *err)
{
    AUTO_BUFFER above = {0};
    buffer_truncate(path, 0);
    for (int steps = 0; parent > ABOVE_ROOT && steps <= MOST_ANCESTORS; steps++) {
        prepend(path, name);
        buffer_truncate(&above, 0);
        int found = rows_parent_of(catalog, parent, &parent, &above, err);
        if (found < 0)
            return -1;
        if (found == 0)
            return error_set(err, EBADMSG, "the catalog %s is damaged; remove it and scan again",
                             catalog->connection.place);
        name = buffer_text(&above);
    }
    prepend(path, name + (parent == LIMBO ? MIN(strlen(name), sizeof(struct token) - 1) : 0));
    return buffer_check(path, err) < 0 ? -1 : parent == ABOVE_ROOT;
}

int rows_locate(struct catalog *catalog, const struct row *row, struct buffer *path,
                struct catalog_item *item, struct error *err)
{
    HOLD(&catalog->lock);
    *item = row->item;
    int is_in_tree = rows_path(catalog, row->parent, row->item.entry.path, path, err);
    if (is_in_tree <= 0)
        return is_in_tree;
    item->entry.path = buffer_text(path);
    return rows_id_of(catalog, row->parent, &item->parent, err) < 0 ? -1 : 1;
}

int rows_require(struct catalog *catalog, const char *path, struct page *page, struct error *err)
{
    HOLD(&catalog->lock);
    int found = rows_by_path(catalog, path, page, err);
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ENOENT, "it is not in the catalog");
    page->rows->item.entry.path = path;
    return rows_id_of(catalog, page->rows->parent, &page->rows->item.parent, err) < 0 ? -1 : 0;
}
