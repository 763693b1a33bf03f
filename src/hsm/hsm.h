/* What the verbs share: one archive, the tree that it serves, and where problems go.
 *
 * Paths are paths in the tree (fs/fs.h). A verb that returns 0 may still have reported files that
 * it could not deal with, and counted them in `failed`. */
#pragma once

#include "config/config.h"
#include "hsm/archive.h"
#include "hsm/budget.h"
#include "move/mover.h"

/* After the catalog's file name: the directory of the archives' indexes and locks. */
#define HSM_DIR_ENDING ".archives"

/* Set the first group and zero the rest. */
struct hsm {
    const struct config *config;
    struct reporter problems;
    struct reporter warnings;
    struct reporter notices; /* hears of mount points; may be zeroed */
    struct mover mover;
    /* If set, it hears of each failure in place of `problems`, with their context. */
    void (*hear_failure)(void *context, const char *path, const struct error *err);

    struct archive *archive;
    struct fs *fs;          /* NULL until hsm_open_tree() */
    const char *shown_root; /* put before the paths in messages */
    struct budget budget;
    _Atomic int64_t failed;
};

int hsm_open(struct hsm *hsm, const struct archive_config *which, enum archive_access access,
             struct error *err);
/* For a reader that stays: it sees each commit, and does not hold the index's log up. */
int hsm_open_unpinned(struct hsm *hsm, const struct archive_config *which, struct error *err);
void hsm_close(struct hsm *hsm);
#define AUTO_HSM __attribute__((cleanup(hsm_close))) struct hsm

/* Opens the tree at `path`, without millrace's own files. */
int hsm_open_tree(struct hsm *hsm, const char *path, struct error *err);
/* Leaves the catalog, the archives and their indexes out of `fs`. */
int hsm_exclude_own(const struct config *config, struct fs *fs, struct error *err);

/* For a writer. An archive serves one tree, or each would take the other's files for deleted, and
 * so would a mount point with nothing mounted. Fails with ESTALE if it serves another, unless
 * `takes_over`, or this one was recovered from it. */
int hsm_claim_tree(struct hsm *hsm, bool takes_over, struct error *err);
/* The same for a reader, which records nothing. */
int hsm_check_tree(struct hsm *hsm, struct error *err);
/* Notes, on this machine only, that the open tree was recovered from the archive. */
int hsm_note_heir(struct hsm *hsm, struct error *err);

/* Reports and counts a failure. `hsm` is a struct hsm, so that a walk can call it. */
void hsm_fail(void *hsm, const char *path, const struct error *err);
/* How many threads should read or write the parts of one file on the file system of `fd`. */
int hsm_part_threads(const struct hsm *hsm, int fd);
