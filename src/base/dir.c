#include "base/dir.h"

#include <dirent.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

enum { DIRENT_BYTES = 16 << 10, REMOVE_DEPTH = 32, ZFS_MAGIC = 0x2fc12fc1 };

/* What root makes on a file system that squashes it belongs to this user. */
enum { SQUASHED_UID = 65534 };

static int open_stepwise(int root, const char *path, int flags)
{
    AUTO_FREE char *parts = strdup(path);
    AUTO_FD int held = -1;
    if (!parts)
        return -1;
    char *part = parts;
    for (char *slash; (slash = strchr(part, '/')); part = slash + 1) {
        *slash = '\0';
        int next = openat(root, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return -1;
        close_fd(&held);
        root = held = next;
    }
    return openat(root, part, flags);
}

int dir_open_below(int root, const char *path, int flags)
{
    if (!path_is_plain(path)) {
        errno = EINVAL;
        return -1;
    }
    flags |= O_NOFOLLOW | O_CLOEXEC;
    if (!strchr(path, '/'))
        return openat(root, *path ? path : ".", flags);

    struct open_how how = {.flags = (unsigned)flags, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    /* Container runtimes answer EPERM for system calls that they do not know. */
    if (fd < 0 && (errno == ENOSYS || errno == EPERM || errno == ENAMETOOLONG))
        return open_stepwise(root, path, flags);
    return fd;
}

int dir_open(int root, const char *path)
{
    return dir_open_below(root, path, O_RDONLY | O_DIRECTORY);
}

int dir_open_parent(int root, const char *path)
{
    size_t length = (size_t)(path_name(path) - path);
    AUTO_FREE char *parent = strndup(path, length > 0 ? length - 1 : 0);
    return parent ? dir_open_below(root, parent, O_PATH | O_DIRECTORY) : -1;
}

int dir_open_canonical(const char *path, int flags)
{
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    return root < 0 ? -1 : dir_open_below(root, path + (*path == '/'), flags);
}

bool dir_is_absent(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

void dir_look_up_again(int dir, const char *name)
{
    /* A directory cannot be linked, but first the kernel checks the target with the server. */
    int saved = errno;
    if (linkat(dir, ".", dir, name, 0) < 0)
        errno = saved;
}

int dir_ensure(int dir, const char *name, mode_t mode, struct error *err)
{
    int fd = dir_open(dir, name);
    if (fd < 0 && errno == ENOENT && (io_mkdir(dir, name, mode) == 0 || errno == EEXIST))
        fd = dir_open(dir, name);
    return fd < 0 ? error_sys(err, "cannot make directory %s", name) : fd;
}

int dir_set_mode(int dir, const char *name, mode_t mode)
{
    AUTO_FD int fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -1 : chmod(path_of_fd(fd).text, mode);
}

int dir_sync_if_readable(int opened)
{
    return opened >= 0 ? io_sync(opened) : errno == EACCES ? 0 : -1;
}

int dir_make_all(const char *path, mode_t mode, struct error *err)
{
    struct stat existing;
    if (!*path || stat(path, &existing) == 0)
        return 0;
    if (errno != ENOENT)
        return error_sys(err, "cannot make %s", path);
    AUTO_FREE char *parent = path_parent(path, err);
    if (!parent || dir_make_all(parent, mode, err) < 0)
        return -1;
    if (*path_name(path) && io_mkdir(AT_FDCWD, path, mode) < 0 && errno != EEXIST)
        return error_sys(err, "cannot make %s", path);
    AUTO_FD int holder = open(*parent ? parent : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_sync_if_readable(holder) < 0)
        return error_sys(err, "cannot make %s durable", path);
    return 0;
}

bool dir_is_planted(const struct stat *holder, const struct stat *found)
{
    const char *sudoer = getenv("SUDO_UID");
    int64_t uid;
    return geteuid() == 0 && (holder->st_mode & S_IWOTH) && found->st_uid != 0 &&
           found->st_uid != SQUASHED_UID &&
           !(sudoer && text_to_number(sudoer, UINT32_MAX, &uid) && uid == found->st_uid);
}

int dir_explain_planted(const char *path, const struct stat *found, struct error *err)
{
    return error_set(err, EPERM,
                     "%s belongs to uid %u, and any user could have put it there; remove it, or "
                     "name another place",
                     path, found->st_uid);
}

static int refuse_planted_parts(const char *path, struct error *err)
{
    struct stat holder, found;
    AUTO_FREE char *parent = path_parent(path, err);
    if (!parent || !*path_name(path))
        return parent ? 0 : -1;
    if (refuse_planted_parts(parent, err) < 0)
        return -1;
    if (stat(parent, &holder) < 0 || lstat(path, &found) < 0)
        return 0;
    if (dir_is_planted(&holder, &found))
        return dir_explain_planted(path, &found, err);
    AUTO_FREE char *real = S_ISLNK(found.st_mode) ? realpath(path, NULL) : NULL;
    return real ? refuse_planted_parts(real, err) : 0;
}

int dir_refuse_planted(const char *path, struct error *err)
{
    if (geteuid() != 0)
        return 0;
    AUTO_FREE char *whole = path_from_here(path, err);
    return whole ? refuse_planted_parts(whole, err) : -1;
}

/* Root's daemons trust what they find here, so nobody else may be able to swap the directory. */
int dir_check_ancestors(const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return error_sys(err, "%s", path);
    for (char *slash; (slash = strrchr(real, '/')) && slash != real;) {
        struct stat ancestor;
        *slash = '\0';
        if (stat(real, &ancestor) < 0)
            return error_sys(err, "%s", real);
        if ((ancestor.st_mode & S_IWOTH) && !(ancestor.st_mode & S_ISVTX))
            return error_set(err, EPERM, "anyone could replace %s; run chmod +t or o-w on %s", path,
                             real);
    }
    return dir_refuse_planted(path, err);
}

int dir_open_private(const char *path, struct error *err)
{
    struct stat found;
    AUTO_FREE char *parent = path_parent(path, err);
    if (!parent || dir_make_all(parent, 0755, err) < 0 || dir_make_all(path, 0700, err) < 0)
        return -1;
    if (lstat(path, &found) == 0 && found.st_uid != geteuid() && found.st_uid != 0)
        return error_set(err, EPERM, "%s belongs to uid %u, not to uid %u", path, found.st_uid,
                         geteuid());
    AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &found) < 0)
        return error_sys(err, "cannot open %s", path);
    if (found.st_uid != geteuid())
        return error_set(err, EPERM, "%s belongs to uid %u, not to uid %u", path, found.st_uid,
                         geteuid());
    if ((found.st_mode & S_IWOTH) && (found.st_mode & S_ISVTX))
        return error_set(err, EPERM, "%s is open to all users; name a directory inside it", path);
    if ((found.st_mode & 07777) != 0700 && fchmod(fd, 0700) < 0)
        return error_sys(err, "cannot make %s private", path);
    if (geteuid() == 0 && dir_check_ancestors(path, err) < 0)
        return -1;
    return take_fd(&fd);
}

/* readdir() would size its buffer by st_blksize, which is megabytes on parallel file systems. */
int dir_each(int dir, dir_visitor *visit, void *context, struct error *err)
{
    AUTO_FREE char *records = malloc(DIRENT_BYTES);
    if (!records)
        return error_memory(err);
    for (;;) {
        long length = syscall(SYS_getdents64, dir, records, DIRENT_BYTES);
        if (length <= 0)
            return length < 0 ? error_sys(err, "cannot read the directory") : 0;
        for (long at = 0; at < length;) {
            const struct dirent64 *entry = (const void *)(records + at);
            at += entry->d_reclen;
            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
                continue;
            int result = visit(context, entry->d_name, entry->d_type, err);
            if (result != 0)
                return result;
        }
    }
}

static int collect_name(void *names, const char *name, unsigned char type, struct error *err)
{
    return strings_add(names, name, err);
}

int dir_list(int dir, struct strings *names, struct error *err)
{
    AUTO_FD int own = dir_open(dir, "");
    if (own < 0)
        return error_sys(err, "cannot open the directory");
    if (dir_each(own, collect_name, names, err) < 0)
        return -1;
    strings_sort(names);
    return 0;
}

struct removal {
    int top;
    int dir;
    int depth;
};

static int remove_entry(void *context, const char *name, unsigned char type, struct error *err)
{
    const struct removal *at = context;
    if (type != DT_DIR && (io_unlink(at->dir, name, 0) == 0 || errno == ENOENT))
        return 0;
    if (type != DT_DIR && errno != EISDIR)
        return error_sys(err, "cannot remove %s", name);

    struct stat found;
    if (fstatat(at->dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot remove %s", name);
    if ((found.st_mode & 0700) != 0700)
        dir_set_mode(at->dir, name, 0700);

    /* Hoisting what is deep to the top keeps stack and descriptors bounded. */
    if (at->depth == REMOVE_DEPTH) {
        char hoisted[48];
        snprintf(hoisted, sizeof(hoisted), ".millrace-deep-%" PRIx64, (uint64_t)found.st_ino);
        if (io_rename(at->dir, name, at->top, hoisted, 0) < 0)
            return error_sys(err, "cannot remove %s", name);
        return 0;
    }
    for (;;) {
        AUTO_FD int fd = dir_open(at->dir, name);
        if (fd < 0)
            return errno == ENOENT ? 0 : error_sys(err, "cannot remove %s", name);
        struct removal inner = {at->depth == 0 ? fd : at->top, fd, at->depth + 1};
        if (dir_each(fd, remove_entry, &inner, err) < 0)
            return err->code == ENOENT ? 0 : -1;
        if (io_unlink(at->dir, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return 0;
        if (errno != ENOTEMPTY)
            return error_sys(err, "cannot remove %s", name);
    }
}

int dir_remove_tree(int parent, const char *name, struct error *err)
{
    struct removal start = {.top = -1, .dir = parent};
    return remove_entry(&start, name, DT_UNKNOWN, err);
}

int64_t dir_filesystem_type(int fd)
{
    struct statfs about;
    return fstatfs(fd, &about) < 0 ? -1 : (int64_t)(uint32_t)about.f_type;
}

int dir_handle(int dir, const char *name, union handle *handle)
{
    int mount;
    *handle = (union handle){.head.handle_bytes = MAX_HANDLE_SZ};
    return name_to_handle_at(dir, name, &handle->head, &mount, *name ? 0 : AT_EMPTY_PATH);
}

bool dir_is_local(int fd)
{
    return dir_type_is_local(dir_filesystem_type(fd));
}

bool dir_type_is_local(int64_t type)
{
    switch (type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case ZFS_MAGIC:
        return true;
    default:
        return false;
    }
}
