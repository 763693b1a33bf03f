/* Finds what a job has changed, by comparing its tree with the baseline. */
#include <string.h>
#include <sys/xattr.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "cache/closes.h"
#include "cache/merge.h"
#include "move/walk.h"

struct scan {
    struct merge *merge;
    struct changes *changes;
};

void changes_free(struct changes *changes)
{
    cleanup_listing(&changes->in_the_way);
    cleanup_listing(&changes->directories);
    cleanup_listing(&changes->files);
    cleanup_listing(&changes->deleted);
    *changes = (struct changes){0};
}

/* Sockets and devices mean nothing on another machine. Whiteouts are devices too. */
static bool is_output(const struct entry *entry)
{
    return S_ISREG(entry->mode) || S_ISDIR(entry->mode) || S_ISLNK(entry->mode) ||
           S_ISFIFO(entry->mode);
}

/* A file can change in a directory that has not, and that write-back must unlock all the same. */
static int add_if_shut(const struct scan *scan, const char *path, struct entry *dir,
                       struct error *err)
{
    AUTO_FREE char *parent = dir->mode & S_IWUSR ? NULL : path_parent(path, err);
    dir->path = parent;
    return parent ? listing_add(scan->changes->directories, dir, err) : 0;
}

static bool is_still_open(const struct scan *scan, const struct walk_item *item)
{
    if (!scan->merge->job_is_running || !S_ISREG(item->entry.mode))
        return false;
    AUTO_FD int fd = dir_open_below(item->dir, item->name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && merge_is_being_written(fd);
}

static int add_file(const struct scan *scan, const struct walk_item *item, struct error *err)
{
    AUTO_BUFFER encoded = {0};
    struct entry dir = ENTRY_NONE;
    if (entry_stat(item->dir, "", ENTRY_CACHED, &dir) < 0)
        return error_sys(err, "cannot examine its directory");
    entry_encode(&item->entry, &encoded);
    if (buffer_check(&encoded, err) < 0 || add_if_shut(scan, item->entry.path, &dir, err) < 0)
        return -1;
    /* It has no place in the order yet, so it waits even if it is closed before its turn. */
    bool is_open = is_still_open(scan, item);
    const struct db_value *row =
        DB_ARGS(db_int((int64_t)dir.ino), db_text(item->name),
                db_int(is_open ? INT64_MAX : entry_time_ns(item->entry.mtime)),
                db_int(is_open ? INT64_MAX : entry_time_ns(item->entry.ctime)),
                db_bytes(encoded.data, encoded.length), db_int((int64_t)item->entry.ino));
    return db_run(scan->merge->index, "change", row, NULL, NULL, err);
}

/* The job may have shut itself out of a directory of its own. Its entry keeps the true mode. */
static void force_open(struct walk_item *item)
{
    if (dir_set_mode(item->dir, item->name, (mode_t)(item->entry.mode & 07777) | 0500) == 0 &&
        item->fd < 0)
        item->fd = dir_open(item->dir, item->name);
}

static int visit(void *context, struct walk_item *item, struct error *err)
{
    const struct scan *scan = context;
    const struct entry *entry = &item->entry;
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    if (S_ISDIR(entry->mode) && entry->uid == geteuid() && entry->uid != 0 &&
        (entry->mode & 0500) != 0500) {
        if (scan->merge->job_is_running)
            return WALK_SKIP;
        force_open(item);
    }
    if (index_get(scan->merge->index, entry->path, &row, err) < 0)
        return -1;
    /* The job has removed a file that appeared after it began. That is kept, but the user is told.
     */
    if (scan->merge->is_upper && S_ISCHR(entry->mode) && !row.source.mode &&
        !scan->merge->job_is_running)
        return listing_add(scan->changes->deleted, entry, err);
    if (!is_output(entry) || entry_same_version(&row.local, entry))
        return WALK_ENTER;
    return S_ISDIR(entry->mode) ? listing_add(scan->changes->directories, entry, err)
                                : add_file(scan, item, err);
}

static void scan_failed(void *context, const char *path, const struct error *err)
{
    const struct scan *scan = context;
    merge_fail(scan->merge, path, err);
}

/* UNKNOWN leaves its cause in errno. */
enum fate { UNKNOWN, PRESENT, GONE, DISPLACED };

static enum fate fate_by_type(const struct entry *baseline, const struct entry *local)
{
    if (S_ISDIR(baseline->mode) == S_ISDIR(local->mode) && is_output(local))
        return PRESENT;
    if (is_output(local))
        return DISPLACED;
    return (baseline->mode & S_IFMT) == (local->mode & S_IFMT) ? PRESENT : GONE;
}

/* Returns 1 or 0, or -1 and sets errno. */
static int is_opaque(int dir)
{
    char value;
    ssize_t length = getxattr(path_of_fd(dir).text, "user.overlay.opaque", &value, 1);
    return length < 0 && io_is_mishap(errno) ? -1 : length == 1 && value == 'y';
}

/* In an upper directory, a missing name just shows the shared file, unless a directory above it was
 * made anew, or write-back has seen the name here before. */
static enum fate fate_of(const struct merge *merge, const struct entry *baseline, bool was_local)
{
    AUTO_FREE char *parts = strdup(baseline->path);
    AUTO_FD int held = -1;
    bool hides_shared = !merge->is_upper || was_local;
    int dir = merge->local;
    for (char *rest = parts; rest;) {
        struct entry local;
        int fd = dir_open_below(dir, strsep(&rest, "/"), O_PATH);
        close_fd(&held);
        dir = held = fd;
        if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &local) < 0)
            return io_is_mishap(errno) ? UNKNOWN : errno == ENOENT && hides_shared ? GONE : PRESENT;
        if (!rest)
            return fate_by_type(baseline, &local);
        if (!S_ISDIR(local.mode))
            return is_output(&local) ? DISPLACED : GONE;
        int hides = hides_shared ? 1 : is_opaque(fd);
        if (hides < 0)
            return UNKNOWN;
        hides_shared = hides;
    }
    return UNKNOWN;
}

static int note_if_gone(void *context, struct db_row *row, struct error *err)
{
    const struct scan *scan = context;
    struct entry baseline;
    struct entry local;
    if (index_column_entry(row, 0, &baseline, err) < 0 ||
        index_column_entry(row, 1, &local, err) < 0)
        return -1;
    if (!baseline.mode)
        baseline.mode = local.mode;
    enum fate fate = fate_of(scan->merge, &baseline, local.mode != 0);
    if (fate == UNKNOWN)
        return error_sys(err, "cannot tell whether the job removed %s", baseline.path);
    if (fate == PRESENT)
        return 0;
    return listing_add(fate == GONE ? scan->changes->deleted : scan->changes->in_the_way, &baseline,
                       err);
}

/* What a power cut undid in the tree would be written back as the job's next change. */
static int make_durable(const struct merge *merge, const struct changes *changes, struct error *err)
{
    struct listing *const found[] = {changes->in_the_way, changes->directories, changes->files,
                                     changes->deleted};
    int64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(found); i++)
        count += listing_totals(found[i]).entries;
    if (count == 0)
        return 0;
    AUTO_FD int fd = dir_open(merge->local, "");
    return fd < 0 || io_sync_filesystem(fd) < 0 ? error_sys(err, "cannot make the cache durable")
                                                : 0;
}

int changes_find(struct merge *merge, struct closes *closes, struct changes *changes,
                 struct error *err)
{
    struct scan scan = {merge, changes};
    if (!(changes->in_the_way = listing_create(-1, err)) ||
        !(changes->directories = listing_create(-1, err)) ||
        !(changes->files = listing_create(-1, err)) ||
        !(changes->deleted = listing_create(-1, err)) ||
        db_script(merge->index, "forget_changes", err) < 0)
        return -1;

    /* A file closed during the walk may be seen while one closed before it is not. Both wait. */
    int64_t cutoff = closes ? closes_catch_up(closes) : INT64_MAX;
    struct entry root;
    if (!merge->job_is_running && entry_stat(merge->local, "", ENTRY_CACHED, &root) == 0 &&
        (root.mode & 0500) != 0500)
        chmod(path_of_fd(merge->local).text, (mode_t)(root.mode & 07777) | 0500);
    struct walk walk = {
        walk_threads_for(merge->local), ENTRY_CACHED, &scan, visit, scan_failed, false};
    if (walk_tree(&walk, merge->local, "", -1, err) < 0)
        return -1;
    if (closes)
        closes_catch_up(closes);
    if (db_run(merge->index, "changes_in_order", DB_ARGS(db_int(cutoff)), index_list_entry,
               changes->files, err) < 0)
        return -1;
    if (db_run(merge->index, "all_children_first", NULL, note_if_gone, &scan, err) < 0)
        return -1;
    return merge->job_is_running ? make_durable(merge, changes, err) : 0;
}
