/* The managed file system: the tree that is catalogued and archived. Safe to share between
 * threads once it is set up.
 *
 * Paths "in the tree" are plain and relative to its root, which is "". The tree ends at mount
 * points. What differs between kinds of file system is behind fs/backend.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"

/* Names a file for its whole life, across renames, links and remounts, and is never all zero.
 * It has room for a Lustre FID. On other file systems it is the inode number, and a generation
 * that tells apart the files which have had that number. Network file systems give no generation,
 * so an equal id alone never proves equal content. Archives and catalogs store these values. */
struct fs_id {
    uint64_t high;
    uint64_t low;
};

bool fs_id_equal(struct fs_id a, struct fs_id b);

/* Both halves in hexadecimal, with a colon between. */
struct fs_id_text {
    char text[34];
};

struct fs_id_text fs_id_show(struct fs_id id);

struct fs;

/* Opens the tree at the absolute `path`, with the back end that suits it. */
struct fs *fs_open(const char *path, struct error *err);
void fs_close(struct fs *fs);
DEFINE_AUTO(fs, fs_close)

/* The back end's name, such as "posix". */
const char *fs_kind(const struct fs *fs);
/* The root's absolute path, with no symlinks in it. */
const char *fs_path(const struct fs *fs);
/* The root directory, still owned by `fs`, for the calls of base/dir.h. */
int fs_root(const struct fs *fs);

/* The path in the tree for one that a user typed, for the caller to free. It need not exist.
 * Symlinks are followed on the way, but at the end only before a slash or to reach the root.
 * Fails with EXDEV if it is outside. `root` is the tree's absolute path: this works while the
 * file system is not mounted. */
char *fs_locate(const char *root, const char *typed, struct error *err);

/* Leaves the absolute `path` and all below it out of the tree, as is right for a catalog or an
 * archive that is kept inside it. A path elsewhere is ignored. */
int fs_exclude(struct fs *fs, const char *path, struct error *err);
/* Whether `name` in the directory `parent`, a path in the tree, was given to fs_exclude(). */
bool fs_excludes(const struct fs *fs, const char *parent, const char *name);
/* Whether anything at or below `path`, a path in the tree, was. */
bool fs_excludes_below(const struct fs *fs, const char *path);

struct fs_file {
    struct fs_id id;
    struct statx status;
    bool is_foreign; /* `name` is a mount point, so `id` is zero */
};

/* Describes `name` in `dir`, or `dir` itself, which may be any open file, if `name` is "". Never
 * follows a symlink. Returns -1 and sets errno. */
int fs_examine(const struct fs *fs, int dir, const char *name, struct fs_file *file);

/* Opens a directory to read it, where that is allowed without changing its access time. Never
 * follows a symlink. Returns -1 and sets errno. */
int fs_open_directory(int dir, const char *name);
