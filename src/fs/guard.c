#include "fs/guard.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"

#define USE_NOTE GATE_MARKER ".used"

/* One syncfs beats more than this many fsyncs, though it writes other people's data too. */
enum { FEW_FILES = 8, LARGEST_BLOCK = 64 << 10, CAPABILITY_BYTES = 64 };

int guard_open(struct guard *guard, int fd, struct error *err)
{
    struct stat found;
    if (fstat(fd, &found) < 0)
        return error_sys(err, "cannot examine it");
    guard->device = found.st_dev;
    return gate_pass_request(found.st_dev, &guard->pass, err);
}

void guard_close(struct guard *guard)
{
    gate_pass_close(&guard->pass);
}

int guard_note_use(int root, struct error *err)
{
    if (fgetxattr(root, USE_NOTE, NULL, 0) < 0 &&
        (io_set_attribute(root, USE_NOTE, "", 0) < 0 || io_sync(root) < 0))
        return error_sys(err, "cannot set " USE_NOTE " on the tree's root");
    return 0;
}

bool guard_was_used(int root)
{
    return fgetxattr(root, USE_NOTE, NULL, 0) >= 0 || !io_lacks_attribute(errno);
}

bool guard_sees_truncation(const struct guard *guard)
{
    return guard->pass.group >= 0 && (guard->pass.terms.events & GATE_PRE_ACCESS);
}

int guard_open_file(const struct guard *guard, int place, int flags, struct error *err)
{
    union handle handle;
    /* Not blocking: it would wait for somebody's lease. */
    flags |= O_NOATIME | O_NONBLOCK | O_CLOEXEC;
    int fd = guard->pass.mount < 0 ? open(path_of_fd(place).text, flags)
             : dir_handle(place, "", &handle) < 0
                 ? -1
                 : open_by_handle_at(guard->pass.mount, &handle.head, flags);
    if (fd < 0 && (errno == ETXTBSY || errno == EWOULDBLOCK))
        return error_set(err, EBUSY, "it is in use");
    return fd < 0 ? error_sys(err, "cannot open it") : fd;
}

int guard_lock(const struct guard *guard, uint64_t number, bool waits, struct error *err)
{
    struct sockaddr_un place = gate_place(guard->device, "holds");
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(number % INT64_MAX), .l_len = 1};
    AUTO_FD int dir = guard->pass.group < 0 ? dir_open_private(GATE_DIR, err) : -1;
    if (guard->pass.group < 0 && dir < 0)
        return -1;
    AUTO_FD int fd = open(place.sun_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && TEMP_FAILURE_RETRY(fcntl(fd, waits ? F_OFD_SETLKW : F_OFD_SETLK, &byte)) == 0)
        return take_fd(&fd);
    return error_sys(err, "cannot lock it in %s", place.sun_path);
}

static int mark(const struct hold *hold, unsigned action)
{
    const struct gate_pass *pass = &hold->guard->pass;
    return fanotify_mark(pass->group, action, pass->terms.events, AT_FDCWD,
                         path_of_fd(hold->place).text);
}

int hold_take(struct hold *hold, const struct guard *guard, int place, bool waits,
              struct error *err)
{
    struct stat found;
    hold->guard = guard;
    hold->place = place;
    if (fstat(place, &found) < 0)
        return error_sys(err, "cannot examine it");
    if (!S_ISREG(found.st_mode) || found.st_dev != guard->device)
        return error_set(err, ESTALE, "something else has taken its place");
    /* A gate may have started since. It would hold up the open, and its mover needs the lock. */
    bool opens_first = guard->pass.mount < 0;
    if (opens_first && (hold->fd = guard_open_file(guard, place, O_RDWR, err)) < 0)
        return -1;
    if ((hold->lock = guard_lock(guard, found.st_ino, waits, err)) < 0)
        return -1;
    int is_released = fs_marker_read(place, "", &hold->marker);
    hold->is_released = is_released != 0;
    if (is_released < 0)
        return error_sys(err, "cannot read its release marker");
    if (is_released && !opens_first)
        hold->fd = guard_open_file(guard, place, O_RDWR, err);
    return is_released && hold->fd < 0 ? -1 : 0;
}

void hold_drop(struct hold *hold)
{
    /* A file that is open for writing cannot be run. */
    close_fd(&hold->fd);
    if (hold->lock >= 0 && !hold->is_released && hold->guard->pass.group >= 0)
        mark(hold, FAN_MARK_REMOVE);
    close_fd(&hold->lock);
    close_fd(&hold->place);
    buffer_free(&hold->capability);
}

/* A write lease is refused while any other descriptor or mapping exists, or the file is running.
 * Whoever comes later is held at the gate, so the lease need not be kept. */
int guard_require_unused(int fd, struct error *err)
{
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
        return errno == EAGAIN ? error_set(err, EBUSY, "it is in use")
                               : error_sys(err, "cannot tell whether it is in use");
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return 0;
}

static int write_marker(struct hold *hold, bool is_moving, struct error *err)
{
    hold->marker.is_moving = is_moving;
    if (!is_moving)
        hold->marker.length = hold->marker.size;
    return fs_marker_write(hold->fd, &hold->marker) < 0
               ? error_sys(err, "cannot write its release marker")
               : 0;
}

int hold_claim(struct hold *hold, const struct fs_marker *marker, struct timespec ctime,
               struct error *err)
{
    struct stat now;
    if (hold->is_released)
        return error_set(err, EAGAIN, "it has just changed");
    if (mark(hold, FAN_MARK_ADD) < 0)
        return error_sys(err, "the gate cannot guard it");
    if ((hold->fd = guard_open_file(hold->guard, hold->place, O_RDWR, err)) < 0 ||
        guard_require_unused(hold->fd, err) < 0)
        return -1;
    if (fstat(hold->fd, &now) < 0)
        return error_sys(err, "cannot examine it");
    if (now.st_ctim.tv_sec != ctime.tv_sec || now.st_ctim.tv_nsec != ctime.tv_nsec ||
        now.st_size != marker->size)
        return error_set(err, EAGAIN, "it has just changed");
    if (fgetxattr(hold->fd, IO_CAPABILITIES, NULL, 0) >= 0)
        return error_set(err, EPERM, "it has capabilities, which freeing its blocks would drop");
    if (!io_lacks_capabilities(errno))
        return error_sys(err, "cannot read its capabilities");
    if (!fs_marker_holds(now.st_mtim))
        return error_set(err, ERANGE, "its mtime is not within the years 1678 to 2261");
    hold->marker = *marker;
    hold->marker.length = now.st_size;
    hold->marker.mtime = now.st_mtim;
    if (write_marker(hold, true, err) < 0)
        return -1;
    hold->is_released = true;
    return 0;
}

static int put_back_attributes(const struct hold *hold, struct error *err)
{
    const struct buffer *capability = &hold->capability;
    if (capability->length > 0 &&
        io_set_attribute(hold->fd, IO_CAPABILITIES, capability->data, capability->length) < 0)
        return error_sys(err, "cannot keep its capabilities");
    if (futimens(hold->fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, hold->marker.mtime}) < 0)
        return error_sys(err, "cannot keep its mtime");
    return 0;
}

/* Some file systems keep a last block that is not covered whole. */
static int punch(const struct hold *hold, struct error *err)
{
    off_t size = MAX(hold->marker.size, hold->marker.length);
    if (size > 0 && io_punch(hold->fd, size + (-size & (LARGEST_BLOCK - 1))) < 0 &&
        (errno != EFBIG || io_punch(hold->fd, size) < 0))
        return error_sys(err, "cannot free its blocks");
    return 0;
}

static int cut_to_length(const struct hold *hold, struct error *err)
{
    if (hold->marker.length != hold->marker.size && ftruncate(hold->fd, hold->marker.length) < 0)
        return error_sys(err, "cannot give it its size");
    return 0;
}

int hold_empty(struct hold *hold, struct error *err)
{
    if (punch(hold, err) < 0 || cut_to_length(hold, err) < 0 || put_back_attributes(hold, err) < 0)
        return -1;
    return write_marker(hold, false, err);
}

int hold_free(struct hold *hold, struct error *err)
{
    /* Nothing holds up a change of its times. */
    struct stat now;
    if (fstat(hold->fd, &now) < 0)
        return error_sys(err, "cannot examine it");
    hold->marker.mtime = now.st_mtim;
    return hold_empty(hold, err);
}

int guard_is_written(int fd, struct error *err)
{
    static const char zeros[4096];
    char bytes[sizeof(zeros)];
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += (off_t)sizeof(bytes)) {
        ssize_t got = io_read_at(fd, bytes, sizeof(bytes), at);
        if (got < 0)
            break;
        if (memcmp(bytes, zeros, (size_t)got) != 0)
            return 1;
    }
    return errno == ENXIO ? 0 : error_sys(err, "cannot read it");
}

int hold_begin_filling(struct hold *hold, struct error *err)
{
    struct stat now;
    char *capability = buffer_extend(&hold->capability, CAPABILITY_BYTES);
    if (!capability || fstat(hold->fd, &now) < 0)
        return error_sys(err, "cannot examine it");
    ssize_t length = fgetxattr(hold->fd, IO_CAPABILITIES, capability, CAPABILITY_BYTES);
    buffer_truncate(&hold->capability, (size_t)MAX(length, 0));
    if (length < 0 && !io_lacks_capabilities(errno))
        return error_sys(err, "cannot read its capabilities");
    struct fs_marker *marker = &hold->marker;
    /* Only a truncation by name, which older kernels do not hold up, gives it another size. */
    if (!marker->is_moving || now.st_size != marker->size)
        marker->length = now.st_size;
    if (!marker->is_moving)
        marker->mtime = now.st_mtim;
    if (write_marker(hold, true, err) < 0)
        return -1;
    if (now.st_size != marker->size && ftruncate(hold->fd, marker->size) < 0)
        return error_sys(err, "cannot give it its size");
    if (lseek(hold->fd, 0, SEEK_DATA) < 0 && errno == ENXIO)
        return 0;
    return holds_sync(hold, 1, err) < 0 ? -1 : punch(hold, err);
}

int hold_end_filling(struct hold *hold, struct error *err)
{
    return cut_to_length(hold, err) < 0 ? -1 : put_back_attributes(hold, err);
}

int holds_sync(const struct hold holds[], size_t count, struct error *err)
{
    if (count > FEW_FILES && io_sync_filesystem(holds->fd) < 0)
        return error_sys(err, "cannot sync the file system");
    for (size_t i = 0; i < count; i++) {
        /* Before Linux 5.8, syncfs does not tell of a failed write. This does. */
        if (count > FEW_FILES ? sync_file_range(holds[i].fd, 0, 0, SYNC_FILE_RANGE_WAIT_AFTER) < 0
                              : io_sync(holds[i].fd) < 0)
            return error_sys(err, "cannot make it durable");
    }
    return 0;
}

int holds_finish(struct hold holds[], size_t count, struct error *err)
{
    if (holds_sync(holds, count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (fs_marker_remove(holds[i].fd) < 0)
            return error_sys(err, "cannot remove its release marker");
    if (holds_sync(holds, count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        holds[i].is_released = false;
    return 0;
}
