#include "fs/release.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <xxhash.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/gate_pass.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/marker.h"

/* Nothing can be made below /proc, so a write through a stub fails too. */
#define STUB_PREFIX "/proc/millrace-released/"

enum { STATE_RELEASED = 1, STATE_MOVING = 2, MOST_LINKS = 40 };

/* Without `length` it fits into one of ext4's inodes, so that releasing needs no free block. */
struct __attribute__((packed)) stored {
    uint8_t state;
    uint32_t archive_id;
    uint64_t identity;
    uint64_t version[2];
    uint64_t checksum[2];
    uint64_t size;
    uint64_t mtime;
    uint64_t length; /* left out if it is `size` */
};

/* A marker that turns void gives zeros, so this takes only what stays with a file. Its whole handle
 * does not: XFS has a shorter one with inode32, btrfs's names the subvolume, and resize2fs gives
 * inodes new numbers. Each ends with the generation, which on ext4 is random. */
static int identify(int fd, uint64_t *identity)
{
    union handle handle;
    struct stat file;
    uint32_t generation = 0;
    int64_t type = dir_filesystem_type(fd);
    if (type < 0 || dir_handle(fd, "", &handle) < 0 || fstat(fd, &file) < 0)
        return -1;
    if (handle.head.handle_bytes >= sizeof(generation))
        memcpy(&generation, handle.head.f_handle + handle.head.handle_bytes - sizeof(generation),
               sizeof(generation));
    bool is_enough = generation != 0 && type == EXT4_SUPER_MAGIC;
    const uint64_t facts[] = {htobe64(generation), htobe64(is_enough ? 0 : file.st_ino)};
    *identity = XXH3_64bits(facts, sizeof(facts));
    return 0;
}

static uint64_t from_digits(const char *digits)
{
    char half[FS_DIGITS / 2 + 1] = {0};
    return htobe64(strtoull(memcpy(half, digits, FS_DIGITS / 2), NULL, 16));
}

static void to_digits(uint64_t high, uint64_t low, char digits[FS_DIGITS + 1])
{
    snprintf(digits, FS_DIGITS + 1, "%016" PRIx64 "%016" PRIx64, be64toh(high), be64toh(low));
}

static int absent_or_failed(void)
{
    return io_lacks_attribute(errno) ? 0 : -1;
}

static int read_own(int fd, struct fs_marker *marker)
{
    struct stored stored = {0};
    uint64_t identity;
    ssize_t got = getxattr(path_of_fd(fd).text, GATE_MARKER, &stored, sizeof(stored));
    if (got < 0)
        return absent_or_failed();
    bool is_whole = got == sizeof(stored) || got == offsetof(struct stored, length);
    if (!is_whole || (stored.state != STATE_RELEASED && stored.state != STATE_MOVING) ||
        be64toh(stored.size) > INT64_MAX || be64toh(stored.length) > INT64_MAX) {
        errno = EPROTO;
        return -1;
    }
    if (identify(fd, &identity) < 0)
        return absent_or_failed();
    int64_t mtime = (int64_t)be64toh(stored.mtime);
    bool borrows = mtime % NS_PER_SECOND < 0;
    *marker = (struct fs_marker){
        .archive_id = be32toh(stored.archive_id),
        .size = (int64_t)be64toh(stored.size),
        .is_moving = stored.state == STATE_MOVING,
        .length = (int64_t)be64toh(got == sizeof(stored) ? stored.length : stored.size),
        .mtime = {mtime / NS_PER_SECOND - borrows,
                  mtime % NS_PER_SECOND + borrows * NS_PER_SECOND}};
    to_digits(stored.version[0], stored.version[1], marker->version);
    to_digits(stored.checksum[0], stored.checksum[1], marker->checksum);
    return be64toh(stored.identity) == identity;
}

int fs_marker_read(int dir, const char *name, struct fs_marker *marker)
{
    if (!*name)
        return read_own(dir, marker);
    /* Most files have none, and cost this one call. */
    char path[sizeof(struct fd_path) + NAME_MAX + 1];
    snprintf(path, sizeof(path), "%s/%s", path_of_fd(dir).text, name);
    if (lgetxattr(path, GATE_MARKER, NULL, 0) < 0)
        return absent_or_failed();
    AUTO_FD int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -1 : read_own(fd, marker);
}

int fs_is_released(int dir, const char *name)
{
    struct fs_marker marker;
    return fs_marker_read(dir, name, &marker);
}

int fs_find_released(const struct fs *fs, int dir, const char *name, struct fs_marker *marker,
                     struct error *err)
{
    if (fs_lustre(fs))
        return lustre_find_released(dir, name, marker, err);
    int found = geteuid() == 0 ? fs_marker_read(dir, name, marker) : 0;
    return found < 0 ? error_sys(err, "cannot read its release marker") : found;
}

bool fs_marker_holds(struct timespec mtime)
{
    return mtime.tv_sec > INT64_MIN / NS_PER_SECOND && mtime.tv_sec < INT64_MAX / NS_PER_SECOND;
}

int fs_marker_write(int fd, const struct fs_marker *marker)
{
    uint64_t identity;
    if (identify(fd, &identity) < 0)
        return -1;
    struct timespec mtime = fs_marker_holds(marker->mtime) ? marker->mtime : (struct timespec){0};
    struct stored stored = {
        marker->is_moving ? STATE_MOVING : STATE_RELEASED,
        htobe32(marker->archive_id),
        htobe64(identity),
        {from_digits(marker->version), from_digits(marker->version + FS_DIGITS / 2)},
        {from_digits(marker->checksum), from_digits(marker->checksum + FS_DIGITS / 2)},
        htobe64((uint64_t)marker->size),
        htobe64((uint64_t)(mtime.tv_sec * NS_PER_SECOND + mtime.tv_nsec)),
        htobe64((uint64_t)marker->length)};
    size_t length =
        marker->length == marker->size ? offsetof(struct stored, length) : sizeof(stored);
    return io_set_attribute(fd, GATE_MARKER, &stored, length);
}

int fs_marker_remove(int fd)
{
    return io_set_attribute(fd, GATE_MARKER, NULL, 0);
}

struct fs_stub fs_stub_for(const struct fs_marker *marker)
{
    struct fs_stub stub;
    snprintf(stub.target, sizeof(stub.target), STUB_PREFIX "%s/%" PRIu32, marker->version,
             marker->archive_id);
    return stub;
}

bool fs_stub_parse(const char *target, struct fs_marker *marker)
{
    if (!text_starts_with(target, STUB_PREFIX))
        return false;
    const char *version = target + strlen(STUB_PREFIX);
    int64_t id;
    if (strspn(version, "0123456789abcdef") != FS_DIGITS || version[FS_DIGITS] != '/' ||
        !text_to_number(version + FS_DIGITS + 1, INT32_MAX, &id))
        return false;
    *marker = (struct fs_marker){.archive_id = (uint32_t)id};
    memcpy(marker->version, version, FS_DIGITS);
    return true;
}

bool fs_is_stub(const char *target)
{
    struct fs_marker marker;
    return fs_stub_parse(target, &marker);
}

char *fs_follow_to_stub(const char *path, struct error *err)
{
    AUTO_FREE char *at = text_format(err, "%s", path);
    for (int i = 0; at && i < MOST_LINKS; i++) {
        char target[LIMIT_PATH_BYTES + 1] = {0};
        if (readlink(at, target, LIMIT_PATH_BYTES) < 0 || fs_is_stub(target))
            break;
        AUTO_FREE char *dir = path_parent(at, err);
        free(at);
        at = dir ? path_absolute(dir, target, err) : NULL;
    }
    return TAKE(at);
}
