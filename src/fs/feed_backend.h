/* What differs between sources of changes. Only src/fs includes this. */
#pragma once

#include "fs/backlog.h"

struct feed_backend {
    const char *name;
    /* Makes the state that the other calls get. Fails with ENOTSUP if it does not serve the file
     * system of `root`, and then the next in feed.c's list is tried. */
    void *(*open)(int root, bool has_reads, struct error *err);
    void (*close)(void *state);
    /* A descriptor that poll() finds readable when there are changes, or -1 if there is none. */
    int (*descriptor)(const void *state);
    /* Adds some changes, without waiting, and returns 1 if there may be more. A source that cannot
     * go on from the last acknowledged position starts with a gap. Calls never overlap. */
    int (*read)(void *state, struct backlog *changes, struct error *err);

    /* These may be called while `read` runs. */

    /* Fails if changes have ceased to arrive, as after an unmount. */
    int (*check)(const void *state, struct error *err);
    /* Lets the source forget all up to a `position` that `read` gave. NULL if it keeps no log. */
    int (*acknowledge)(void *state, int64_t position, struct error *err);
    /* Opens a file with O_PATH, on the mount of `root`. Returns -1 and sets errno, to ESTALE if the
     * file is gone. */
    int (*open_file)(const void *state, int root, const char *handle);
};

extern const struct feed_backend feed_fanotify;
