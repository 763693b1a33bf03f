/* Replaces a process by a new run of its program, under the same process id. That ends all of its
 * threads and connections at once, however they are stuck. */
#pragma once

#include "base/buffer.h"

/* Returns only if it fails. */
int rebirth_now(char *const argv[], struct error *err);

/* The children that the run before this one left. A zeroed struct has none. */
struct rebirth {
    struct buffer orphans;
};

/* Call it before starting any child. */
void rebirth_begin(struct rebirth *rebirth, const char *program);
/* Collects those that have ended. */
void rebirth_reap(struct rebirth *rebirth);
void rebirth_free(struct rebirth *rebirth);
