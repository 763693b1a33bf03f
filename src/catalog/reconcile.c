#include "catalog/reconcile.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "base/token.h"
#include "catalog/edit.h"
#include "catalog/hints.h"
#include "catalog/places.h"

static int64_t most_names(const struct entry *entry)
{
    return edit_is_linked(entry) ? (int64_t)entry->nlink : 1;
}

/* Returns 1 if it changed the row. */
static int refresh(const struct reconciler *with, struct row *row, struct sighting *seen,
                   struct error *err)
{
    if (rows_digest(row->item.id, &row->item.entry, row->item.traits) ==
        rows_digest(row->item.id, &seen->entry, seen->traits))
        return 0;
    struct catalog_hsm hsm = hints_revise(with->fs, &row->item, seen);
    row->item.traits = seen->traits;
    return edit_change(with->catalog, row, &seen->entry, &hsm, err) < 0 ? -1 : 1;
}

static int delete_name(const struct reconciler *with, struct row *row, struct error *err)
{
    with->totals->removed++;
    return edit_unlink(with->catalog, row, row->parent, row->item.entry.path, err);
}

static int detach(const struct reconciler *with, struct row *row, struct error *err)
{
    struct catalog *catalog = with->catalog;
    const char *name = row->item.entry.path;
    if (row->names > 1)
        return delete_name(with, row, err);
    AUTO_BUFFER path = {0};
    if (rows_path(catalog, row->parent, name, &path, err) < 0)
        return -1;
    AUTO_FREE char *label =
        text_format(err, "%s%s", token_from((uint64_t)row->item.key).text, buffer_text(&path));
    if (!label || edit_link(catalog, row, LIMBO, label, err) < 0)
        return -1;
    return edit_unlink(catalog, row, row->parent, name, err);
}

enum verdict { STALE, PRESENT, UNKNOWN };

static bool is_directory(const struct reconciler *with, int dir, int64_t key)
{
    struct fs_file file;
    struct fs_id id;
    struct error ignored;
    return fs_examine(with->fs, dir, "", &file) == 0 &&
           rows_id_of(with->catalog, key, &id, &ignored) > 0 && fs_id_equal(file.id, id);
}

/* Asks the file system whether a name that the catalog has still leads to the file `id`. If its
 * directory has moved, the name may have gone along, so that is to be listed again. */
static int judge(const struct reconciler *with, int64_t parent, const char *name, struct fs_id id,
                 struct fs_file *file, struct error *err)
{
    AUTO_BUFFER path = {0};
    int is_in_tree = rows_path(with->catalog, parent, name, &path, err);
    if (is_in_tree < 0)
        return -1;
    AUTO_FD int dir = is_in_tree ? dir_open_parent(fs_root(with->fs), buffer_text(&path)) : -1;
    bool is_there = dir >= 0 && fs_examine(with->fs, dir, name, file) == 0;
    if (is_there ? file->is_foreign : is_in_tree && !dir_is_absent(errno))
        return UNKNOWN;
    if (is_there && fs_id_equal(file->id, id))
        return PRESENT;
    bool is_sure = parent <= ABOVE_ROOT || (dir >= 0 && is_directory(with, dir, parent));
    return !is_sure && edit_doubt(with->catalog, parent, err) < 0 ? -1 : STALE;
}

/* Whether `name` in `parent` is the name that `other` has, to a file system that ignores case. */
static bool is_same_but_for_case(const struct row *other, int64_t parent, const char *name)
{
    return other->parent == parent && strcasecmp(other->item.entry.path, name) == 0;
}

/* Removes the other names that `row` cannot have any more. Returns how many. */
static int drop_stale_names(const struct reconciler *with, struct row *row, int64_t parent,
                            const struct sighting *seen, struct error *err)
{
    AUTO_PAGE names = {0};
    bool has_one = !edit_is_linked(&seen->entry);
    int dropped = 0;
    int count;
    while ((count = rows_next_names(with->catalog, row->item.key, &names, err)) > 0) {
        for (const struct row *other = names.rows; other < names.rows + count; other++) {
            const char *name = other->item.entry.path;
            struct fs_file file;
            if (other->parent == parent && strcmp(name, seen->entry.path) == 0)
                continue;
            int verdict = has_one ? STALE : judge(with, other->parent, name, seen->id, &file, err);
            if (verdict < 0 ||
                (verdict == STALE && edit_unlink(with->catalog, row, other->parent, name, err) < 0))
                return -1;
            dropped += verdict == STALE;
        }
    }
    return count < 0 ? -1 : dropped;
}

/* Whether `key` is the directory `parent` or above it. */
static int is_above(struct catalog *catalog, int64_t key, int64_t parent, struct error *err)
{
    for (int found = 1; found != 0 && parent > ABOVE_ROOT && parent != key;)
        if ((found = rows_parent_of(catalog, parent, &parent, NULL, err)) < 0)
            return -1;
    return parent == key;
}

/* A file with room for one name was seen at a new one. Returns 1 if that is where it is: the
 * sighting may be older than the catalog's name, and a faulty file system may repeat an id. */
static int has_moved(const struct reconciler *with, const struct row *row, int64_t parent,
                     struct sighting *seen, struct error *err)
{
    AUTO_PAGE names = {0};
    struct fs_file file;
    int count = rows_next_names(with->catalog, row->item.key, &names, err);
    if (count <= 0)
        return count < 0 ? -1 : 1;
    const struct row *old = names.rows;
    int verdict = is_same_but_for_case(old, parent, seen->entry.path)
                      ? STALE
                      : judge(with, old->parent, old->item.entry.path, seen->id, &file, err);
    if (verdict == PRESENT) {
        verdict = judge(with, parent, seen->entry.path, seen->id, &file, err);
        if (verdict != PRESENT)
            return verdict < 0 ? -1 : 0;
        entry_from_statx(&file.status, &seen->entry);
        seen->is_twin = !edit_is_linked(&seen->entry);
        return !seen->is_twin;
    }
    if (verdict < 0 || !S_ISDIR(seen->entry.mode))
        return verdict < 0 ? -1 : 1;
    int loops = is_above(with->catalog, row->item.key, parent, err);
    /* Its new parent has left it, which the catalog has yet to learn. */
    if (loops < 0 || (loops && edit_doubt(with->catalog, parent, err) < 0))
        return -1;
    return !loops;
}

static int take_known_name(const struct reconciler *with, struct row *row, struct sighting *seen,
                           struct error *err)
{
    seen->key = row->item.key;
    int changed = refresh(with, row, seen, err);
    if (changed <= 0)
        return changed;
    with->totals->changed++;
    if (row->names <= most_names(&seen->entry))
        return 0;
    int dropped = drop_stale_names(with, row, row->parent, seen, err);
    if (dropped > 0)
        with->totals->removed += dropped;
    return dropped;
}

static int take_known_id(const struct reconciler *with, int64_t parent, struct sighting *seen,
                         struct error *err)
{
    AUTO_PAGE page = {0};
    int found = rows_by_id(with->catalog, seen->id, &page, err);
    if (found > 0 && !edit_is_linked(&seen->entry))
        found = has_moved(with, page.rows, parent, seen, err);
    if (found <= 0)
        return found;
    struct row *row = page.rows;
    seen->key = row->item.key;
    if (refresh(with, row, seen, err) < 0 ||
        edit_link(with->catalog, row, parent, seen->entry.path, err) < 0)
        return -1;
    int dropped =
        row->names > most_names(&seen->entry) ? drop_stale_names(with, row, parent, seen, err) : 0;
    if (dropped > 0)
        with->totals->removed += dropped - 1;
    ++*(dropped > 0 ? &with->totals->moved : &with->totals->added);
    return dropped;
}

/* Takes the sightings that have no key, none of whose names the catalog has. */
static int take_new_names(const struct reconciler *with, int64_t parent, struct sighting *sightings,
                          size_t count, struct error *err)
{
    AUTO_FREE struct row *rows = reallocarray(NULL, count, sizeof(*rows));
    struct row *row = rows;
    if (!rows)
        return error_memory(err);
    for (const struct sighting *seen = sightings; seen < sightings + count; seen++)
        if (seen->key == 0)
            *row++ = (struct row){.item = {.entry = seen->entry,
                                           .id = seen->id,
                                           .hsm = hints_first(with->fs, seen),
                                           .traits = seen->traits,
                                           .first_seen = with->now},
                                  .parent = parent};
    if (row > rows && edit_create(with->catalog, rows, (size_t)(row - rows), err) < 0)
        return -1;
    row = rows;
    for (struct sighting *seen = sightings; seen < sightings + count; seen++) {
        if (seen->key != 0)
            continue;
        if ((seen->key = row++->item.key) != 0)
            with->totals->added++;
        else if (take_known_id(with, parent, seen, err) < 0)
            return -1;
    }
    return 0;
}

static void compare_digest(struct sighting *seen, int64_t key, int64_t digest)
{
    seen->is_named = true;
    if (rows_digest(seen->id, &seen->entry, seen->traits) == digest)
        seen->key = key;
}

struct merge {
    struct sighting *next;
    struct sighting *end;
};

static int compare_name(const char *name, const struct db_value *stored)
{
    int order = strncmp(name, stored->bytes, stored->length);
    return order != 0 ? order : strlen(name) > stored->length;
}

static int merge_digest(void *context, const struct db_value *columns, struct error *err)
{
    struct merge *merge = context;
    for (int order; merge->next < merge->end; merge->next++) {
        if ((order = compare_name(merge->next->entry.path, &columns[0])) > 0)
            break;
        if (order == 0)
            compare_digest(merge->next, columns[1].number, columns[2].number);
    }
    return 0;
}

static int take_digest(void *sightings, size_t set, struct db_row *row, struct error *err)
{
    compare_digest((struct sighting *)sightings + set, db_row_int(row, 0), db_row_int(row, 1));
    return 0;
}

/* Marks the sightings whose names the catalog has, and gives those that are unchanged their keys.
 */
static int find_named(struct catalog *catalog, int64_t parent, struct sighting *sightings,
                      size_t count, struct error *err)
{
    /* Reading a directory's digests in order is several times quicker than looking up names. */
    uint64_t too_many = 4 * count + 1;
    uint64_t children;
    if (rows_numbers(catalog, "count_children", DB_ARGS(db_int(parent), db_int((int64_t)too_many)),
                     &children, 1, err) < 0)
        return -1;
    if (children == 0)
        return 0;
    if (children < too_many)
        return rows_run(catalog, "digests", DB_ARGS(db_int(parent)), merge_digest,
                        &(struct merge){sightings, sightings + count}, err);
    AUTO_FREE struct db_value *args = reallocarray(NULL, count, 2 * sizeof(*args));
    if (!args)
        return error_memory(err);
    for (size_t i = 0; i < count; i++) {
        args[2 * i] = db_int(parent);
        args[2 * i + 1] = db_text(sightings[i].entry.path);
    }
    struct db_each each = {args, 2, count, take_digest, sightings, NULL, false};
    return rows_run_each(catalog, "digests_of_names", &each, err);
}

/* Returns 1 if `row` is the file that was seen. Releases before millrace knew Lustre named its
 * files by inode number and type. Such an entry gets its FID, and keeps its age and its hint. */
static int is_same_file(const struct reconciler *with, struct row *row, const struct sighting *seen,
                        struct error *err)
{
    AUTO_PAGE page = {0};
    struct fs_id former = {seen->entry.ino, (seen->entry.mode & S_IFMT) >> 12};
    if (fs_id_equal(row->item.id, seen->id))
        return 1;
    if (!fs_id_equal(row->item.id, former) || strcmp(fs_kind(with->fs), "lustre") != 0)
        return 0;
    int is_taken = rows_by_id(with->catalog, seen->id, &page, err);
    if (is_taken != 0)
        return is_taken < 0 ? -1 : 0;
    return edit_change_id(with->catalog, row, seen->id, err) < 0 ? -1 : 1;
}

static int take_named(const struct reconciler *with, struct row *row, struct sighting *seen,
                      struct error *err)
{
    int is_same = is_same_file(with, row, seen, err);
    return is_same < 0 ? -1
           : is_same   ? take_known_name(with, row, seen, err)
                       : detach(with, row, err);
}

static int take_all(const struct reconciler *with, int64_t parent, struct sighting *sightings,
                    size_t count, struct error *err)
{
    AUTO_PAGE page = {0};
    if (count > 0 && find_named(with->catalog, parent, sightings, count, err) < 0)
        return -1;
    for (struct sighting *seen = sightings; seen < sightings + count; seen++) {
        if (seen->key != 0 || !seen->is_named)
            continue;
        int result = rows_by_name(with->catalog, parent, seen->entry.path, &page, err);
        if (result > 0)
            result = take_named(with, page.rows, seen, err);
        if (result < 0)
            return -1;
    }
    for (size_t done = 0; done < count; done += PAGE_ROWS)
        if (take_new_names(with, parent, sightings + done, MIN(count - done, PAGE_ROWS), err) < 0)
            return -1;
    return 0;
}

int reconcile_seen(const struct reconciler *with, int64_t parent, struct sighting *sightings,
                   size_t count, struct error *err)
{
    HOLD(&with->catalog->lock);
    int result = edit_begin(with->catalog, err);
    if (result == 0)
        result = take_all(with, parent, sightings, count, err);
    return edit_end(with->catalog, result, false, err);
}

typedef int name_editor(const struct reconciler *with, struct row *row, struct error *err);

/* Reads the row anew, as removing another name of the same file has changed it. */
static int edit_name(const struct reconciler *with, int64_t parent, const char *name,
                     name_editor *edit, struct error *err)
{
    AUTO_PAGE page = {0};
    HOLD(&with->catalog->lock);
    int result = edit_begin(with->catalog, err);
    if (result == 0)
        result = rows_by_name(with->catalog, parent, name, &page, err);
    if (result > 0 && page.rows)
        result = edit(with, page.rows, err);
    return edit_end(with->catalog, result, false, err);
}

int reconcile_absent(const struct reconciler *with, int64_t parent, const char *name,
                     struct error *err)
{
    return edit_name(with, parent, name, detach, err);
}

static int take_file(const struct reconciler *with, struct sighting *seen, struct error *err)
{
    AUTO_PAGE page = {0};
    int found = rows_by_id(with->catalog, seen->id, &page, err);
    if (found <= 0 || page.rows->names == 0)
        return found;
    struct sighting whole = *seen;
    whole.entry.target = page.rows->item.entry.target;
    seen->key = page.rows->item.key;
    int changed = refresh(with, page.rows, &whole, err);
    with->totals->changed += changed > 0;
    return changed;
}

int reconcile_file(const struct reconciler *with, struct sighting *seen, struct error *err)
{
    HOLD(&with->catalog->lock);
    int result = edit_begin(with->catalog, err);
    if (result == 0)
        result = take_file(with, seen, err);
    return edit_end(with->catalog, result, false, err);
}

int reconcile_listed(const struct reconciler *with, int64_t key, int64_t began_at,
                     struct error *err)
{
    HOLD(&with->catalog->lock);
    int result = edit_begin(with->catalog, err);
    if (result == 0)
        result = rows_write(with->catalog, "drop_unlisted",
                            DB_ARGS(db_int(key), db_int(began_at), db_int(clock_wall_ns())), err);
    return edit_end(with->catalog, result < 0 ? -1 : 0, false, err);
}

static int doubt_name(const struct reconciler *with, struct row *row, struct error *err)
{
    return edit_doubt(with->catalog, row->item.key, err);
}

static int delete_children(const struct reconciler *with, int64_t parent, int depth,
                           int64_t deadline_ms, struct error *err);

static int delete_tree(const struct reconciler *with, const struct row *row, int depth,
                       int64_t deadline_ms, struct error *err)
{
    const char *name = row->item.entry.path;
    bool has_children = S_ISDIR(row->item.entry.mode);
    if (clock_steady_ms() >= deadline_ms)
        return 1;
    if (has_children && depth > LIMIT_TREE_DEPTH)
        return edit_name(with, row->parent, name, detach, err) < 0 ? -1 : 0;
    if (has_children) {
        /* It may come back when only some of it is left. */
        if (edit_name(with, row->parent, name, doubt_name, err) < 0)
            return -1;
        int result = delete_children(with, row->item.key, depth + 1, deadline_ms, err);
        if (result != 0)
            return result;
    }
    return edit_name(with, row->parent, name, delete_name, err) < 0 ? -1 : 0;
}

static int delete_children(const struct reconciler *with, int64_t parent, int depth,
                           int64_t deadline_ms, struct error *err)
{
    AUTO_PAGE page = {0};
    int count;
    while ((count = rows_page(with->catalog, "children", parent, &page, err)) > 0) {
        for (const struct row *row = page.rows; row < page.rows + count; row++) {
            int result = delete_tree(with, row, depth, deadline_ms, err);
            if (result != 0)
                return result;
        }
        /* What was too deep has come to limbo by itself. */
        if (parent == LIMBO)
            page_free(&page);
    }
    return count;
}

int reconcile_sweep(const struct reconciler *with, int64_t deadline_ms, struct error *err)
{
    return delete_children(with, LIMBO, 0, deadline_ms, err);
}

static int set_fact(struct catalog *catalog, const char *name, int64_t value, struct error *err)
{
    return rows_write(catalog, "set_fact", DB_ARGS(db_text(name), db_int(value)), err);
}

int reconcile_commit(const struct reconciler *with, const struct catalog_freshness *whole_scan,
                     const struct fs_feed *feed, struct error *err)
{
    struct catalog *catalog = with->catalog;
    HOLD(&catalog->lock);
    int result = edit_begin(catalog, err);
    if (result == 0 && whole_scan &&
        (set_fact(catalog, "scanned_at", whole_scan->scanned_at, err) < 0 ||
         set_fact(catalog, "scan_failures", whole_scan->failures, err) < 0))
        result = -1;
    if (result == 0 && feed)
        result = places_store(catalog, feed, err);
    return edit_end(catalog, result, true, err);
}
