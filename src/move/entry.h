/* What is known about one name in a tree. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/user.h"

/* These values are stored in listings. */
enum entry_flag {
    ENTRY_DENIED = 1, /* the user may not read it */
};

struct entry {
    const char *path;   /* below the tree's root, which is "" */
    const char *target; /* of a symlink, else "" */
    uint64_t flags;
    uint64_t mode; /* with the type; 0 in an entry that stands for "nothing" */
    uint64_t uid;
    uint64_t gid;
    uint64_t nlink;
    uint64_t dev;
    uint64_t ino;
    uint64_t size;
    uint64_t blocks; /* of 512 bytes */
    uint64_t rdev;
    struct timespec atime;
    struct timespec mtime;
    struct timespec ctime;
};

/* clang-format off */
#define ENTRY_NONE {.path = "", .target = ""}
/* clang-format on */

enum freshness {
    ENTRY_CACHED,     /* what the kernel remembers will do */
    ENTRY_FRESH,      /* ask the file server */
    ENTRY_SINCE_READ, /* on a writable FUSE mount: nothing older than its last read */
};

/* Fills all but `path`, `target` and `flags` from `name` in `dir`, or from `dir` itself if `name`
 * is "". Never follows a symlink. Returns -1 and sets errno. */
int entry_stat(int dir, const char *name, enum freshness freshness, struct entry *entry);
/* The same from what statx() gave. */
void entry_from_statx(const struct statx *found, struct entry *entry);
/* The same for a path below `root`, and sets `path`. */
int entry_stat_below(int root, const char *path, enum freshness freshness, struct entry *entry);
/* If `entry` is a symlink, reads its target into `storage` and points at it. Sets errno. */
int entry_read_target(int dir, const char *name, struct entry *entry, struct buffer *storage);

int64_t entry_time_ns(struct timespec time);
bool entry_same_time(struct timespec a, struct timespec b);
/* Same type, size and mtime: the content is probably the same. A directory's size is left out, as
 * on Lustre with ZFS it follows the blocks, seconds after a change. */
bool entry_looks_same(const struct entry *a, const struct entry *b);
/* The same inode with the same size and mtime, though it may have been renamed or linked. */
bool entry_same_file(const struct entry *a, const struct entry *b);
/* The same inode, and nothing about it has changed. */
bool entry_same_version(const struct entry *a, const struct entry *b);
/* Whether it is a regular file with other names. */
bool entry_is_linked(const struct entry *entry);
/* What its mode lets `user` do, as R_OK, W_OK and X_OK. An ACL may allow more, or less. */
unsigned entry_access(const struct entry *entry, const struct user *user);
/* Bytes of data: its size, less its holes. */
int64_t entry_data_bytes(const struct entry *entry);

/* File times come from a coarse clock, so a second write in the same tick would not show.
 * Waits until the tick of this version's ctime has passed. */
void entry_settle(const struct entry *entry);

void entry_encode(const struct entry *entry, struct buffer *out);
/* The entry's strings point into `bytes`. Refuses a path that could leave the tree. */
int entry_decode(const char *bytes, size_t length, struct entry *entry, struct error *err);
/* One allocation that holds the strings too. */
struct entry *entry_copy(const struct entry *entry, struct error *err);
DEFINE_AUTO(entry, free)
