/* A directory is read in batches, which any thread may examine and hand to the catalog. If
 * afterwards the catalog has more names there than were seen, the file system is asked about each.
 * So nothing marks a row as seen, and no list grows with a directory. */
#include "catalog/folder.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/layout_traits.h"
#include "move/walk.h"

/* Where each look-up is a round trip, small batches spread one directory over the threads. */
enum { LOCAL_BATCH = 1024, REMOTE_BATCH = 32 };

struct batch {
    struct folder *folder;
    struct buffer names; /* each with its NUL */
    size_t count;
};

struct child {
    struct folder *parent;
    struct folder_id known;
    char name[];
};

int scanner_start(struct scanner *scanner, struct catalog *catalog, const struct fs *fs,
                  const struct scan_options *options, struct scan_totals *totals, struct error *err)
{
    *scanner = (struct scanner){
        .with = {catalog, fs, totals, clock_wall_ns() / NS_PER_SECOND},
        .options = options,
        .threads = options->threads > 0 ? options->threads : walk_threads_for(fs_root(fs)),
        .batch_size = dir_is_local(fs_root(fs)) ? LOCAL_BATCH : REMOTE_BATCH,
    };
    return (scanner->pool = pool_create(scanner->threads, err)) ? 0 : -1;
}

void scanner_free(struct scanner *scanner)
{
    cleanup_pool(&scanner->pool);
}

bool scanner_is_to_stop(const struct scanner *scanner)
{
    const atomic_bool *is_stopping = scanner->options->is_stopping;
    return scanner->failure.claimed || (is_stopping && *is_stopping);
}

int scanner_check(const struct scanner *scanner, struct error *err)
{
    if (first_error_get(&scanner->failure, err) < 0)
        return -1;
    return scanner_is_to_stop(scanner) ? error_set(err, ECANCELED, "the scan was stopped") : 0;
}

int scanner_read_traits(const struct scanner *scanner, struct sighting *seen, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (traits_read(scanner->with.fs, seen->dir, seen->entry.path, seen->entry.mode, &text, err) <
        0)
        return -1;
    return !text.data || (seen->traits = buffer_take(&text, err)) ? 0 : -1;
}

struct folder *folder_create(struct scanner *scanner, int fd, int64_t key, char *path,
                             struct error *err)
{
    struct folder *folder = fd >= 0 && path ? malloc(sizeof(*folder)) : NULL;
    if (folder) {
        *folder = (struct folder){
            scanner, 1, 1, 0, fd, path_depth(path) + 1, key, path, .opened_at = clock_wall_ns()};
        return folder;
    }
    error_sys(err, "cannot keep a directory open");
    close_fd(&fd);
    free(path);
    return NULL;
}

struct folder *folder_of_root(struct scanner *scanner, struct error *err)
{
    int fd = fcntl(fs_root(scanner->with.fs), F_DUPFD_CLOEXEC, 3);
    return folder_create(scanner, fd, ABOVE_ROOT, strdup(""), err);
}

void folder_release(struct folder *folder)
{
    if (--folder->references > 0)
        return;
    close_fd(&folder->fd);
    free(folder->path);
    free(folder);
}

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

/* Reading a symlink moves its access time, by which a policy would never find it unused. One that
 * has not been read since it last changed is read: it may be a new one, from the same tick. */
static bool recall_target(const struct folder *folder, const struct sighting *seen,
                          struct buffer *target)
{
    struct catalog *catalog = folder->scanner->with.catalog;
    AUTO_PAGE page = {0};
    struct error ignored;
    if (!S_ISLNK(seen->entry.mode) || seen->entry.atime.tv_sec <= seen->entry.ctime.tv_sec)
        return false;
    HOLD(&catalog->lock);
    if (rows_by_id(catalog, seen->id, &page, &ignored) <= 0 ||
        !entry_same_version(&page.rows->item.entry, &seen->entry))
        return false;
    buffer_add_text(target, page.rows->item.entry.target);
    return target->data != NULL;
}

enum presence folder_look(const struct folder *folder, const char *name, struct sighting *seen)
{
    const struct scanner *scanner = folder->scanner;
    AUTO_BUFFER target = {0};
    *seen = (struct sighting){.entry = {.path = name, .target = ""}, .dir = folder->fd};
    if (fs_excludes(scanner->with.fs, folder->path, name))
        return NAME_ABSENT;
    if (scan_examine(scanner->with.fs, folder->fd, name, &seen->entry, &seen->id) < 0) {
        if (errno == ENOENT)
            return NAME_ABSENT;
        complain_of_errno(folder, name, "cannot examine it");
        return NAME_UNKNOWN;
    }
    if (fs_id_equal(seen->id, (struct fs_id){0})) {
        scanner->with.totals->mounts++;
        tell(&scanner->options->warnings, folder, name, "left out: it is another file system");
        return NAME_UNKNOWN;
    }
    if ((!recall_target(folder, seen, &target) &&
         entry_read_target(folder->fd, name, &seen->entry, &target) < 0) ||
        (target.data && !(seen->entry.target = strdup(target.data)))) {
        /* EINVAL: what is no symlink has taken its place. */
        if (errno != ENOENT && errno != EINVAL)
            complain_of_errno(folder, name, "cannot read the symlink");
        return NAME_UNKNOWN;
    }
    struct error problem;
    if (scanner_read_traits(scanner, seen, &problem) < 0) {
        if (dir_is_absent(problem.code) || problem.code == ESTALE)
            return NAME_UNKNOWN;
        complain(folder, name, &problem);
    }
    scanner->with.totals->seen++;
    return NAME_PRESENT;
}

int folder_take(struct folder *folder, struct sighting *sightings, size_t count, struct error *err)
{
    int result = reconcile_seen(&folder->scanner->with, folder->key, sightings, count, err);
    for (struct sighting *seen = sightings; seen < sightings + count; seen++) {
        folder->taken += seen->key != 0;
        if (S_ISLNK(seen->entry.mode))
            free((char *)seen->entry.target);
        free(TAKE(seen->traits));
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

/* A name that comes twice, or leaves after it was seen, makes up for one that is missing. The next
 * scan mends that, but where there is a feed there may be no next scan. */
static bool trusts_count(const struct folder *folder)
{
    struct entry now;
    return folder->scanner->is_recursive || (entry_stat(folder->fd, "", ENTRY_CACHED, &now) == 0 &&
                                             entry_same_time(now.ctime, folder->ctime));
}

static int find_missing(const struct folder *folder, struct error *err)
{
    const struct reconciler *with = &folder->scanner->with;
    AUTO_PAGE page = {0};
    uint64_t known;
    if (count_children(folder, &known, err) < 0)
        return -1;
    if (known == (uint64_t)folder->taken && trusts_count(folder))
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
    if (--folder->unfinished == 0 && !scanner_is_to_stop(folder->scanner) &&
        (find_missing(folder, &err) < 0 ||
         reconcile_listed(&folder->scanner->with, folder->key, folder->opened_at, &err) < 0))
        first_error_keep(&folder->scanner->failure, &err);
}

int folder_open(const struct folder *parent, const char *path, struct folder_id known,
                bool is_to_list, struct folder **opened, struct error *err)
{
    struct fs_file file;
    if (parent->depth + path_depth(path) > LIMIT_TREE_DEPTH + 1) {
        struct error problem;
        error_set(&problem, ENAMETOOLONG, "it is more than %d directories deep", LIMIT_TREE_DEPTH);
        complain(parent, path, &problem);
        return FOLDER_FAILED;
    }
    bool is_far = strchr(path, '/');
    AUTO_FD int above = is_far ? dir_open_parent(parent->fd, path) : -1;
    int dir = is_far ? above : parent->fd;
    const char *name = *path ? path_name(path) : ".";
    AUTO_FD int fd = dir < 0 ? -1
                     : is_to_list
                         ? fs_open_directory(dir, name)
                         : openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* Looking up "." fails once for a directory that cannot be searched, not for each name. */
    if (fd < 0 || fs_examine(parent->scanner->with.fs, fd, ".", &file) < 0) {
        if (dir_is_absent(errno))
            return FOLDER_ELSEWHERE;
        complain_of_errno(parent, path, "cannot open the directory");
        return FOLDER_FAILED;
    }
    if (!fs_id_equal(file.id, known.id))
        return FOLDER_ELSEWHERE;
    *opened = folder_create(parent->scanner, take_fd(&fd), known.key,
                            path_join(parent->path, path, err), err);
    if (!*opened)
        return -1;
    (*opened)->ctime =
        (struct timespec){file.status.stx_ctime.tv_sec, file.status.stx_ctime.tv_nsec};
    return FOLDER_OPEN;
}

static void run_child(void *task)
{
    AUTO_FREE struct child *child = task;
    AUTO(folder) folder = NULL;
    struct scanner *scanner = child->parent->scanner;
    struct error err;
    int result = scanner_is_to_stop(scanner)
                     ? 0
                     : folder_open(child->parent, child->name, child->known, true, &folder, &err);
    folder_release(child->parent);
    if (result < 0 || (folder && folder_list(folder, &err) < 0))
        first_error_keep(&scanner->failure, &err);
}

int folder_submit(struct folder *folder, const struct sighting *seen, struct error *err)
{
    size_t size = strlen(seen->entry.path) + 1;
    struct child *child = malloc(sizeof(*child) + size);
    if (!child)
        return error_memory(err);
    *child = (struct child){folder, {seen->key, seen->id}};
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
        count += strcmp(name, previous) != 0 &&
                 folder_look(folder, name, &sightings[count]) == NAME_PRESENT;
    }
    if (folder_take(folder, sightings, count, err) < 0)
        return -1;
    if (!folder->scanner->is_recursive)
        return 0;
    for (const struct sighting *seen = sightings; seen < sightings + count; seen++)
        if (S_ISDIR(seen->entry.mode) && seen->key != 0 && folder_submit(folder, seen, err) < 0)
            return -1;
    return 0;
}

static void run_batch(void *task)
{
    AUTO_FREE struct batch *batch = task;
    AUTO(folder) folder = batch->folder;
    struct error err;
    if (!scanner_is_to_stop(folder->scanner) && examine_batch(batch, &err) < 0)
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
    return scanner_is_to_stop(folder->scanner);
}

int folder_list(struct folder *folder, struct error *err)
{
    struct batch last = {.folder = folder};
    int listed = dir_each(folder->fd, take_name, &last, err);
    if (listed < 0 && err->code != ENOENT)
        complain(folder, "", err);
    int result = last.count > 0 ? examine_batch(&last, err) : 0;
    buffer_free(&last.names);
    if (listed == 0 && result == 0)
        finish_part(folder);
    if (listed < 0 && result == 0)
        return reconcile_listed(&folder->scanner->with, folder->key, folder->opened_at, err);
    return result;
}
