#include "fs/fs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/backend.h"

static const struct fs_backend *const backends[] = {&fs_on_lustre, &fs_posix};

struct fs {
    const struct fs_backend *backend;
    void *state;
    char *path;
    int root;
    struct statx root_status;
    struct strings excluded; /* paths in the tree */
};

bool fs_id_equal(struct fs_id a, struct fs_id b)
{
    return a.high == b.high && a.low == b.low;
}

struct fs_id_text fs_id_show(struct fs_id id)
{
    struct fs_id_text shown;
    snprintf(shown.text, sizeof(shown.text), "%" PRIx64 ":%" PRIx64, id.high, id.low);
    return shown;
}

int fs_open_directory(int dir, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(dir, name, flags | O_NOATIME);
    return fd < 0 && errno == EPERM ? openat(dir, name, flags) : fd;
}

static int attach(struct fs *fs, const char *path, struct error *err)
{
    int64_t type;
    if (!(fs->path = realpath(path, NULL)) ||
        (fs->root = fs_open_directory(AT_FDCWD, fs->path)) < 0 ||
        statx(fs->root, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &fs->root_status) < 0 ||
        (type = dir_filesystem_type(fs->root)) < 0)
        return error_sys(err, "cannot open the file system at %s", path);
    size_t i = 0;
    while (i + 1 != COUNT_OF(backends) && !backends[i]->suits(type))
        i++;
    fs->backend = backends[i];
    fs->state = fs->backend->open(fs->root, type, fs->path, err);
    return fs->state ? 0 : error_wrap(err, "%s", path);
}

struct fs *fs_open(const char *path, struct error *err)
{
    AUTO(fs) fs = calloc(1, sizeof(*fs));
    if (!fs) {
        error_memory(err);
        return NULL;
    }
    fs->root = -1;
    return attach(fs, path, err) < 0 ? NULL : TAKE(fs);
}

void fs_close(struct fs *fs)
{
    if (fs->state)
        fs->backend->close(fs->state);
    close_fd(&fs->root);
    strings_free(&fs->excluded);
    free(fs->path);
    free(fs);
}

const char *fs_kind(const struct fs *fs)
{
    return fs->backend->name;
}

const void *fs_state_of(const struct fs *fs, const struct fs_backend *backend)
{
    return fs->backend == backend ? fs->state : NULL;
}

const char *fs_path(const struct fs *fs)
{
    return fs->path;
}

int fs_root(const struct fs *fs)
{
    return fs->root;
}

/* realpath() for as much of the absolute `path` as exists. */
static char *resolve(const char *path, bool follows_last, struct error *err)
{
    const char *name = path_name(path);
    bool is_up = strcmp(name, "..") == 0;
    char *real = follows_last || is_up ? realpath(path, NULL) : NULL;
    if (real || !*name)
        return real ? real : text_format(err, "/");
    AUTO_FREE char *parent = path_parent(path, err);
    AUTO_FREE char *real_parent = parent ? resolve(parent, true, err) : NULL;
    if (!real_parent)
        return NULL;
    return is_up ? path_parent(real_parent, err) : path_join(real_parent, name, err);
}

static char *locate(const char *root, const char *typed, bool follows_last, struct error *err)
{
    AUTO_FREE char *tidy_root = path_from_here(root, err);
    AUTO_FREE char *real_root = tidy_root ? resolve(tidy_root, true, err) : NULL;
    AUTO_FREE char *absolute = real_root ? path_from_here(typed, err) : NULL;
    AUTO_FREE char *real = absolute ? resolve(absolute, follows_last, err) : NULL;
    if (!real)
        return NULL;
    const char *below = path_below(real_root, real);
    if (below)
        return text_format(err, "%s", below);
    AUTO_FREE char *target = realpath(real, NULL);
    if (target && strcmp(target, real_root) == 0)
        return text_format(err, "%s", "");
    error_set(err, EXDEV, "%s is outside the managed file system, %s", typed, root);
    return NULL;
}

char *fs_locate(const char *root, const char *typed, struct error *err)
{
    const char *name = path_name(typed);
    if (*typed && strlen(typed) <= LIMIT_PATH_BYTES)
        return locate(root, typed, !*name || strcmp(name, ".") == 0, err);
    if (*typed)
        error_set(err, ENAMETOOLONG, "a path is longer than %d bytes", LIMIT_PATH_BYTES);
    else
        error_set(err, EINVAL, "a path is empty");
    return NULL;
}

int fs_exclude(struct fs *fs, const char *path, struct error *err)
{
    AUTO_FREE char *below = locate(fs->path, path, true, err);
    if (!below)
        return err->code == EXDEV ? 0 : -1;
    if (!*below)
        return error_set(err, EINVAL, "%s is the managed file system itself", path);
    return strings_add(&fs->excluded, below, err);
}

bool fs_excludes_below(const struct fs *fs, const char *path)
{
    for (size_t i = 0; i < fs->excluded.count; i++)
        if (path_below(path, fs->excluded.items[i]))
            return true;
    return false;
}

bool fs_excludes(const struct fs *fs, const char *parent, const char *name)
{
    for (size_t i = 0; i < fs->excluded.count; i++) {
        const char *below = path_below(parent, fs->excluded.items[i]);
        if (below && strcmp(below, name) == 0)
            return true;
    }
    return false;
}

static bool is_foreign(const struct fs *fs, const struct statx *status)
{
    const struct statx *root = &fs->root_status;
    bool is_on_device = status->stx_dev_major == root->stx_dev_major &&
                        status->stx_dev_minor == root->stx_dev_minor;
    if (status->stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT))
        return true;
    /* On an overlay, files other than directories have the device of their layer. */
    return S_ISDIR(status->stx_mode) && !is_on_device;
}

int fs_examine(const struct fs *fs, int dir, const char *name, struct fs_file *file)
{
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    if (statx(dir, name, flags, STATX_BASIC_STATS | STATX_BTIME, &file->status) < 0)
        return -1;
    bool is_self = !*name || strcmp(name, ".") == 0;
    file->is_foreign = !is_self && is_foreign(fs, &file->status);
    if (!file->is_foreign)
        return fs->backend->identify(fs->state, dir, name, file);
    file->id = (struct fs_id){0};
    return 0;
}
