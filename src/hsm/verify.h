/* Reads an archive back, names what is damaged, and mends what can be mended. The archive must be
 * open with ARCHIVE_REPAIR. Each damaged file counts as a failure, even once it is mended. */
#pragma once

#include "hsm/hsm.h"

enum { VERIFY_ALL = 1000000 };

struct verify {
    const struct strings *paths; /* none: all that the archive holds */
    int64_t share;               /* of VERIFY_ALL, chosen at random */
    bool recalls;                /* read offline packs past the archive's recall_budget */
    bool accepts_loss;           /* go on without manifests that are lost */

    int64_t wanted; /* versions */
    _Atomic int64_t read;
    int64_t damaged;
    int64_t repaired;
    bool has_claimed_tree; /* to archive files again */
};

int hsm_verify(struct hsm *hsm, struct verify *request, struct error *err);
