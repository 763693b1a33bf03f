/* Frees the room of files whose data is in the archive. The archive must be open with
 * ARCHIVE_WRITE, which keeps `remove` and `expire` away, and the tree open and claimed.
 *
 * A file is released only if its present content has a committed copy that is not known to be
 * damaged, the store has that copy and confirms it, no job claims the file, and nobody has it
 * open. */
#pragma once

#include "hsm/hsm.h"

/* Hears of each file that a verb has dealt with: `err` is NULL if it is now as was asked, even if
 * it was so before. Failures also go to hsm_fail(). May be called from several threads at once. */
struct outcomes {
    void (*hear)(void *context, const char *path, const struct error *err); /* may be NULL */
    void *context;
};

/* Also counts and reports a failure. */
void outcomes_tell(const struct outcomes *outcomes, struct hsm *hsm, const char *path,
                   const struct error *err);

struct release {
    const struct strings *paths; /* in the tree; a directory stands for the regular files below */
    bool allows_stubs;           /* where files cannot be released in place */
    bool verifies;               /* read each copy back first */
    struct outcomes outcomes;    /* EBUSY: it is open, or a job claims it */

    _Atomic int64_t released;
    _Atomic int64_t bytes;   /* the sum of their sizes */
    _Atomic int64_t already; /* were released before */
};

/* Give it many paths at once: they share their syncs. Fails if nothing can be released here, as
 * without a live gate. Call hsm_update_catalog() afterwards. */
int hsm_release(struct hsm *hsm, struct release *request, struct error *err);
