/* Puts files into a tree that may be in use, and that others may be able to change.
 *
 * 1. It replaces and changes nothing that is there, and follows no symlink.
 * 2. What is missing in a directory is built in a *stage* there, which only the caller can enter.
 *    It gets its name, by one rename, when it is whole and durable, with all that is below it.
 * 3. A stage that an interrupted run left is taken up if it was for the same request, and is
 *    removed otherwise.
 *
 * A path is below the root; a *work path* is where it is while it is built. The calls that take a
 * work path are safe to share between threads. */
#pragma once

#include "move/entry.h"

struct placer;

/* Equal `request`s must put the same things in the same places. */
struct placer *placer_open(int root, const char *request, struct error *err);
void placer_close(struct placer *placer);
DEFINE_AUTO(placer, placer_close)

struct spot {
    struct buffer work;
    bool is_taken;
    struct entry taker; /* what is there, if it is taken */
    struct buffer target;
};

void spot_free(struct spot *spot);
#define AUTO_SPOT __attribute__((cleanup(spot_free))) struct spot

/* The directory that holds `path` must be the root or have been added. */
int placer_find(struct placer *placer, const char *path, struct spot *spot, struct error *err);
/* Adds a spot that is free or taken by a directory. A new one gets its attributes at the end. */
int placer_add_directory(struct placer *placer, const char *path, const struct spot *spot,
                         const struct entry *entry, const struct buffer *xattrs, struct error *err);
/* Whether a failure of those two leaves the rest to be done: that place cannot be had. */
bool placer_can_go_on(const struct error *err);
/* Returns 1 if it has been added. */
int placer_has_directory(struct placer *placer, const char *path, struct error *err);
/* Whether work paths may hold what an earlier run left. */
bool placer_is_resuming(const struct placer *placer);

/* The directory that holds a work path, good only for *at() calls. */
int placer_open_holder(const struct placer *placer, const char *work, struct error *err);
/* Makes an entry other than a directory, in place of what an earlier run left. A regular file is
 * open for writing. */
int placer_create(const struct placer *placer, int holder, const char *work,
                  const struct entry *entry, struct error *err);
/* Gives it its attributes. Fails with EOPNOTSUPP, having done all else, if some do not fit. */
int placer_complete(const struct placer *placer, int fd, const struct entry *entry,
                    const struct buffer *xattrs, struct error *err);
/* Removes one that could not be completed. If this fails, placer_finish() must not be called. */
int placer_discard(int holder, const char *work, struct error *err);

/* Makes it all durable and gives it its names. `failed` hears of what could not get its name. */
int placer_finish(struct placer *placer,
                  void (*failed)(void *context, const char *path, const struct error *err),
                  void *context, struct error *err);
