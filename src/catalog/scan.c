/* The file system's side of a scan. It reads a directory in batches, which any thread may examine
 * and hand to the catalog. If afterwards the catalog has more names there than were seen, the file
 * system is asked about each. So nothing marks a row as seen, and no list grows with a directory.
 */
#include "catalog/scan.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/edit.h"
#include "catalog/reconcile.h"
#include "move/walk.h"

/* Where each look-up is a round trip, small batches spread one directory over the threads. */
enum { LOCAL_BATCH = 1024, REMOTE_BATCH = 32 };

struct scanner {
    struct reconciler with;
    const struct scan_options *options;
    struct pool *pool;
    size_t batch_size;
    struct first_error failure;
};

/* An open directory, which lives while a batch of it or a child waits to be opened. */
struct folder {
    struct scanner *scanner;
    atomic_int references;
    atomic_int unfinished; /* batches, and the reading itself */
    _Atomic int64_t taken;
    int fd;
    int depth;
    int64_t key;
    char *path;
};

struct batch {
    struct folder *folder;
    struct buffer names; /* each with its NUL */
    size_t count;
};

struct child {
    struct folder *parent;
    int64_t key;
    struct fs_id id;
    char name[];
};

static void folder_release(struct folder *folder)
{
    if (--folder->references > 0)
        return;
    close_fd(&folder->fd);
    free(folder->path);
    free(folder);
}

DEFINE_AUTO(folder, folder_release)

static void tell(const struct reporter *reporter, const struct folder *folder, const char *name,
                 const char *text)
{
    const char *root = fs_path(folder->scanner->with.fs);
    bool is_top = strcmp(root, "/") == 0 && (*folder->path || *name);
    if (reporter->report)
        report(reporter, "%s%s%s%s%s: %s", is_top ? "" : root, *folder->path ? "/" : "",
               folder->path, *name ? "/" : "", name, text);
}

static void complain(const struct folder *folder, const char *name, const struct error *problem)
{
    folder->scanner->with.totals->failed++;
    tell(&folder->scanner->options->problems, folder, name, problem->text);
}

static void complain_of_errno(const struct folder *folder, const char *name, const char *what)
{
    struct error problem;
    error_sys(&problem, "%s", what);
    complain(folder, name, &problem);
}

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

enum presence { PRESENT, ABSENT, UNKNOWN };

/* If it is PRESENT, the caller frees a symlink's target. */
static enum presence look(const struct folder *folder, const char *name, struct sighting *seen)
{
    const struct scanner *scanner = folder->scanner;
    AUTO_BUFFER target = {0};
    *seen = (struct sighting){.entry = {.path = name, .target = ""}};
    if (fs_excludes(scanner->with.fs, folder->path, name))
        return ABSENT;
    if (scan_examine(scanner->with.fs, folder->fd, name, &seen->entry, &seen->id) < 0) {
        if (errno == ENOENT)
            return ABSENT;
        complain_of_errno(folder, name, "cannot examine it");
        return UNKNOWN;
    }
    if (fs_id_equal(seen->id, (struct fs_id){0})) {
        scanner->with.totals->mounts++;
        tell(&scanner->options->warnings, folder, name, "left out: it is another file system");
        return UNKNOWN;
    }
    if (entry_read_target(folder->fd, name, &seen->entry, &target) < 0 ||
        (target.data && !(seen->entry.target = strdup(target.data)))) {
        /* EINVAL: what is no symlink has taken its place. */
        if (errno != ENOENT && errno != EINVAL)
            complain_of_errno(folder, name, "cannot read the symlink");
        return UNKNOWN;
    }
    scanner->with.totals->seen++;
    return PRESENT;
}

static int take(struct folder *folder, struct sighting *sightings, size_t count, struct error *err)
{
    int result = reconcile_seen(&folder->scanner->with, folder->key, sightings, count, err);
    for (struct sighting *seen = sightings; seen < sightings + count; seen++) {
        folder->taken += seen->key != 0;
        if (S_ISLNK(seen->entry.mode))
            free((char *)seen->entry.target);
        if (seen->is_twin) {
            struct error problem;
            error_set(&problem, EEXIST, "left out: another file has the same inode number");
            complain(folder, seen->entry.path, &problem);
        }
    }
    return result;
}

static bool is_gone(const struct folder *folder, const char *name)
{
    const struct fs *fs = folder->scanner->with.fs;
    struct fs_file file;
    return fs_excludes(fs, folder->path, name) ||
           (fs_examine(fs, folder->fd, name, &file) < 0 && errno == ENOENT);
}

static int count_children(const struct folder *folder, uint64_t *count, struct error *err)
{
    struct catalog *catalog = folder->scanner->with.catalog;
    HOLD(&catalog->lock);
    return rows_numbers(catalog, "count_children", DB_ARGS(db_int(folder->key), db_int(INT64_MAX)),
                        count, 1, err);
}

static int find_missing(const struct folder *folder, struct error *err)
{
    const struct reconciler *with = &folder->scanner->with;
    AUTO_PAGE page = {0};
    uint64_t known;
    if (count_children(folder, &known, err) < 0)
        return -1;
    if (known == (uint64_t)folder->taken)
        return 0;
    int count;
    while ((count = rows_page(with->catalog, "children", folder->key, &page, err)) > 0) {
        for (const struct row *row = page.rows; row < page.rows + count; row++) {
            const char *name = row->item.entry.path;
            if (is_gone(folder, name) && reconcile_absent(with, folder->key, name, err) < 0)
                return -1;
        }
    }
    return count;
}

static void finish_part(struct folder *folder)
{
    struct error err;
    if (--folder->unfinished == 0 && !folder->scanner->failure.claimed &&
        find_missing(folder, &err) < 0)
        first_error_keep(&folder->scanner->failure, &err);
}

/* Returns 1, or 0 if the directory cannot be read or is no longer the one that was seen. */
static int open_folder(const struct folder *parent, const char *name, int64_t key, struct fs_id id,
                       bool is_to_list, struct folder **opened, struct error *err)
{
    struct fs_file file;
    if (parent->depth > LIMIT_TREE_DEPTH) {
        struct error problem;
        error_set(&problem, ENAMETOOLONG, "it is more than %d directories deep", LIMIT_TREE_DEPTH);
        complain(parent, name, &problem);
        return 0;
    }
    AUTO_FD int fd = is_to_list ? fs_open_directory(parent->fd, *name ? name : ".")
                                : dir_open_below(parent->fd, name, O_PATH | O_DIRECTORY);
    /* Looking up "." fails once for a directory that cannot be searched, not for each name. */
    if (fd < 0 || fs_examine(parent->scanner->with.fs, fd, ".", &file) < 0) {
        if (!dir_is_absent(errno))
            complain_of_errno(parent, name, "cannot open the directory");
        return 0;
    }
    if (!fs_id_equal(file.id, id))
        return 0;
    AUTO_FREE char *path = path_join(parent->path, name, err);
    struct folder *folder = path ? malloc(sizeof(*folder)) : NULL;
    if (!folder)
        return error_memory(err);
    *folder =
        (struct folder){parent->scanner, 1, 1, 0, take_fd(&fd), parent->depth + 1, key, TAKE(path)};
    *opened = folder;
    return 1;
}

static int read_folder(struct folder *folder, struct error *err);

static void run_child(void *task)
{
    AUTO_FREE struct child *child = task;
    AUTO(folder) folder = NULL;
    struct scanner *scanner = child->parent->scanner;
    struct error err;
    int result = scanner->failure.claimed ? 0
                                          : open_folder(child->parent, child->name, child->key,
                                                        child->id, true, &folder, &err);
    folder_release(child->parent);
    if (result < 0 || (result > 0 && read_folder(folder, &err) < 0))
        first_error_keep(&scanner->failure, &err);
}

static int submit_child(struct folder *folder, const struct sighting *seen, struct error *err)
{
    size_t size = strlen(seen->entry.path) + 1;
    struct child *child = malloc(sizeof(*child) + size);
    if (!child)
        return error_memory(err);
    *child = (struct child){folder, seen->key, seen->id};
    memcpy(child->name, seen->entry.path, size);
    folder->references++;
    pool_submit(folder->scanner->pool, run_child, child);
    return 0;
}

static int compare_sightings(const void *a, const void *b)
{
    return strcmp(((const struct sighting *)a)->entry.path,
                  ((const struct sighting *)b)->entry.path);
}

static int examine_batch(const struct batch *batch, struct error *err)
{
    struct folder *folder = batch->folder;
    AUTO_FREE struct sighting *sightings = reallocarray(NULL, batch->count, sizeof(*sightings));
    if (!sightings)
        return error_memory(err);
    const char *name = batch->names.data;
    for (size_t i = 0; i < batch->count; i++, name += strlen(name) + 1)
        sightings[i].entry.path = name;
    qsort(sightings, batch->count, sizeof(*sightings), compare_sightings);

    /* A name that is removed and made again while the directory is read may come twice. */
    size_t count = 0;
    const char *previous = "";
    for (size_t i = 0; i < batch->count; i++, previous = name) {
        name = sightings[i].entry.path;
        count += strcmp(name, previous) != 0 && look(folder, name, &sightings[count]) == PRESENT;
    }
    if (take(folder, sightings, count, err) < 0)
        return -1;
    for (const struct sighting *seen = sightings; seen < sightings + count; seen++)
        if (S_ISDIR(seen->entry.mode) && seen->key != 0 && submit_child(folder, seen, err) < 0)
            return -1;
    return 0;
}

static void run_batch(void *task)
{
    AUTO_FREE struct batch *batch = task;
    AUTO(folder) folder = batch->folder;
    struct error err;
    if (!folder->scanner->failure.claimed && examine_batch(batch, &err) < 0)
        first_error_keep(&folder->scanner->failure, &err);
    buffer_free(&batch->names);
    finish_part(folder);
}

static int take_name(void *context, const char *name, unsigned char type, struct error *err)
{
    struct batch *filling = context;
    struct folder *folder = filling->folder;
    buffer_add(&filling->names, name, strlen(name) + 1);
    if (buffer_check(&filling->names, err) < 0)
        return -1;
    if (++filling->count < folder->scanner->batch_size)
        return 0;
    struct batch *full = malloc(sizeof(*full));
    if (!full)
        return error_memory(err);
    *full = *filling;
    *filling = (struct batch){.folder = folder};
    folder->references++;
    folder->unfinished++;
    pool_submit(folder->scanner->pool, run_batch, full);
    return folder->scanner->failure.claimed;
}

static int read_folder(struct folder *folder, struct error *err)
{
    struct batch last = {.folder = folder};
    int listed = dir_each(folder->fd, take_name, &last, err);
    if (listed < 0 && err->code != ENOENT)
        complain(folder, "", err);
    int result = last.count > 0 ? examine_batch(&last, err) : 0;
    buffer_free(&last.names);
    if (listed == 0 && result == 0)
        finish_part(folder);
    return result;
}

/* `seen` is in `folder`, and `rest` is the path below it that is to be scanned. */
static int descend(struct folder *folder, struct sighting *seen, char *rest, struct error *err)
{
    if (take(folder, seen, 1, err) < 0)
        return -1;
    if (!S_ISDIR(seen->entry.mode) || seen->key == 0)
        return 0;
    if (!rest || !*rest)
        return folder->scanner->options->is_shallow ? 0 : submit_child(folder, seen, err);
    AUTO(folder) inner = NULL;
    int opened = open_folder(folder, seen->entry.path, seen->key, seen->id, false, &inner, err);
    if (opened <= 0)
        return opened;
    struct sighting next;
    const char *name = strsep(&rest, "/");
    switch (look(inner, name, &next)) {
    case PRESENT:
        return descend(inner, &next, rest, err);
    case ABSENT:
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
    struct sighting root = {.entry = ENTRY_NONE};
    if (!path_is_plain(path))
        return error_set(err, EINVAL, "%s is not a path in the tree", path);
    AUTO_FREE char *rest = strdup(path);
    AUTO(folder) top = malloc(sizeof(*top));
    if (top)
        *top = (struct folder){scanner, 1, .fd = fcntl(fs_root(fs), F_DUPFD_CLOEXEC, 3),
                               .key = ABOVE_ROOT, .path = strdup("")};
    if (!rest || !top || !top->path)
        return error_memory(err);
    if (top->fd < 0 || scan_examine(fs, top->fd, "", &root.entry, &root.id) < 0)
        return error_sys(err, "cannot examine %s", fs_path(fs));
    if (check_root(scanner, root.id, err) < 0)
        return -1;
    scanner->with.totals->seen++;
    return descend(top, &root, rest, err);
}

static int set_fact(struct catalog *catalog, const char *name, int64_t value, struct error *err)
{
    return rows_run(catalog, "set_fact", DB_ARGS(db_text(name), db_int(value)), NULL, NULL, err);
}

static int commit(const struct reconciler *with, bool is_whole, int64_t failed, struct error *err)
{
    struct catalog *catalog = with->catalog;
    HOLD(&catalog->lock);
    int result = edit_begin(catalog, err);
    if (result == 0 && is_whole &&
        (set_fact(catalog, "scanned_at", with->now, err) < 0 ||
         set_fact(catalog, "scan_failures", failed, err) < 0))
        result = -1;
    return edit_end(catalog, result, true, err);
}

int catalog_scan(struct catalog *catalog, const struct fs *fs, const struct strings *paths,
                 const struct scan_options *options, struct scan_totals *totals, struct error *err)
{
    int threads = options->threads > 0 ? options->threads : walk_threads_for(fs_root(fs));
    int64_t failed_before = totals->failed;
    AUTO(pool) pool = pool_create(threads, err);
    struct scanner scanner = {
        .with = {catalog, fs, totals, clock_wall_ns() / NS_PER_SECOND},
        .options = options,
        .pool = pool,
        .batch_size = dir_is_local(fs_root(fs)) ? LOCAL_BATCH : REMOTE_BATCH,
    };
    if (!pool)
        return -1;
    for (size_t i = 0; i < paths->count && !scanner.failure.claimed; i++)
        if (scan_path(&scanner, paths->items[i], err) < 0)
            first_error_keep(&scanner.failure, err);
    pool_drain(pool);
    if (!scanner.failure.claimed && reconcile_sweep(&scanner.with, err) < 0)
        first_error_keep(&scanner.failure, err);
    bool is_whole = !scanner.failure.claimed && !options->is_shallow && strings_contain(paths, "");
    if (commit(&scanner.with, is_whole, totals->failed - failed_before, err) < 0)
        first_error_keep(&scanner.failure, err);
    return first_error_get(&scanner.failure, err);
}
