/* Processes that stay behind, and the sockets that reach them. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Forks a daemon that works in `dir`, has default signal handling, and keeps only the descriptors
 * in `kept`. Returns 0 in the daemon, which must end with _exit(), and 1 in the caller. */
int detach(int dir, const int *kept, size_t count, struct error *err);

/* Unix sockets in a directory whose path may be of any length. */
int local_listen(int dir, const char *name, struct error *err);
int local_connect(int dir, const char *name, struct error *err);
