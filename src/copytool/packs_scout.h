/* Finds the archive requests that Lustre has not passed on yet. Its coordinator hands over only a
 * few at a time, and packs of so few files would be slow to write and slower to recall. So the
 * others of the same directory are asked whether a request waits for them. For one thread at a
 * time. */
#pragma once

#include <dirent.h>

#include "base/buffer.h"

/* A zeroed one is in no directory. */
struct scout {
    char *directory;
    DIR *stream; /* where it stopped, if it has looked */
};

void scout_free(struct scout *scout);

/* Adds to `paths`, which are below `root`, for a second at most. It looks only when the last call
 * was for the same directory, or `paths` has several files of one. */
void scout_extend(struct scout *scout, int root, struct strings *paths);
