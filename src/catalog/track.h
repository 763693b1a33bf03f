/* Keeps the catalog up to date in short turns, between which it can be closed for other writers.
 *
 * 1. A directory is marked as unlisted from when any writer enters it in the catalog until one has
 *    listed it. So a change in a directory that the catalog lacks can be ignored, and a whole scan
 *    is no more than marking them all.
 * 2. Changes and listings take turns, and each looks at the file system as it is by then. So what
 *    the catalog has is never older than the last change that was applied.
 * 3. What scan.h promises holds here too. */
#pragma once

#include "catalog/scan.h"
#include "fs/feed.h"

/* A directory that is deleted within the clock's tick may leave its id to the next. So none younger
 * than this is listed, and a batch must be older than this when it is applied. */
enum { TRACK_SETTLE_MS = 20 };

/* One go at all that is unlisted, over any number of turns. Zeroed, it is a new one. */
struct track_round {
    bool is_whole;
    bool is_listed;   /* it has been through all that can be listed */
    bool is_done;     /* and has swept, if it was to */
    bool leaves_work; /* for another round, even if nothing changes */
    int64_t began_at; /* of a whole one, in seconds since 1970 */
    int64_t failures;
    int64_t cursor; /* the last key of this pass */
    int passes;
    bool has_progress; /* in this pass */
};

struct track_turn {
    struct fs_feed *feed; /* whose batch to apply, or NULL */
    bool doubts_all;      /* makes the round a whole one, from now */
    bool sweeps;          /* deletes what is in limbo once the round has listed all */
    int64_t slice_ms;     /* after about this long, it starts on no more directories */
};

/* Enters the root, and fails as catalog_scan() does if it is another. A root that the catalog has
 * as empty may be replaced: that was a mount point, seen too early. */
int catalog_track_root(struct catalog *catalog, const struct fs *fs, struct error *err);

/* Takes one turn, and commits it. After a failure, `round` is as it was. */
int catalog_track(struct catalog *catalog, const struct fs *fs, const struct track_turn *turn,
                  struct track_round *round, const struct scan_options *options,
                  struct scan_totals *totals, struct error *err);
