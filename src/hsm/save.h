/* Archives parts of the tree: whatever is new or has changed, and the names that have come and
 * gone.
 *
 * 1. A name ends only when the file system says that it is not there, or shows another file under
 *    it. What cannot be read, or is hidden by a mount, stays as it was.
 * 2. A file is unchanged only if its ctime is. Otherwise its checksum decides whether its data is
 *    copied again.
 * 3. A directory is recorded before anything in it. */
#pragma once

#include "hsm/hsm.h"

struct save_totals {
    _Atomic int64_t copied;  /* files whose data was stored, or tied to a copy */
    _Atomic int64_t updated; /* names that needed only a record */
    _Atomic int64_t unchanged;
    _Atomic int64_t deleted;
};

/* Plain files that are already somewhere safe, and stand for the tree's at and below `path`. */
struct copies {
    struct store *store;
    int dir;            /* the store, if it is a directory; else -1 */
    const char *source; /* as version records have it */
    const char *folder; /* put before the store's keys in those records */
    const char *key;    /* of the copy of `path` */
    const char *path;
    bool is_required; /* else files that are archived, or have no copy there, are passed over */
};

struct saving;

/* With `copies`, files are compared with those and tied to them, and nothing is stored. */
struct saving *saving_begin(struct hsm *hsm, const struct copies *copies,
                            struct save_totals *totals, struct error *err);
void saving_close(struct saving *saving);
DEFINE_AUTO(saving, saving_close)

/* A failure of the archive itself stops the work, and saving_finish() tells of it. */
void saving_add(struct saving *saving, const char *path);
/* The same, but a path that is not there is passed over. Unless it `enters`, the path is a
 * directory: it is recorded, and its names that have gone, but not those that it has. */
void saving_add_if_there(struct saving *saving, const char *path, bool enters);
/* Commits what has been done, even after such a failure. */
int saving_finish(struct saving *saving, struct error *err);
