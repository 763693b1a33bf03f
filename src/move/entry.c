#include "move/entry.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"

static struct timespec to_timespec(struct statx_timestamp time)
{
    return (struct timespec){time.tv_sec, time.tv_nsec};
}

void entry_from_statx(const struct statx *found, struct entry *entry)
{
    entry->mode = found->stx_mode;
    entry->uid = found->stx_uid;
    entry->gid = found->stx_gid;
    entry->nlink = found->stx_nlink;
    entry->dev = makedev(found->stx_dev_major, found->stx_dev_minor);
    entry->ino = found->stx_ino;
    entry->size = found->stx_size;
    entry->blocks = found->stx_blocks;
    entry->rdev = makedev(found->stx_rdev_major, found->stx_rdev_minor);
    entry->atime = to_timespec(found->stx_atime);
    entry->mtime = to_timespec(found->stx_mtime);
    entry->ctime = to_timespec(found->stx_ctime);
}

int entry_stat(int dir, const char *name, enum freshness freshness, struct entry *entry)
{
    struct statx found;
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT |
                (freshness == ENTRY_FRESH ? AT_STATX_FORCE_SYNC : 0);
    /* A read makes FUSE forget the atime, so asking for that then fetches everything anew. */
    unsigned wanted = STATX_BASIC_STATS & ~(freshness == ENTRY_SINCE_READ ? 0 : STATX_ATIME);
    if (statx(dir, name, flags, wanted, &found) < 0)
        return -1;
    entry_from_statx(&found, entry);
    return 0;
}

int entry_stat_below(int root, const char *path, enum freshness freshness, struct entry *entry)
{
    AUTO_FD int fd = dir_open_below(root, path, O_PATH);
    *entry = (struct entry){.path = path, .target = ""};
    return fd < 0 ? -1 : entry_stat(fd, "", freshness, entry);
}

int entry_read_target(int dir, const char *name, struct entry *entry, struct buffer *storage)
{
    if (!S_ISLNK(entry->mode))
        return 0;
    buffer_truncate(storage, 0);
    char *target = buffer_extend(storage, PATH_MAX);
    ssize_t length = target ? readlinkat(dir, name, target, PATH_MAX) : -1;
    if (length < 0)
        return -1;
    buffer_truncate(storage, (size_t)length);
    entry->target = target;
    return 0;
}

int64_t entry_time_ns(struct timespec time)
{
    const int64_t latest = INT64_MAX / NS_PER_SECOND / 2;
    return MAX(MIN(time.tv_sec, latest), -latest) * NS_PER_SECOND + time.tv_nsec;
}

bool entry_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool entry_looks_same(const struct entry *a, const struct entry *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT) && (a->size == b->size || S_ISDIR(a->mode)) &&
           entry_same_time(a->mtime, b->mtime);
}

bool entry_same_file(const struct entry *a, const struct entry *b)
{
    return a->ino == b->ino && entry_looks_same(a, b);
}

bool entry_same_version(const struct entry *a, const struct entry *b)
{
    return entry_same_file(a, b) && entry_same_time(a->ctime, b->ctime) && a->mode == b->mode &&
           a->uid == b->uid && a->gid == b->gid;
}

bool entry_is_linked(const struct entry *entry)
{
    return S_ISREG(entry->mode) && entry->nlink > 1;
}

unsigned entry_access(const struct entry *entry, const struct user *user)
{
    bool is_member = entry->gid == user->gid;
    for (size_t i = 0; i < user->group_count; i++)
        is_member = is_member || entry->gid == user->groups[i];
    if (user->uid == 0)
        return R_OK | W_OK | X_OK;
    return (entry->mode >> (entry->uid == user->uid ? 6 : is_member ? 3 : 0)) & 07;
}

int64_t entry_data_bytes(const struct entry *entry)
{
    if (!S_ISREG(entry->mode))
        return 0;
    /* Small files may live in their inode, with no blocks at all. */
    return (int64_t)MIN(entry->size, MAX(entry->blocks * 512, 4096));
}

void entry_settle(const struct entry *entry)
{
    /* Lustre keeps whole seconds. Others use the kernel's tick, which is 10 ms at most. */
    int64_t tick = (entry->ctime.tv_nsec == 0 ? NS_PER_SECOND : 0) + 11 * NS_PER_MS;
    int64_t wait = entry_time_ns(entry->ctime) + tick - clock_wall_ns();
    /* A ctime that is further ahead than that comes from a server's skewed clock. */
    if (wait <= tick)
        clock_sleep_ns(wait);
}

enum { NUMBERS = 16 };

/* The encoding is the path and the target, each with its NUL, then these as LEB128. */
static void list_numbers(struct entry *entry, uint64_t *numbers[NUMBERS])
{
    _Static_assert(sizeof(time_t) == 8 && sizeof(long) == 8, "millrace needs a 64-bit system");
    struct timespec *times[] = {&entry->atime, &entry->mtime, &entry->ctime};
    uint64_t *plain[] = {&entry->flags, &entry->mode, &entry->uid,  &entry->gid,    &entry->nlink,
                         &entry->dev,   &entry->ino,  &entry->size, &entry->blocks, &entry->rdev};
    memcpy(numbers, plain, sizeof(plain));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        numbers[COUNT_OF(plain) + 2 * i] = (uint64_t *)&times[i]->tv_sec;
        numbers[COUNT_OF(plain) + 2 * i + 1] = (uint64_t *)&times[i]->tv_nsec;
    }
}

void entry_encode(const struct entry *entry, struct buffer *out)
{
    struct entry copy = *entry;
    uint64_t *numbers[NUMBERS];
    unsigned char bytes[NUMBERS * 10];
    size_t length = 0;
    list_numbers(&copy, numbers);
    for (size_t i = 0; i < NUMBERS; i++) {
        uint64_t number = *numbers[i];
        for (; number >= 0x80; number >>= 7)
            bytes[length++] = (unsigned char)(number | 0x80);
        bytes[length++] = (unsigned char)number;
    }
    buffer_add(out, entry->path, strlen(entry->path) + 1);
    buffer_add(out, entry->target, strlen(entry->target) + 1);
    buffer_add(out, bytes, length);
}

static bool decode_text(const char **at, const char *end, const char **text)
{
    const char *stop = memchr(*at, '\0', (size_t)(end - *at));
    if (!stop)
        return false;
    *text = *at;
    *at = stop + 1;
    return true;
}

static bool decode_number(const char **at, const char *end, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*(*at)++;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

int entry_decode(const char *bytes, size_t length, struct entry *entry, struct error *err)
{
    const char *end = bytes + length;
    uint64_t *numbers[NUMBERS];
    list_numbers(entry, numbers);
    bool whole = decode_text(&bytes, end, &entry->path) && decode_text(&bytes, end, &entry->target);
    for (size_t i = 0; whole && i < NUMBERS; i++)
        whole = decode_number(&bytes, end, numbers[i]);
    if (!whole || !path_is_plain(entry->path))
        return error_set(err, EBADMSG, "an entry is damaged");
    return 0;
}

struct entry *entry_copy(const struct entry *entry, struct error *err)
{
    size_t path_size = strlen(entry->path) + 1;
    size_t target_size = strlen(entry->target) + 1;
    struct entry *copy = malloc(sizeof(*copy) + path_size + target_size);
    if (!copy) {
        error_memory(err);
        return NULL;
    }
    char *strings = (char *)(copy + 1);
    *copy = *entry;
    copy->path = memcpy(strings, entry->path, path_size);
    copy->target = memcpy(strings + path_size, entry->target, target_size);
    return copy;
}
