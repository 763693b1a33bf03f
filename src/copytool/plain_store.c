#include "copytool/plain_store.h"

#include <inttypes.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "move/attrs.h"
#include "move/draft.h"

/* lhsmtool_posix writes over a FID_tmp that it finds, and would keep its attributes. */
static const char draft_suffix[] = "_draft";
static const char layout_suffix[] = ".lov";
static const char sum_suffix[] = ".sum";
const char *const plain_sidecars[] = {layout_suffix, sum_suffix, NULL};

/* NFS has only the second kind, and an older tmpfs only the first. */
static const char *const sum_attributes[] = {"trusted.millrace.sum", "user.millrace.sum"};

struct plain_path plain_path_of(struct fs_id fid, int format, const char *suffix)
{
    struct plain_path path;
    snprintf(path.text, sizeof(path.text), "%s%s", lustre_fid_path(fid, format).text, suffix);
    return path;
}

int plain_open_root(const char *path, struct error *err)
{
    int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? error_sys(err, "cannot open the archive %s", path) : root;
}

int plain_find(int root, struct fs_id fid, int preferred, struct error *err)
{
    int found = 0;
    int64_t written_ns = 0;
    for (int i = 0; i < 2 && !(found && preferred); i++) {
        int format = preferred == 2 ? 2 - i : 1 + i;
        struct plain_path path = plain_path_of(fid, format, "");
        struct entry entry;
        if (entry_stat(root, path.text, ENTRY_CACHED, &entry) < 0) {
            if (errno != ENOENT)
                return error_sys(err, "cannot look for %s", path.text);
        } else if (!found || entry_time_ns(entry.ctime) > written_ns) {
            found = format;
            written_ns = entry_time_ns(entry.ctime);
        }
    }
    return found ? found : error_set(err, ENOENT, "the archive has no copy of it");
}

/* lhsmtool_posix leaves FID.sum behind when it replaces a copy, so that says whose it is. */
static void add_identity(struct buffer *out, const struct entry *entry)
{
    buffer_printf(out, " %" PRIu64 " %" PRId64 "\n", entry->ino, entry_time_ns(entry->mtime));
}

static int read_sidecar(int root, struct plain_path path, struct buffer *out, struct error *err)
{
    if (file_read(root, path.text, XATTR_SIZE_MAX, out, err) == 0)
        return 0;
    buffer_truncate(out, 0);
    return err->code == ENOENT || err->code == EFBIG ? 0 : -1;
}

static int read_checksum(int root, struct plain_path sidecar, struct plain_copy *copy,
                         struct error *err)
{
    const size_t digits = sizeof(copy->checksum.text) - 1;
    for (size_t i = 0; i < COUNT_OF(sum_attributes); i++) {
        if (fgetxattr(copy->fd, sum_attributes[i], copy->checksum.text, digits) >= 0)
            return 0;
        if (errno != ENODATA && errno != EPERM && !io_unsupported(errno))
            return error_sys(err, "cannot read its copy's checksum");
    }
    AUTO_BUFFER line = {0};
    AUTO_BUFFER identity = {0};
    add_identity(&identity, &copy->entry);
    if (buffer_check(&identity, err) < 0 || read_sidecar(root, sidecar, &line, err) < 0)
        return -1;
    if (line.length > digits && strcmp(line.data + digits, identity.data) == 0)
        memcpy(copy->checksum.text, line.data, digits);
    return 0;
}

int plain_copy_open(int root, struct fs_id fid, int preferred, struct plain_copy *copy,
                    struct error *err)
{
    int format = plain_find(root, fid, preferred, err);
    if (format < 0)
        return -1;
    struct plain_path path = plain_path_of(fid, format, "");
    int flags = O_RDONLY | O_NOFOLLOW | O_CLOEXEC;
    if (entry_stat(root, path.text, ENTRY_CACHED, &copy->entry) == 0 && !S_ISREG(copy->entry.mode))
        return error_set(err, EINVAL, "its copy %s is not a regular file", path.text);
    if ((copy->fd = openat(root, path.text, flags | O_NOATIME)) < 0 && errno == EPERM)
        copy->fd = openat(root, path.text, flags);
    if (copy->fd < 0 || entry_stat(copy->fd, "", ENTRY_CACHED, &copy->entry) < 0)
        return error_sys(err, "cannot open its copy %s", path.text);
    if (read_sidecar(root, plain_path_of(fid, format, layout_suffix), &copy->layout, err) < 0)
        return -1;
    return read_checksum(root, plain_path_of(fid, format, sum_suffix), copy, err);
}

void plain_copy_close(struct plain_copy *copy)
{
    close_fd(&copy->fd);
    buffer_free(&copy->layout);
}

int plain_make_room(int root, const struct plain_path *path, struct error *err)
{
    struct plain_path dir = *path;
    for (char *slash = dir.text; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (io_mkdir(root, dir.text, 0700) < 0 && errno != EEXIST)
            return error_sys(err, "cannot make %s in the archive", dir.text);
    }
    return 0;
}

/* All of them, as another thread may have made one and not synced it yet. */
int plain_sync_name(int root, const struct plain_path *path, struct error *err)
{
    struct plain_path dir = *path;
    for (char *slash; (slash = strrchr(dir.text, '/'));) {
        *slash = '\0';
        AUTO_FD int fd = openat(root, dir.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 || io_sync(fd) < 0)
            return error_sys(err, "cannot sync %s in the archive", dir.text);
    }
    return io_sync(root) < 0 ? error_sys(err, "cannot sync the archive") : 0;
}

/* Returns 1 if it was there. */
static int unlink_file(int root, struct plain_path path, struct error *err)
{
    if (io_unlink(root, path.text, 0) == 0)
        return 1;
    return errno == ENOENT ? 0 : error_sys(err, "cannot remove %s", path.text);
}

int plain_remove(int root, struct fs_id fid, int format, struct error *err)
{
    struct plain_path path = plain_path_of(fid, format, "");
    int removed = unlink_file(root, path, err);
    if (removed <= 0)
        return removed;
    for (const char *const *suffix = plain_sidecars; *suffix; suffix++)
        if (unlink_file(root, plain_path_of(fid, format, *suffix), err) < 0)
            return -1;
    return plain_sync_name(root, &path, err) < 0 ? -1 : 1;
}

int plain_draft_open(int root, struct fs_id fid, int format, struct plain_draft *draft,
                     struct error *err)
{
    *draft = (struct plain_draft){root, fid, format == 2 ? 2 : 1, -1};
    struct plain_path path = plain_path_of(fid, draft->format, draft_suffix);
    if (plain_make_room(root, &path, err) < 0 || unlink_file(root, path, err) < 0)
        return -1;
    draft->fd = io_create(root, path.text, 0600);
    return draft->fd < 0 ? error_sys(err, "cannot make %s in the archive", path.text) : 0;
}

/* Lustre may have two copies made at once, or give up on a slow one and have another made. */
static bool still_has_its_name(const struct plain_draft *draft, struct plain_path path)
{
    struct stat named, own;
    return fstatat(draft->root, path.text, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstat(draft->fd, &own) == 0 && named.st_ino == own.st_ino;
}

void plain_draft_close(struct plain_draft *draft)
{
    struct plain_path path = plain_path_of(draft->fid, draft->format, draft_suffix);
    if (draft->fd >= 0 && still_has_its_name(draft, path))
        unlinkat(draft->root, path.text, 0);
    close_fd(&draft->fd);
}

static int write_sidecar(const struct plain_draft *draft, const char *suffix,
                         const struct buffer *content, struct error *err)
{
    struct plain_path path = plain_path_of(draft->fid, draft->format, suffix);
    if (buffer_check(content, err) < 0 || unlink_file(draft->root, path, err) < 0)
        return -1;
    if (content->length == 0)
        return 0;
    AUTO_FD int fd = io_create(draft->root, path.text, 0600);
    if (fd < 0 || io_write(fd, content->data, content->length) < 0 || io_sync(fd) < 0)
        return error_sys(err, "cannot write %s", path.text);
    return 0;
}

/* Returns 1 if the file system could hold it. */
static int attach_checksum(int fd, const struct hex128 *checksum, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(sum_attributes); i++) {
        if (io_set_attribute(fd, sum_attributes[i], checksum->text, strlen(checksum->text)) == 0)
            return 1;
        if (errno != EPERM && !io_unsupported(errno))
            return error_sys(err, "cannot give its copy a checksum");
    }
    return 0;
}

static int describe(const struct plain_draft *draft, const struct plain_description *description,
                    struct buffer *sum_line, struct error *err)
{
    const struct attrs attrs = {description->entry, description->xattrs, attrs_own_scope(),
                                description->parts};
    struct entry entry;
    int is_attached = attach_checksum(draft->fd, &description->checksum, err);
    if (is_attached < 0)
        return -1;
    if (attrs_apply(draft->fd, &attrs, err) < 0 && err->code != EOPNOTSUPP)
        return error_wrap(err, "its copy");
    if (io_sync(draft->fd) < 0 || entry_stat(draft->fd, "", ENTRY_FRESH, &entry) < 0)
        return error_sys(err, "cannot make its copy durable");
    if (!is_attached) {
        buffer_add_text(sum_line, description->checksum.text);
        add_identity(sum_line, &entry);
    }
    return 0;
}

/* By way of a name of its own, where no later draft can take its place after the look. */
static int take_name(const struct plain_draft *draft, struct plain_path to, struct error *err)
{
    struct plain_path shared = plain_path_of(draft->fid, draft->format, draft_suffix);
    struct plain_path own = plain_path_of(draft->fid, draft->format, draft_name_unique().text);
    if (!still_has_its_name(draft, shared))
        return error_set(err, EBUSY, "another copy of it was begun meanwhile");
    if (io_rename(draft->root, shared.text, draft->root, own.text, 0) < 0)
        return error_sys(err, "cannot name its copy %s", to.text);
    if (!still_has_its_name(draft, own))
        error_set(err, EBUSY, "another copy of it was begun meanwhile");
    else if (io_rename(draft->root, own.text, draft->root, to.text, 0) < 0)
        error_sys(err, "cannot name its copy %s", to.text);
    else
        return 0;
    unlinkat(draft->root, own.text, 0);
    return -1;
}

int plain_draft_publish(struct plain_draft *draft, const struct plain_description *description,
                        struct error *err)
{
    struct plain_path to = plain_path_of(draft->fid, draft->format, "");
    AUTO_BUFFER sum_line = {0};
    if (describe(draft, description, &sum_line, err) < 0)
        return -1;
    if (take_name(draft, to, err) < 0)
        return -1;
    close_fd(&draft->fd);
    if (write_sidecar(draft, layout_suffix, description->layout, err) < 0 ||
        write_sidecar(draft, sum_suffix, &sum_line, err) < 0 ||
        plain_sync_name(draft->root, &to, err) < 0)
        return -1;
    return plain_remove(draft->root, draft->fid, 3 - draft->format, err) < 0 ? -1 : 0;
}

/* Users choose these names, so no symlink is followed. One in the way was a file's, once. */
static void drop_symlink(int dir, const char *name)
{
    struct stat found;
    if (fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(found.st_mode))
        io_unlink(dir, name, 0);
}

int plain_shadow(int root, struct fs_id fid, int format, const char *path, struct error *err)
{
    if (!path_is_plain(path))
        return error_set(err, EINVAL, "'%s' is not a path in the file system", path);
    AUTO_FREE char *parts = text_format(err, "%s", path);
    AUTO_FD int dir = parts ? dir_ensure(root, "shadow", 0700, err) : -1;
    AUTO_BUFFER target = {0};
    char *name = parts;
    for (char *slash; dir >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        AUTO_FD int parent = dir;
        drop_symlink(parent, name);
        dir = dir_ensure(parent, name, 0700, err);
        buffer_add_text(&target, "../");
    }
    buffer_printf(&target, "../%s", plain_path_of(fid, format, "").text);
    if (dir < 0 || buffer_check(&target, err) < 0)
        return -1;
    drop_symlink(dir, name);
    return symlinkat(target.data, dir, name) < 0 ? error_sys(err, "cannot make shadow/%s", path)
                                                 : 0;
}
