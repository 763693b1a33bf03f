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
#include "move/walk.h"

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
    bool is_required;  /* else files that are archived, or have no copy there, are passed over */
    bool is_by_fid;    /* keys are as the index's `copy_of` has them, and a file must have one */
    bool are_released; /* importing makes released files, and fetches nothing */
};

/* Has others read the files. Its calls may come from several threads at once. */
struct save_proxy {
    /* Then ARCHIVE_READ is enough, and it only says what needs work: each directory does. */
    bool only_looks;
    /* May be NULL. Returns WALK_ENTER, WALK_SKIP to pass over the entry and all below, or -1. */
    int (*admit)(void *context, const struct walk_item *item, struct error *err);
    /* `hint` is NULL if the name needs only a record. Else its data must be read, and `hint` has
     * the records of the versions that it may still be. `item` has no mode if the name is gone. */
    int (*want)(void *context, const struct walk_item *item, struct fs_id id, const char *hint,
                struct error *err);
    void *context;
};

/* What such a reader has found. */
struct delivery {
    struct node node;
    bool has_writer;
    const struct version *version; /* in a pack that is recorded; NULL if it is a hinted one */
};

struct saving;

/* With `copies`, files are compared with those and tied to them, and nothing is stored. */
struct saving *saving_begin(struct hsm *hsm, const struct copies *copies,
                            struct save_totals *totals, struct error *err);
struct saving *saving_begin_by_proxy(struct hsm *hsm, const struct save_proxy *proxy,
                                     struct save_totals *totals, struct error *err);
void saving_close(struct saving *saving);
DEFINE_AUTO(saving, saving_close)

/* A failure of the archive itself stops the work, and saving_finish() tells of it. */
void saving_add(struct saving *saving, const char *path);
/* The same, but a path that is not there is passed over. Unless it `enters`, the path is a
 * directory: it is recorded, and its names that have gone, but not those that it has. */
void saving_add_if_there(struct saving *saving, const char *path, bool enters);
/* Records one name: of a directory, also its names that have gone. The directories on the way
 * count only if they have changed. `delivery` may be NULL. Returns 1 and sets *id if the name leads
 * to something that the proxy admits. */
int saving_add_one(struct saving *saving, const char *path, const struct delivery *delivery,
                   struct fs_id *id, struct error *err);
/* Commits what has been done, even after such a failure. */
int saving_finish(struct saving *saving, struct error *err);
