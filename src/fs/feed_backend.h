/* What differs between sources of changes. Only src/fs includes this. */
#pragma once

#include "fs/backlog.h"
#include "fs/feed.h"

struct feed_backend {
    const char *name;
    /* Makes the state that the other calls get. Fails with ENOTSUP if it does not serve `fs`. */
    void *(*open)(const struct fs *fs, const struct fs_feed_options *options, struct error *err);
    void (*close)(void *state);
    /* Opens a file with O_PATH. Returns -1 and sets errno, to ESTALE or ENOENT if it is gone. */
    int (*open_file)(const struct fs *fs, const char *handle);

    /* A source with a short queue has these three, and a thread of the feed's own reads it. */

    /* A descriptor that poll() finds readable when there are changes. */
    int (*descriptor)(const void *state);
    /* Adds some changes, without waiting, and returns 1 if there may be more. It starts with a gap.
     * Calls never overlap. */
    int (*read)(void *state, struct backlog *changes, struct error *err);
    /* Fails if changes have ceased to arrive, as after an unmount. `read` may be running. */
    int (*check)(const void *state, struct error *err);

    /* A source that keeps logs has these three instead. */

    /* Adds what the logs have, and returns 1 if that is not all. Sets *has_moved if there is
     * anything to commit. */
    int (*fetch)(void *state, const struct fs *fs, const struct fs_feed_options *options,
                 struct backlog *changes, bool *has_moved, struct error *err);
    const struct fs_place *(*place)(const void *state, size_t index);
    /* Lets the logs forget all that has been fetched. */
    void (*acknowledge)(void *state);
};

extern const struct feed_backend feed_fanotify;
extern const struct feed_backend feed_changelog;
