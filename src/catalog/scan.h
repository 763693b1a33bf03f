/* Brings the catalog up to date with the file system, on many threads and in bounded memory.
 *
 * 1. Only what changed is written.
 * 2. A name leaves the catalog only when the file system says that it is not there, or shows
 *    another file under it. What cannot be read, or is hidden by a mount, stays as it was.
 * 3. A root that is not the directory which the catalog knows is refused, with ESTALE: that is
 *    what a file system looks like while it is not mounted.
 * 4. A file or directory that was moved keeps its entry, and so its HSM state. */
#pragma once

#include <stdatomic.h>

#include "catalog/catalog.h"

/* May be read while the scan runs. A scan adds to them. */
struct scan_totals {
    _Atomic int64_t seen; /* names */
    _Atomic int64_t added;
    _Atomic int64_t changed;
    _Atomic int64_t moved;
    _Atomic int64_t removed;
    _Atomic int64_t failed; /* names that could not be examined, and directories not read */
    _Atomic int64_t mounts; /* mount points, which are left out */
};

struct scan_options {
    int threads;                    /* 0: what suits the file system */
    bool is_shallow;                /* only the paths themselves, not what is below them */
    bool accepts_new_root;          /* the root was replaced on purpose, as by a recovery */
    struct reporter problems;       /* hears of each failure; may be zeroed */
    struct reporter warnings;       /* hears of each mount point; may be zeroed */
    const atomic_bool *is_stopping; /* makes it fail with ECANCELED; may be NULL */
};

/* Scans each of `paths` in the tree, with all below it and the directories that lead to it. No
 * earlier scan is needed. A path that does not exist is no error: it leaves the catalog. Returns 0
 * even if `totals->failed` rose. One scan at a time, and `catalog` must be open to write. */
int catalog_scan(struct catalog *catalog, const struct fs *fs, const struct strings *paths,
                 const struct scan_options *options, struct scan_totals *totals, struct error *err);

/* fs_examine(), as an entry and an id. Leaves `path`, `target` and `flags` alone. Returns -1 and
 * sets errno. */
int scan_examine(const struct fs *fs, int dir, const char *name, struct entry *entry,
                 struct fs_id *id);
