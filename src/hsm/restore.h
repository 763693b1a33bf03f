/* Brings the data of released files and stubs back, in the order in which it lies in the packs.
 * ARCHIVE_READ is enough, and the tree must be open. No gate is needed. */
#pragma once

#include "hsm/release.h"

/* What becomes of a released file that was written to while no gate guarded it. */
enum restore_conflict { CONFLICT_FAIL, CONFLICT_KEEP, CONFLICT_OVERWRITE };

struct restore {
    const struct strings *paths; /* in the tree; a directory stands for all below */
    enum restore_conflict conflict;
    bool skips_other_archives; /* else a file that another archive has is a failure */
    bool goes_on_when_full;    /* else the first file that finds no room ends it */
    struct outcomes outcomes;  /* hears only of files that were released */

    _Atomic int64_t restored;
    _Atomic int64_t bytes;
    _Atomic int64_t skipped; /* by the last call */
};

/* Give it many paths at once. Call hsm_update_catalog() afterwards. */
int hsm_restore(struct hsm *hsm, struct restore *request, struct error *err);

/* The same from each configured archive that may be needed. `like` lends its configuration,
 * reporters and limits, and counts the failures. If it has an archive open, that one is done. */
int hsm_restore_from_all(struct hsm *like, struct restore *request, struct error *err);

/* For staging: restores what is released at and below the absolute `path`, from any archive. It
 * returns at once if that is outside the tree, or if nothing was ever released. */
int hsm_restore_for_job(const struct config *config, const char *path, struct reporter problems,
                        struct error *err);
