/* Which mount a file is on. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Whether `fd` is on a file system of this type, such as "fuse.glusterfs". */
bool mounts_type_is(int fd, const char *type);

/* The highest directory above the symlink-free `path`, or `path` itself, that is on the same file
 * system. The caller frees it. */
char *mounts_point_of(const char *path, struct error *err);
