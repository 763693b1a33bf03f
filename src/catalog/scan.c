#include "catalog/scan.h"

#include <string.h>

#include "base/path.h"
#include "catalog/folder.h"

int scan_examine(const struct fs *fs, int dir, const char *name, struct entry *entry,
                 struct fs_id *id)
{
    struct fs_file file;
    if (fs_examine(fs, dir, name, &file) < 0)
        return -1;
    entry_from_statx(&file.status, entry);
    *id = file.id;
    return 0;
}

/* `seen` is in `folder`, and `rest` is the path below it that is to be scanned. */
static int descend(struct folder *folder, struct sighting *seen, char *rest, struct error *err)
{
    if (folder_take(folder, seen, 1, err) < 0)
        return -1;
    if (!S_ISDIR(seen->entry.mode) || seen->key == 0)
        return 0;
    if (!rest || !*rest)
        return folder->scanner->options->is_shallow ? 0 : folder_submit(folder, seen, err);
    AUTO(folder) inner = NULL;
    int opened = folder_open(folder, seen->entry.path, (struct folder_id){seen->key, seen->id},
                             false, &inner, err);
    if (!inner)
        return opened < 0 ? -1 : 0;
    struct sighting next;
    const char *name = strsep(&rest, "/");
    switch (folder_look(inner, name, &next)) {
    case NAME_PRESENT:
        return descend(inner, &next, rest, err);
    case NAME_ABSENT:
        return reconcile_absent(&inner->scanner->with, inner->key, name, err);
    default:
        return 0;
    }
}

static int check_root(const struct scanner *scanner, struct fs_id id, struct error *err)
{
    struct catalog *catalog = scanner->with.catalog;
    AUTO_PAGE page = {0};
    HOLD(&catalog->lock);
    int found = rows_by_name(catalog, ABOVE_ROOT, "", &page, err);
    if (found <= 0 || fs_id_equal(page.rows->item.id, id) || scanner->options->accepts_new_root)
        return found;
    return error_set(err, ESTALE,
                     "%s is not the directory that the catalog describes. Is its file system "
                     "mounted? If it was replaced on purpose, run millrace scan --new-root",
                     fs_path(scanner->with.fs));
}

static int scan_path(struct scanner *scanner, const char *path, struct error *err)
{
    const struct fs *fs = scanner->with.fs;
    struct sighting root = {.entry = ENTRY_NONE, .dir = fs_root(fs)};
    if (!path_is_plain(path))
        return error_set(err, EINVAL, "%s is not a path in the tree", path);
    AUTO_FREE char *rest = strdup(path);
    if (!rest)
        return error_memory(err);
    AUTO(folder) top = folder_of_root(scanner, err);
    if (!top)
        return -1;
    if (scan_examine(fs, top->fd, "", &root.entry, &root.id) < 0)
        return error_sys(err, "cannot examine %s", fs_path(fs));
    if (check_root(scanner, root.id, err) < 0 || scanner_read_traits(scanner, &root, err) < 0)
        return -1;
    scanner->with.totals->seen++;
    return descend(top, &root, rest, err);
}

int catalog_scan(struct catalog *catalog, const struct fs *fs, const struct strings *paths,
                 const struct scan_options *options, struct scan_totals *totals, struct error *err)
{
    AUTO_SCANNER scanner = {0};
    int64_t failed_before = totals->failed;
    if (scanner_start(&scanner, catalog, fs, options, totals, err) < 0)
        return -1;
    scanner.is_recursive = true;
    for (size_t i = 0; i < paths->count && !scanner_is_to_stop(&scanner); i++)
        if (scan_path(&scanner, paths->items[i], err) < 0)
            first_error_keep(&scanner.failure, err);
    pool_drain(scanner.pool);
    if (scanner_check(&scanner, err) < 0 || reconcile_sweep(&scanner.with, INT64_MAX, err) < 0)
        first_error_keep(&scanner.failure, err);
    bool is_whole = !scanner.failure.claimed && !options->is_shallow && strings_contain(paths, "");
    struct catalog_freshness scan = {scanner.with.now, totals->failed - failed_before};
    if (reconcile_commit(&scanner.with, is_whole ? &scan : NULL, NULL, err) < 0)
        first_error_keep(&scanner.failure, err);
    return first_error_get(&scanner.failure, err);
}
