/* Directories, and what files and directories have in common. */
#include "cache/merge.h"

#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/token.h"
#include "move/attrs.h"

enum { MOST_CONFLICTS_OF_A_NAME = 10000 };

void merge_notice(struct merge *merge, const char *path, const char *text)
{
    int64_t count = ++merge->noticed;
    if (count <= LIMIT_NOTICES_PER_PASS)
        report(&merge->notices, "%s%s%s: %s", merge->root, *path ? "/" : "", path, text);
    else if (count == LIMIT_NOTICES_PER_PASS + 1)
        report(&merge->notices, "%s: there are more such files than are listed here", merge->root);
}

void merge_fail(struct merge *merge, const char *path, const struct error *err)
{
    merge->failed++;
    merge_notice(merge, path, err->text);
}

int merge_is_baseline(struct merge *merge, const struct entry *baseline, const struct entry *found,
                      struct error *err)
{
    if (!baseline->mode || !entry_same_file(baseline, found))
        return 0;
    if (entry_same_version(baseline, found))
        return 1;
    return db_run(merge->index, "is_touched", DB_ARGS(db_int((int64_t)found->ino)), NULL, NULL,
                  err);
}

int merge_touch(struct merge *merge, const struct entry *found, struct error *err)
{
    return db_run(merge->index, "touch", DB_ARGS(db_int((int64_t)found->ino)), NULL, NULL, err);
}

int merge_intend(struct merge *merge, const struct step *step, struct error *err)
{
    AUTO_BUFFER draft = {0};
    AUTO_BUFFER local = {0};
    if (step->draft.mode) {
        entry_encode(&step->draft, &draft);
        entry_encode(step->entry, &local);
    }
    if (buffer_check(&draft, err) < 0 || buffer_check(&local, err) < 0)
        return -1;
    return db_run(merge->index, "intend",
                  DB_ARGS(db_text(step->entry->path), db_bytes(draft.data, draft.length),
                          db_bytes(local.data, local.length)),
                  NULL, NULL, err);
}

int merge_record(struct merge *merge, const char *path, const struct entry *source,
                 const struct entry *local, struct error *err)
{
    struct index_row row = {.source = *source, .local = *local};
    row.source.target = local->mode ? local->target : source->target;
    return index_put(merge->index, path, &row, err);
}

int merge_keep_both(struct merge *merge, int dir, const char *from, const char *path,
                    const char *whose, struct error *err)
{
    /* Only a plain rename takes a file off a name that others use in one step. Linking and
     * unlinking could remove another node's version, published in between. */
    AUTO_FREE char *own = text_format(err, "%.180s.conflict-%.40s-%s", path_name(path),
                                      merge->label, token_random().text);
    if (!own)
        return -1;
    if (strcmp(from, path_name(path)) == 0) {
        if (io_rename(dir, from, dir, own, 0) < 0) {
            errno = errno == ESTALE ? ENOENT : errno;
            return error_sys(err,
                             "it changed on the shared file system too, and keeping both failed");
        }
        dir_look_up_again(dir, own);
        from = own;
    }
    for (int attempt = 1; attempt <= MOST_CONFLICTS_OF_A_NAME; attempt++) {
        AUTO_BUFFER name = {0};
        buffer_printf(&name, "%.180s.conflict-%.40s", path_name(path), merge->label);
        if (attempt > 1)
            buffer_printf(&name, "-%d", attempt);
        if (buffer_check(&name, err) < 0)
            return -1;
        if (io_rename_exclusive(dir, from, name.data) == 0) {
            AUTO_FREE char *text = text_format(
                err, "conflict: it changed on the shared file system too; %s version is kept as %s",
                whose, name.data);
            merge->conflicts++;
            merge_notice(merge, path, text ? text : "conflict: both versions are kept");
            return 0;
        }
        if (errno != EEXIST)
            break;
    }
    return error_sys(err, "it changed on the shared file system too, and keeping both failed");
}

/* Gives a directory that write-back has just made the group that the job gave its own. */
static void adopt_group(int dir, const char *name, const struct entry *local)
{
    if (geteuid() == 0 || local->gid != getegid())
        fchownat(dir, name, geteuid() == 0 ? (uid_t)local->uid : (uid_t)-1, (gid_t)local->gid,
                 AT_SYMLINK_NOFOLLOW);
}

static int open_directory(struct merge *merge, const char *path, bool *is_new, struct error *err)
{
    int fd = dir_open_below(merge->shared, path, O_PATH | O_DIRECTORY);
    if (fd >= 0 || !*path || !dir_is_absent(errno))
        return fd < 0 ? error_sys(err, "cannot open its directory") : fd;

    AUTO_FD int parent = merge_open_parent(merge, path, err);
    const char *name = path_name(path);
    struct entry found;
    struct entry local;
    if (parent < 0)
        return -1;
    if (entry_stat(parent, name, ENTRY_FRESH, &found) == 0 && !S_ISDIR(found.mode) &&
        merge_keep_both(merge, parent, name, path, "the other", err) < 0 && err->code != ENOENT)
        return -1;
    if (entry_stat_below(merge->local, path, ENTRY_CACHED, &local) < 0)
        local = (struct entry){.mode = 0700, .uid = geteuid(), .gid = getegid()};
    *is_new = io_mkdir(parent, name, (mode_t)(local.mode & 0777) | 0700) == 0;
    if (!*is_new && errno != EEXIST)
        return error_sys(err, "cannot make its directory");
    if (*is_new)
        adopt_group(parent, name, &local);
    if (merge_sync_directory(parent, "") < 0 ||
        (fd = dir_open_below(parent, name, O_PATH | O_DIRECTORY)) < 0)
        return error_sys(err, "cannot make its directory");
    return fd;
}

int merge_open_parent(struct merge *merge, const char *path, struct error *err)
{
    bool is_new;
    AUTO_FREE char *parent = path_parent(path, err);
    return parent ? open_directory(merge, parent, &is_new, err) : -1;
}

int merge_make_directory(struct merge *merge, const struct entry *local, struct error *err)
{
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    struct entry shared;
    bool is_new = false;
    AUTO_FD int fd = open_directory(merge, local->path, &is_new, err);
    if (fd < 0 || index_get(merge->index, local->path, &row, err) < 0)
        return -1;
    if (entry_stat(fd, "", ENTRY_CACHED, &shared) < 0)
        return error_sys(err, "cannot examine it");

    /* From here on, the row's local side is what the shared directory looks like. */
    if (is_new || !S_ISDIR(row.source.mode)) {
        row.source = shared;
        row.source.target = "";
        row.local = row.source;
        row.local.gid = local->gid;
        if (index_hash_xattrs(fd, &row.xattrs_hash, err) < 0)
            return -1;
    } else if (!row.local.mode) {
        row.local = row.source;
    }
    row.local.ino = 0;
    /* If somebody has shut it since the job began, it stays shut. */
    bool is_shut = shared.uid == geteuid() && shared.uid != 0 && (shared.mode & 0700) != 0700 &&
                   shared.mode == row.source.mode;
    if (is_shut)
        row.local.mode = shared.mode | 0700;
    if (index_put(merge->index, local->path, &row, err) < 0 ||
        (is_shut && index_commit(merge->index, err) < 0))
        return -1;
    if (is_shut && chmod(path_of_fd(fd).text, (mode_t)row.local.mode & 07777) < 0)
        return error_sys(err, "cannot make it writable");
    return 0;
}

int merge_finish_directory(struct merge *merge, const struct entry *local, struct error *err)
{
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    AUTO_BUFFER xattrs = {0};
    int64_t hash;
    AUTO_FD int from = dir_open_below(merge->local, local->path, O_PATH | O_DIRECTORY);
    AUTO_FD int to = dir_open(merge->shared, local->path);
    if (from < 0 || to < 0)
        return dir_is_absent(errno) || errno == EACCES ? 0 : error_sys(err, "cannot open it");
    if (index_get(merge->index, local->path, &row, err) < 0 ||
        index_hash_xattrs(from, &hash, err) < 0 || attrs_read(from, XATTRS_USER, &xattrs, err) < 0)
        return -1;

    struct attrs attrs = {local, &xattrs, XATTRS_USER, 0};
    if (local->gid != row.local.gid || (geteuid() == 0 && local->uid != row.local.uid))
        attrs.parts |= ATTRS_OWNER;
    if (row.xattrs_hash && row.xattrs_hash != hash)
        attrs.parts |= ATTRS_XATTRS | ATTRS_MODE;
    /* A new directory may have got its set-group-id bit from its shared parent alone. */
    uint64_t kept_bits = geteuid() != 0 && local->gid == getegid() ? row.local.mode & S_ISGID : 0;
    struct entry wanted = *local;
    wanted.mode |= kept_bits;
    attrs.entry = &wanted;
    if (wanted.mode != row.local.mode)
        attrs.parts |= ATTRS_MODE;
    if (!entry_same_time(local->mtime, row.local.mtime))
        attrs.parts |= ATTRS_TIMES;
    /* Only its owner may set a directory's times, and nothing is lost by that. */
    if (attrs_apply(to, &attrs, err) < 0 && err->code != EPERM && err->code != EOPNOTSUPP)
        return -1;
    if (io_sync(to) < 0)
        return error_sys(err, "cannot make it durable");
    if (attrs.parts & ATTRS_MODE)
        row.source.mode = wanted.mode;
    row.local = *local;
    row.xattrs_hash = hash;
    return index_put(merge->index, local->path, &row, err);
}

int merge_delete_directory(struct merge *merge, const struct entry *baseline, struct error *err)
{
    AUTO_FD int parent = dir_open_parent(merge->shared, baseline->path);
    if (parent >= 0 && io_unlink(parent, path_name(baseline->path), AT_REMOVEDIR) == 0)
        merge->deleted++;
    else if ((errno == ENOTEMPTY || errno == EEXIST) && merge->job_is_running)
        return 0;
    else if (errno == ENOTEMPTY || errno == EEXIST)
        merge_notice(merge, baseline->path,
                     "the job removed this directory, but it holds other files, so it is kept");
    else if (!dir_is_absent(errno))
        return error_sys(err, "cannot remove it");
    return index_drop(merge->index, baseline->path, err);
}

int merge_sync_directory(int dir, const char *path)
{
    AUTO_FD int fd = dir_open(dir, path);
    if (fd < 0)
        return io_is_mishap(errno) ? -1 : 0;
    return io_sync(fd);
}
