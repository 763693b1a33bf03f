/* How a file says that its data is only in an archive: by a marker, if it was released in place,
 * or by being a stub, or by Lustre's flags. docs/release.md specifies the first two. Nothing here
 * restores a file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "fs/fs.h"

enum { FS_DIGITS = 32 };

struct fs_marker {
    uint32_t archive_id;
    char version[FS_DIGITS + 1];
    char checksum[FS_DIGITS + 1];
    int64_t size; /* of that version */

    /* Its blocks are being freed or filled, or were at a crash. Then it may hold anything, and
     * these two are its true size and mtime. */
    bool is_moving;
    int64_t length;
    struct timespec mtime;
};

/* For `name` in `dir`, or for `dir` itself, which may be an O_PATH descriptor, if `name` is "".
 * They return 1 if it has a marker that was made for this very file, and 0 if not, or -1 and set
 * errno. Only root sees markers. */
int fs_marker_read(int dir, const char *name, struct fs_marker *marker);
int fs_is_released(int dir, const char *name);

/* The same for a regular file of a managed tree, on Lustre too; `fs` may be NULL. There the marker
 * has no version if the file is another HSM's or a client cache's, or the caller is not root. */
int fs_find_released(const struct fs *fs, int dir, const char *name, struct fs_marker *marker,
                     struct error *err);

/* Whether a marker can hold this mtime. */
bool fs_marker_holds(struct timespec mtime);
/* Both return -1 and set errno. */
int fs_marker_write(int fd, const struct fs_marker *marker);
int fs_marker_remove(int fd);

/* A stub is a symlink that can lead nowhere. Anybody can make one, so it proves nothing: the
 * archive says whether it stands for a file. */
struct fs_stub {
    char target[80];
};

struct fs_stub fs_stub_for(const struct fs_marker *marker);
/* Fills in only the archive and the version. */
bool fs_stub_parse(const char *target, struct fs_marker *marker);
bool fs_is_stub(const char *target);
/* Where the symlinks at the end of the absolute `path` lead, with a stub taken for a file. The
 * caller frees it. */
char *fs_follow_to_stub(const char *path, struct error *err);
