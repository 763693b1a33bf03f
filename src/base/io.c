#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char *planned_fault(void)
{
    const char *plan = MILLRACE_FAULTS ? getenv("MILLRACE_FAULT") : NULL;
    return plan && strchr(plan, ':') ? plan : NULL;
}

static bool fault(void)
{
    static atomic_long calls;
    const char *plan = planned_fault();
    if (!plan || ++calls != strtol(strrchr(plan, ':') + 1, NULL, 10))
        return false;
    if (strstr(plan, "kill"))
        kill(getpid(), SIGKILL);
    errno = strstr(plan, "enospc") ? ENOSPC : EIO;
    return true;
}

ssize_t io_read_at(int fd, void *bytes, size_t length, off_t offset)
{
    size_t done = 0;
    while (done < length) {
        ssize_t got = pread(fd, (char *)bytes + done, length - done, offset + (off_t)done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

/* A negative offset means the descriptor's own position. */
int io_write_at(int fd, const void *bytes, size_t length, off_t offset)
{
    if (fault())
        return -1;
    for (size_t done = 0; done < length;) {
        const char *rest = (const char *)bytes + done;
        ssize_t put = offset < 0 ? write(fd, rest, length - done)
                                 : pwrite(fd, rest, length - done, offset + (off_t)done);
        if (put < 0 && errno != EINTR)
            return -1;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

int io_write(int fd, const void *bytes, size_t length)
{
    return io_write_at(fd, bytes, length, -1);
}

ssize_t io_copy_range(int in, int out, off_t offset, size_t length)
{
    off_t to = offset;
    return fault() ? -1 : copy_file_range(in, &offset, out, &to, length, 0);
}

int io_create(int dir, const char *name, mode_t mode)
{
    return fault() ? -1 : openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

int io_mkdir(int dir, const char *name, mode_t mode)
{
    return fault() ? -1 : mkdirat(dir, name, mode);
}

int io_link(int from_dir, const char *from, int to_dir, const char *to)
{
    return fault() ? -1 : linkat(from_dir, from, to_dir, to, 0);
}

int io_unlink(int dir, const char *name, int flags)
{
    return fault() ? -1 : unlinkat(dir, name, flags);
}

int io_rename(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
    const char *plan = planned_fault();
    if (flags && plan && strstr(plan, "flagless")) {
        errno = EINVAL;
        return -1;
    }
    return fault() ? -1 : renameat2(from_dir, from, to_dir, to, flags);
}

int io_rename_exclusive(int dir, const char *from, const char *to)
{
    return io_move_exclusive(dir, from, dir, to);
}

int io_move_exclusive(int dir, const char *from, int to_dir, const char *to)
{
    if (io_rename(dir, from, to_dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (!io_unsupported(errno))
        return -1;
    if (io_link(dir, from, to_dir, to) == 0)
        return io_unlink(dir, from, 0);
    if (errno != EPERM && errno != EMLINK && !io_unsupported(errno))
        return -1;

    /* A directory, or a file that may not be linked: all that is left is to look first. */
    struct stat existing;
    if (fstatat(to_dir, to, &existing, AT_SYMLINK_NOFOLLOW) == 0)
        errno = EEXIST;
    return errno == ENOENT ? io_rename(dir, from, to_dir, to, 0) : -1;
}

int io_set_attribute(int fd, const char *name, const void *value, size_t length)
{
    return fault() ? -1 : value ? fsetxattr(fd, name, value, length, 0) : fremovexattr(fd, name);
}

int io_punch(int fd, off_t length)
{
    return fault() ? -1 : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, length);
}

int io_sync(int fd)
{
    if (fault())
        return -1;
    return fsync(fd) < 0 && !io_unsupported(errno) ? -1 : 0;
}

static void hold_if_planned(void)
{
    const char *plan = planned_fault();
    const char *file = plan && strncmp(plan, "hold:", 5) == 0 ? plan + 5 : NULL;
    if (file && truncate(file, 1) == 0)
        while (access(file, F_OK) == 0)
            usleep(10000);
}

int io_sync_filesystem(int fd)
{
    hold_if_planned();
    return fault() ? -1 : syncfs(fd);
}

bool io_unsupported(int code)
{
    return code == EINVAL || code == ENOSYS || code == EOPNOTSUPP;
}

bool io_lacks_attribute(int code)
{
    return code == ENODATA || code == EOPNOTSUPP;
}

bool io_lacks_capabilities(int code)
{
    return io_lacks_attribute(code) || code == EINVAL;
}

bool io_is_mishap(int code)
{
    return code == EIO || code == ESTALE || code == ENOMEM || code == ENOSPC || code == EDQUOT ||
           code == EMFILE || code == ENFILE || code == ETIMEDOUT || code == ENOTCONN;
}
