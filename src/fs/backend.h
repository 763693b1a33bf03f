/* What differs between kinds of managed file system. Only src/fs includes this. */
#pragma once

#include "fs/fs.h"

struct fs_backend {
    const char *name;
    /* Whether it serves file systems with that magic number. The first in fs.c's list that does is
     * used. */
    bool (*suits)(int64_t type);
    /* Makes the state that the other calls get, and that `close` frees. */
    void *(*open)(int root, int64_t type, const char *path, struct error *err);
    void (*close)(void *state);
    /* Sets `file->id` for `name` in `dir`, whose `file->status` is filled. Returns -1 and sets
     * errno. */
    int (*identify)(const void *state, int dir, const char *name, struct fs_file *file);
};

extern const struct fs_backend fs_posix, fs_on_lustre;

/* What `open` made, or NULL if `fs` has another back end. */
const void *fs_state_of(const struct fs *fs, const struct fs_backend *backend);
