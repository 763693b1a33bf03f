#include "base/file.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

int file_read_fd(int fd, size_t limit, struct buffer *out, struct error *err)
{
    char chunk[16 << 10];
    for (size_t total = 0;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
        if (got < 0)
            return error_sys(err, "cannot read it");
        if (got == 0)
            return buffer_check(out, err);
        total += (size_t)got;
        if (total > limit)
            return error_set(err, EFBIG, "it is larger than the limit of %s",
                             units_size((int64_t)limit).text);
        buffer_add(out, chunk, (size_t)got);
    }
}

int file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "%s", path);
    return file_read_fd(fd, limit, out, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int file_replace(int dir, const char *name, const struct buffer *content, mode_t mode,
                 enum file_safety safety, struct error *err)
{
    AUTO_FREE char *draft = text_format(err, ".%s.new", name);
    if (!draft || buffer_check(content, err) < 0)
        return -1;
    unlinkat(dir, draft, 0);
    bool durable = safety == FILE_DURABLE;
    AUTO_FD int fd = io_create(dir, draft, mode);
    if (fd < 0 || fchmod(fd, mode) < 0 || io_write(fd, content->data, content->length) < 0 ||
        (durable && io_sync(fd) < 0) || io_rename(dir, draft, dir, name, 0) < 0 ||
        (durable && io_sync(dir) < 0))
        return error_sys(err, "cannot write %s", name);
    return 0;
}

int file_touch(int dir, const char *name, struct error *err)
{
    AUTO_FD int fd = io_create(dir, name, 0600);
    if (fd < 0)
        return errno == EEXIST ? 0 : error_sys(err, "cannot create %s", name);
    return 1;
}

bool file_exists(int dir, const char *name)
{
    struct stat found;
    return fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) == 0;
}

bool file_may_exist(int dir, const char *name)
{
    return file_exists(dir, name) || io_is_mishap(errno);
}

int file_scratch(struct error *err)
{
    /* Not /tmp, which is often memory. */
    const char *const places[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        int fd = places[i] ? open(places[i], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
        if (fd >= 0)
            return fd;
    }
    return error_sys(err, "cannot make a temporary file in $TMPDIR, /var/tmp or /tmp");
}

int file_lock(int dir, const char *name, int operation, struct error *err)
{
    AUTO_FD int fd = openat(dir, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, operation)) < 0)
        return error_sys(err, "cannot lock %s", name);
    return take_fd(&fd);
}

static bool is_refused(int dir, const char *name, int operation)
{
    AUTO_FD int fd = openat(dir, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && flock(fd, operation | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

bool file_is_locked(int dir, const char *name)
{
    return is_refused(dir, name, LOCK_SH);
}

bool file_has_lockers(int dir, const char *name)
{
    return is_refused(dir, name, LOCK_EX);
}
