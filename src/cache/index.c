#include "cache/index.h"

#include <sys/param.h>
#include <xxhash.h>

#include "cache/tree.h"
#include "move/attrs.h"
#include "move/listing.h"

extern const char index_sql[];

enum { INDEX_FORMAT = 1, DISK_BLOCK = 4096, ROW_BYTES = 256 };

void index_row_free(struct index_row *row)
{
    buffer_free(&row->storage);
    *row = (struct index_row)INDEX_ROW_INIT;
}

struct db *index_open(int state, struct error *err)
{
    return db_open(state, INDEX_FILE, index_sql, INDEX_FORMAT, err);
}

struct db *index_open_tree(const struct tree *tree, struct error *err)
{
    AUTO_FD int state = tree_open_part(tree, "state", err);
    return state < 0 ? NULL : index_open(state, err);
}

int index_begin_write_back(struct db *index, struct error *err)
{
    return db_script(index, "open_for_write_back", err) < 0 ? -1 : index_commit(index, err);
}

int index_commit(struct db *index, struct error *err)
{
    return db_script(index, "commit", err);
}

void index_roll_back(struct db *index)
{
    /* Apart, as the first fails where SQLite has rolled back by itself. */
    struct error ignored;
    db_script(index, "roll_back", &ignored);
    db_script(index, "begin", &ignored);
}

static int decode(const char *bytes, size_t length, struct entry *entry, struct error *err)
{
    *entry = (struct entry)ENTRY_NONE;
    return length == 0 ? 0 : entry_decode(bytes, length, entry, err);
}

int index_column_entry(struct db_row *row, int column, struct entry *entry, struct error *err)
{
    size_t length;
    const char *bytes = db_row_bytes(row, column, &length);
    return decode(bytes, length, entry, err);
}

int index_list_entry(void *listing, struct db_row *row, struct error *err)
{
    struct entry entry;
    return index_column_entry(row, 0, &entry, err) < 0 ? -1 : listing_add(listing, &entry, err);
}

int index_take_row(void *context, struct db_row *found, struct error *err)
{
    struct index_row *row = context;
    size_t lengths[2];
    for (int column = 0; column < 2; column++) {
        const char *bytes = db_row_bytes(found, column, &lengths[column]);
        buffer_add(&row->storage, bytes, lengths[column]);
    }
    row->xattrs_hash = db_row_int(found, 2);
    if (buffer_check(&row->storage, err) < 0 ||
        decode(row->storage.data, lengths[0], &row->source, err) < 0)
        return -1;
    return decode(row->storage.data + lengths[0], lengths[1], &row->local, err);
}

int index_get(struct db *index, const char *path, struct index_row *row, struct error *err)
{
    index_row_free(row);
    return db_run(index, "get", DB_ARGS(db_text(path)), index_take_row, row, err);
}

int index_put(struct db *index, const char *path, const struct index_row *row, struct error *err)
{
    AUTO_BUFFER bytes = {0};
    struct entry source = row->source;
    struct entry local = row->local;
    source.path = path;
    local.path = "";
    entry_encode(&source, &bytes);
    size_t split = bytes.length;
    if (local.mode)
        entry_encode(&local, &bytes);
    if (buffer_check(&bytes, err) < 0)
        return -1;
    const struct db_value *values =
        DB_ARGS(db_text(path), db_bytes(bytes.data, split),
                db_bytes(bytes.data + split, bytes.length - split), db_int((int64_t)source.ino),
                db_int((int64_t)local.ino), db_int(row->xattrs_hash));
    return db_run(index, "put", values, NULL, NULL, err);
}

int index_drop(struct db *index, const char *path, struct error *err)
{
    return db_run(index, "drop", DB_ARGS(db_text(path)), NULL, NULL, err);
}

int index_other_names(struct db *index, const struct entry *local, struct strings *paths,
                      struct error *err)
{
    return db_run(index, "paths_of_local_inode",
                  DB_ARGS(db_int((int64_t)local->ino), db_text(local->path)), db_take_strings,
                  paths, err);
}

int64_t index_hash_of(const struct buffer *xattrs)
{
    return (int64_t)(XXH3_64bits(xattrs->data, xattrs->length) | 1);
}

int index_hash_xattrs(int fd, int64_t *hash, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    if (attrs_read(fd, XATTRS_USER, &xattrs, err) < 0)
        return -1;
    *hash = index_hash_of(&xattrs);
    return 0;
}

int64_t index_footprint(const struct entry *entry)
{
    int64_t bytes = S_ISDIR(entry->mode) ? DISK_BLOCK : entry_data_bytes(entry);
    return ROW_BYTES + (entry->flags & ENTRY_DENIED ? 0 : roundup(bytes, DISK_BLOCK));
}

int index_list(struct db *index, struct listing *listing, struct error *err)
{
    return db_run(index, "all_parents_first", NULL, index_list_entry, listing, err) < 0 ? -1 : 0;
}

static int count_held(void *context, struct db_row *row, struct error *err)
{
    struct listing_totals *totals = context;
    struct entry local;
    if (index_column_entry(row, 0, &local, err) < 0)
        return -1;
    totals->files += S_ISREG(local.mode);
    totals->bytes += index_footprint(&local);
    return 0;
}

int index_measure(struct db *index, int64_t *files, int64_t *bytes, struct error *err)
{
    struct listing_totals totals = {0};
    if (db_run(index, "bytes_held", NULL, count_held, &totals, err) < 0)
        return -1;
    *files = totals.files;
    *bytes = totals.bytes;
    return 0;
}
