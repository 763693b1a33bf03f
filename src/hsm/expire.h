/* Forgets what has been deleted or replaced for longer than the archive keeps it, and gets the room
 * back. The tree must be open and claimed.
 *
 * 1. A file's last version goes only after a walk of the whole tree has not met that file.
 * 2. A pack is deleted only once a manifest has said for `grace` that nothing is in it. So a reader
 *    that began earlier can finish, and a second writer has lost its race by then. */
#pragma once

#include "hsm/hsm.h"

struct expire_totals {
    int64_t expired;       /* versions */
    _Atomic int64_t moved; /* versions, out of sparse packs */
    int64_t deleted_packs;
    int64_t deleted_bytes;
};

/* With `recalls`, it reads offline packs past the archive's recall_budget. */
int hsm_expire(struct hsm *hsm, bool recalls, struct expire_totals *totals, struct error *err);
