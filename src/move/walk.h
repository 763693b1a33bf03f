/* Walks a tree on many threads, in bounded memory, and never follows a symlink. */
#pragma once

#include "move/entry.h"

struct walk_item {
    struct entry entry;
    int dir;          /* the directory that holds it */
    const char *name; /* its name there, which is "." for the root */
    int twin;         /* what the visitor set as `child_twin` for `dir` */

    /* For a directory. The visitor may open `fd` itself if the walk could not. */
    int fd;
    int open_error; /* the errno, if `fd` is -1 */
    int child_twin; /* a descriptor that the walk keeps for the children, then closes */
};

enum { WALK_ENTER = 0, WALK_SKIP = 1 };

struct walk {
    int threads;
    enum freshness freshness;
    void *context;
    /* Called for each entry, a directory before its children, from several threads at once.
     * Returns WALK_ENTER, WALK_SKIP or -1. */
    int (*visit)(void *context, struct walk_item *item, struct error *err);
    /* Hears of each entry that could not be visited, and the walk goes on. Without it, or on
     * ECANCELED, the first error ends the walk. An entry that vanished is no error. */
    void (*failed)(void *context, const char *path, const struct error *err);
    /* The visits open the files. Then fewer directories are read at once, so that each file's turn
     * comes while the kernel still trusts what the directory said of it. */
    bool opens_files;
};

/* Walks `start`, a path below `root` that may be "". Its visit gets `twin`. */
int walk_tree(const struct walk *walk, int root, const char *start, int twin, struct error *err);

/* How many threads suit work on the file system of `fd`. */
int walk_threads_for(int fd);
