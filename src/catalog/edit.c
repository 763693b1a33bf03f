#include "catalog/edit.h"

#include <string.h>

#include "base/clock.h"
#include "catalog/hints.h"

enum { COMMIT_MS = 2000, MOST_PENDING = 16384, DAY = 86400 };

bool edit_is_linked(const struct entry *entry)
{
    return !S_ISDIR(entry->mode) && entry->nlink > 1;
}

struct tally_row edit_owner_sums(const struct catalog_item *item)
{
    const struct entry *entry = &item->entry;
    return (struct tally_row){
        {(int64_t)entry->uid, (int64_t)entry->gid, (int64_t)(entry->mode & S_IFMT), item->hsm.state,
         entry->size == 0 ? 0 : 64 - __builtin_clzll(entry->size)},
        {1, entry->size, entry->blocks},
    };
}

struct tally_row edit_age_sums(const struct entry *entry, int clock)
{
    int64_t time = clock == 0 ? entry->mtime.tv_sec : entry->atime.tv_sec;
    return (struct tally_row){{clock, time / DAY - (time % DAY < 0)},
                              {1, entry->size, entry->blocks}};
}

static int count_entry(struct catalog *catalog, const struct row *row, int sign, struct error *err)
{
    if (row->names == 0)
        return 0;
    for (int clock = 0; clock < 2 && S_ISREG(row->item.entry.mode); clock++) {
        struct tally_row age = edit_age_sums(&row->item.entry, clock);
        if (tally_add(&catalog->ages, &age, sign, err) < 0)
            return -1;
    }
    struct tally_row owner = edit_owner_sums(&row->item);
    return tally_add(&catalog->owners, &owner, sign, err);
}

/* What a name adds to its directory, apart from what is below it. */
static struct tally_row name_sums(const struct entry *entry, int64_t parent)
{
    bool is_linked = edit_is_linked(entry);
    return (struct tally_row){
        {parent},
        {1, is_linked ? 0 : entry->size, is_linked ? 0 : entry->blocks, is_linked, 1,
         S_ISDIR(entry->mode) ? 0 : entry->size},
    };
}

static int count_name(struct catalog *catalog, const struct row *row, int64_t parent, int sign,
                      struct error *err)
{
    struct tally_row sums = name_sums(&row->item.entry, parent);
    uint64_t below[SUM_CHILDREN] = {0};
    if (S_ISDIR(row->item.entry.mode) &&
        rows_numbers(catalog, "directory", DB_ARGS(db_int(row->item.key)), below, COUNT_OF(below),
                     err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(below); i++)
        sums.sums[i] += below[i];
    return tally_add(&catalog->directories, &sums, sign, err);
}

struct table {
    const char *get, *set, *drop; /* with no `drop`, rows are neither made nor removed here */
    size_t keys, sums;
};

/* Returns 1 if it changed a row. */
static int apply(struct catalog *catalog, const struct table *table, const struct tally_row *change,
                 struct error *err)
{
    static const uint64_t nothing[TALLY_SUMS];
    struct db_value args[TALLY_KEYS + TALLY_SUMS + 1] = {0};
    uint64_t sums[TALLY_SUMS];
    if (memcmp(change->sums, nothing, sizeof(nothing)) == 0)
        return 0;
    for (size_t i = 0; i < table->keys; i++)
        args[i] = db_int(change->key[i]);
    int found = rows_numbers(catalog, table->get, args, sums, table->sums, err);
    if (found < 0 || (found == 0 && !table->drop))
        return found;
    bool drops = table->drop && sums[SUM_COUNT] + change->sums[SUM_COUNT] == 0;
    for (size_t i = 0; !drops && i < table->sums; i++)
        args[table->keys + i] = db_int((int64_t)(sums[i] + change->sums[i]));
    return rows_write(catalog, drops ? table->drop : table->set, args, err) < 0 ? -1 : 1;
}

static int apply_all(struct catalog *catalog, const struct table *table, struct tally *changes,
                     struct error *err)
{
    while (changes->count > 0) {
        struct tally_row change = tally_pop(changes);
        if (apply(catalog, table, &change, err) < 0)
            return -1;
    }
    return 0;
}

/* Children mostly have higher keys than their parents, so most rows are written once. */
static int apply_directories(struct catalog *catalog, struct error *err)
{
    static const struct table table = {"directory", "set_directory", NULL, 1, TALLY_SUMS};
    while (catalog->directories.count > 0) {
        struct tally_row change = tally_pop(&catalog->directories);
        int found = apply(catalog, &table, &change, err);
        if (found > 0)
            found = rows_parent_of(catalog, change.key[0], &change.key[0], NULL, err);
        change.sums[SUM_CHILDREN] = change.sums[SUM_CHILD_SIZE] = 0;
        if (found < 0 || (found > 0 && tally_add(&catalog->directories, &change, 1, err) < 0))
            return -1;
    }
    return 0;
}

static int apply_sums(struct catalog *catalog, struct error *err)
{
    static const struct table owners = {"owner", "set_owner", "drop_owner", 5, 3};
    static const struct table ages = {"age", "set_age", "drop_age", 2, 3};
    if (apply_directories(catalog, err) < 0 ||
        apply_all(catalog, &owners, &catalog->owners, err) < 0)
        return -1;
    return apply_all(catalog, &ages, &catalog->ages, err);
}

int edit_begin(struct catalog *catalog, struct error *err)
{
    if (first_error_get(&catalog->failure, err) < 0)
        return -1;
    if (!catalog->may_write)
        return error_set(err, EROFS, "the catalog %s is open only to read",
                         catalog->connection.place);
    if (catalog->began_ms != 0)
        return 0;
    uint64_t last_key;
    catalog->began_ms = clock_steady_ms();
    if (rows_run(catalog, "begin", NULL, NULL, NULL, err) < 0 ||
        rows_numbers(catalog, "last_key", NULL, &last_key, 1, err) < 0)
        return -1;
    catalog->last_key = (int64_t)last_key;
    return 0;
}

static int finish(struct catalog *catalog, bool is_last, struct error *err)
{
    bool is_due = is_last || clock_steady_ms() - catalog->began_ms >= COMMIT_MS;
    size_t pending = catalog->directories.count + catalog->owners.count + catalog->ages.count;
    if ((is_due || pending > MOST_PENDING) && apply_sums(catalog, err) < 0)
        return -1;
    if (!is_due)
        return 0;
    if (rows_run(catalog, "commit", NULL, NULL, NULL, err) < 0)
        return -1;
    catalog->began_ms = 0;
    return 0;
}

int edit_end(struct catalog *catalog, int result, bool is_last, struct error *err)
{
    struct error ignored;
    if (result >= 0 && finish(catalog, is_last, err) == 0)
        return result;
    first_error_keep(&catalog->failure, err);
    if (catalog->began_ms != 0)
        rows_run(catalog, "roll_back", NULL, NULL, NULL, &ignored);
    catalog->began_ms = 0;
    return -1;
}

int edit_doubt(struct catalog *catalog, int64_t key, struct error *err)
{
    return rows_write(catalog, "add_unlisted", DB_ARGS(db_int(key), db_int(clock_wall_ns())), err);
}

static int add_directory(struct catalog *catalog, int64_t key, struct error *err)
{
    struct db_value zero = db_int(0);
    if (rows_write(catalog, "set_directory",
                   DB_ARGS(db_int(key), zero, zero, zero, zero, zero, zero), err) < 0)
        return -1;
    return edit_doubt(catalog, key, err);
}

/* Nothing is below it yet. */
static int count_new(struct catalog *catalog, const struct row *row, struct error *err)
{
    struct tally_row sums = name_sums(&row->item.entry, row->parent);
    if (count_entry(catalog, row, 1, err) < 0 ||
        (S_ISDIR(row->item.entry.mode) && add_directory(catalog, row->item.key, err) < 0))
        return -1;
    return tally_add(&catalog->directories, &sums, 1, err);
}

int edit_create(struct catalog *catalog, struct row *rows, size_t count, struct error *err)
{
    AUTO_FREE struct db_value *args = reallocarray(NULL, count, ENTRY_COLUMNS * sizeof(*args));
    AUTO_FREE int *is_added = reallocarray(NULL, count, sizeof(*is_added));
    if (!args || !is_added)
        return error_memory(err);
    for (size_t i = 0; i < count; i++) {
        rows[i].item.key = ++catalog->last_key;
        rows[i].names = 1;
        rows_encode(&rows[i], &args[i * ENTRY_COLUMNS]);
    }
    struct db_each entries = {args, ENTRY_COLUMNS, count, .changes = is_added};
    struct db_each names = {args, 3, 0, .may_lag = true};
    if (rows_run_each(catalog, "add_entries", &entries, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct row *row = &rows[i];
        if (!is_added[i]) {
            row->item.key = 0;
            continue;
        }
        struct db_value *name = &args[names.width * names.count++];
        name[0] = db_int(row->parent);
        name[1] = db_text(row->item.entry.path);
        name[2] = db_int(row->item.key);
        if (count_new(catalog, row, err) < 0)
            return -1;
    }
    return rows_run_each(catalog, "add_names", &names, err);
}

static int replace(struct catalog *catalog, struct row *row, const struct row *wanted,
                   struct error *err)
{
    struct db_value columns[ENTRY_COLUMNS + 1] = {0};
    if (count_entry(catalog, row, -1, err) < 0 || count_entry(catalog, wanted, 1, err) < 0)
        return -1;
    *row = *wanted;
    rows_encode(row, columns);
    return rows_write(catalog, "change_entry", columns, err);
}

struct resize {
    struct tally *directories;
    struct tally_row before, after;
};

static int resize_name(void *context, const struct db_value *columns, struct error *err)
{
    struct resize *resize = context;
    resize->before.key[0] = resize->after.key[0] = columns[0].number;
    if (tally_add(resize->directories, &resize->before, -1, err) < 0)
        return -1;
    return tally_add(resize->directories, &resize->after, 1, err);
}

int edit_change(struct catalog *catalog, struct row *row, const struct entry *entry,
                const struct catalog_hsm *hsm, struct error *err)
{
    struct resize resize = {&catalog->directories, name_sums(&row->item.entry, 0),
                            name_sums(entry, 0)};
    if (memcmp(&resize.before, &resize.after, sizeof(resize.after)) != 0 &&
        rows_run(catalog, "places_of", DB_ARGS(db_int(row->item.key)), resize_name, &resize, err) <
            0)
        return -1;
    struct row wanted = *row;
    wanted.item.entry = *entry;
    wanted.item.entry.path = row->item.entry.path;
    wanted.item.hsm = *hsm;
    return replace(catalog, row, &wanted, err);
}

int edit_change_id(struct catalog *catalog, struct row *row, struct fs_id id, struct error *err)
{
    struct row wanted = *row;
    wanted.item.id = id;
    if (rows_write(
            catalog, "change_id",
            DB_ARGS(db_int(row->item.key), db_int((int64_t)id.high), db_int((int64_t)id.low)),
            err) < 0)
        return -1;
    return replace(catalog, row, &wanted, err);
}

static int recount_names(struct catalog *catalog, struct row *row, int change, struct error *err)
{
    struct row wanted = *row;
    wanted.names += change;
    if (hints_are_ours(&wanted.item.hsm))
        wanted.item.hsm.flags |= CATALOG_TOUCHED;
    return replace(catalog, row, &wanted, err);
}

int edit_link(struct catalog *catalog, struct row *row, int64_t parent, const char *name,
              struct error *err)
{
    int64_t key = row->item.key;
    if (recount_names(catalog, row, 1, err) < 0 ||
        (S_ISDIR(row->item.entry.mode) && row->names == 1 &&
         add_directory(catalog, key, err) < 0) ||
        rows_write(catalog, "add_names", DB_ARGS(db_int(parent), db_text(name), db_int(key)), err) <
            0)
        return -1;
    return count_name(catalog, row, parent, 1, err);
}

static int record_departure(struct catalog *catalog, const struct row *row, int64_t parent,
                            const char *name, struct error *err)
{
    AUTO_BUFFER path = {0};
    struct fs_id above;
    if (rows_path(catalog, parent, name, &path, err) < 0 ||
        rows_id_of(catalog, parent, &above, err) < 0)
        return -1;
    return rows_write(catalog, "add_departure",
                      DB_ARGS(db_int(row->item.key), db_int(clock_wall_ns() / NS_PER_SECOND),
                              db_int((int64_t)above.high), db_int((int64_t)above.low),
                              db_text(buffer_text(&path))),
                      err);
}

int edit_unlink(struct catalog *catalog, struct row *row, int64_t parent, const char *name,
                struct error *err)
{
    const struct db_value *key = DB_ARGS(db_int(row->item.key));
    /* A name in limbo stands for one that has departed already. */
    if (hints_are_ours(&row->item.hsm) && parent != LIMBO &&
        record_departure(catalog, row, parent, name, err) < 0)
        return -1;
    if (rows_write(catalog, "drop_name", DB_ARGS(db_int(parent), db_text(name)), err) < 0 ||
        count_name(catalog, row, parent, -1, err) < 0 || recount_names(catalog, row, -1, err) < 0)
        return -1;
    if (row->names > 0)
        return 0;
    if (S_ISDIR(row->item.entry.mode) &&
        (rows_write(catalog, "drop_directory", key, err) < 0 ||
         rows_write(catalog, "drop_unlisted", DB_ARGS(*key, db_int(1), db_int(0)), err) < 0))
        return -1;
    return rows_write(catalog, "drop_nameless_entry", key, err);
}
