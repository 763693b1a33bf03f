/* Changes from a fanotify mark on a whole local file system. It needs Linux 5.9 and root. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "fs/feed_backend.h"

#define NAME_EVENTS (FAN_CREATE | FAN_DELETE | FAN_MOVED_FROM | FAN_MOVED_TO)
/* Stores through a mapping show only as the close. A move changes the ctime at every other name. */
#define FILE_EVENTS (FAN_MODIFY | FAN_ATTRIB | FAN_CLOSE_WRITE | FAN_MOVE_SELF)

enum { READ_BYTES = 128 << 10, LONGEST_EVENT = 1024, OPEN_TRIES = 50 };

struct group {
    int fd;
    bool has_begun;
    char events[READ_BYTES];
};

static void close_group(void *state)
{
    struct group *group = state;
    close_fd(&group->fd);
    free(group);
}

DEFINE_AUTO(group, close_group)

static int refuse(const char *step, struct error *err)
{
    if (errno == EPERM)
        return error_set(err, ENOTSUP,
                         geteuid() == 0 ? "fanotify is not allowed here, as in a container"
                                        : "fanotify needs root");
    if (errno == EXDEV)
        return error_set(err, ENOTSUP, "fanotify cannot follow a btrfs subvolume");
    if (errno == EINVAL || errno == ENOSYS)
        return error_set(err, ENOTSUP, "fanotify needs Linux 5.9 or later");
    if (errno == EOPNOTSUPP || errno == ENODEV || errno == ESTALE)
        return error_set(err, ENOTSUP, "it has no file handles, which fanotify needs");
    return error_sys(err, "%s", step);
}

static int start(struct group *group, int root, bool has_reads, struct error *err)
{
    union handle handle;
    int64_t type = dir_filesystem_type(root);
    if (!dir_type_is_local(type) || type == OVERLAYFS_SUPER_MAGIC)
        return error_set(err, ENOTSUP, "it can change without this machine's kernel knowing");
    if (dir_handle(root, "", &handle) < 0)
        return refuse("name_to_handle_at", err);
    AUTO_FD int proof = open_by_handle_at(root, &handle.head, O_PATH | O_CLOEXEC);
    if (proof < 0)
        return refuse("open_by_handle_at", err);
    /* The queue keeps its limit, or a manager that hangs would use up the kernel's memory. */
    group->fd = fanotify_init(FAN_CLASS_NOTIF | FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_FID |
                                  FAN_REPORT_DFID_NAME,
                              O_RDONLY);
    uint64_t mask = NAME_EVENTS | FILE_EVENTS | FAN_ONDIR | (has_reads ? FAN_CLOSE_NOWRITE : 0);
    if (group->fd < 0 ||
        fanotify_mark(group->fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, mask, root, NULL) < 0)
        return refuse("fanotify", err);
    return 0;
}

static void *open_group(const struct fs *fs, const struct fs_feed_options *options,
                        struct error *err)
{
    AUTO(group) group = calloc(1, sizeof(*group));
    if (!group) {
        error_memory(err);
        return NULL;
    }
    group->fd = -1;
    return start(group, fs_root(fs), options->has_reads, err) < 0 ? NULL : TAKE(group);
}

static int descriptor(const void *state)
{
    return ((const struct group *)state)->fd;
}

/* A handle's text is its type and its bytes, with a letter for every four bits. */
enum { TYPE_AT = offsetof(struct file_handle, handle_type) };

/* `record` is not aligned. Returns what follows the handle in it. */
static const char *spell_handle(const char *record, char text[CHANGE_HANDLE_BYTES])
{
    const char *handle = record + sizeof(struct fanotify_event_info_fid);
    unsigned length;
    memcpy(&length, handle, sizeof(length));
    const char *end = handle + sizeof(struct file_handle) + (length > MAX_HANDLE_SZ ? 0 : length);
    for (const char *at = handle + TYPE_AT; at < end; at++) {
        *text++ = (char)('a' + ((unsigned char)*at >> 4));
        *text++ = (char)('a' + (*at & 15));
    }
    *text = '\0';
    return end;
}

static int open_file(const struct fs *fs, const char *text)
{
    union handle handle = {0};
    size_t at = TYPE_AT;
    for (; text[0] && text[1] && at < sizeof(handle.room); text += 2)
        handle.room[at++] = (char)((text[0] - 'a') << 4 | (text[1] - 'a'));
    handle.head.handle_bytes = (unsigned)(at - sizeof(handle.head));
    for (int tries = 1;; tries++) {
        int fd = open_by_handle_at(fs_root(fs), &handle.head, O_PATH | O_CLOEXEC);
        /* That is the answer while the inode number is being given to a new file. */
        if (fd >= 0 || errno != ENOMEM || tries == OPEN_TRIES)
            return fd;
        clock_sleep_ms(tries);
    }
}

static int take_event(uint64_t mask, const char *records, const char *end, struct backlog *changes,
                      struct error *err)
{
    char dir[CHANGE_HANDLE_BYTES] = "";
    char file[CHANGE_HANDLE_BYTES] = "";
    const char *name = "";
    struct fanotify_event_info_header header = {.len = 1};
    for (const char *at = records; at + sizeof(header) <= end && header.len > 0; at += header.len) {
        memcpy(&header, at, sizeof(header));
        if (header.info_type == FAN_EVENT_INFO_TYPE_DFID_NAME)
            name = spell_handle(at, dir);
        else if (header.info_type == FAN_EVENT_INFO_TYPE_DFID)
            spell_handle(at, dir);
        else if (header.info_type == FAN_EVENT_INFO_TYPE_FID)
            spell_handle(at, file);
    }
    if (mask & FAN_Q_OVERFLOW)
        backlog_note_gap(changes, "came too fast, and some were lost");
    if ((mask & NAME_EVENTS) && *dir && backlog_add(changes, dir, name, err) < 0)
        return -1;
    /* Scans read directories, and so does each look at the feed. */
    bool was_read = (mask & FAN_CLOSE_NOWRITE) && !(mask & FAN_ONDIR);
    if (!((mask & FILE_EVENTS) || was_read) || !(*file || *dir))
        return 0;
    return backlog_add(changes, *file ? file : dir, "", err);
}

static int read_events(void *state, struct backlog *changes, struct error *err)
{
    struct group *group = state;
    changes->has_gap = changes->has_gap || !group->has_begun;
    group->has_begun = true;
    ssize_t got = TEMP_FAILURE_RETRY(read(group->fd, group->events, sizeof(group->events)));
    if (got < 0)
        return errno == EAGAIN ? 0 : error_sys(err, "cannot read from fanotify");
    struct fanotify_event_metadata event;
    for (const char *at = group->events; at < group->events + got; at += event.event_len) {
        memcpy(&event, at, sizeof(event));
        if (event.vers != FANOTIFY_METADATA_VERSION || event.event_len < sizeof(event))
            return error_set(err, EPROTO, "fanotify's events have an unknown form");
        if (take_event(event.mask, at + event.metadata_len, at + event.event_len, changes, err) < 0)
            return -1;
    }
    return got > READ_BYTES - LONGEST_EVENT;
}

/* An unmount takes the mark away, and there is no event for that. */
static int check(const void *state, struct error *err)
{
    AUTO_BUFFER about = {0};
    char path[48];
    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", descriptor(state));
    if (file_read(AT_FDCWD, path, READ_BYTES, &about, err) < 0)
        return -1;
    return strstr(buffer_text(&about), "fanotify sdev:")
               ? 0
               : error_set(err, ENODEV, "it has been unmounted");
}

const struct feed_backend feed_fanotify = {
    .name = "fanotify",
    .open = open_group,
    .close = close_group,
    .open_file = open_file,
    .descriptor = descriptor,
    .read = read_events,
    .check = check,
};
