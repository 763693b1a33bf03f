/* The actions that need an archive. They wait in a batch, so that many share a pack and a commit,
 * and each entry is looked at once more when the archive's lock has been taken. */
#pragma once

#include "policy/deed.h"

enum { BATCH_DEEDS = 4096 };

/* Zeroed, it is empty. */
struct batch {
    struct deed *deeds[BATCH_DEEDS];
    size_t count;
};

/* Sets the archive in the deed's candidate: the one that has its copy, or for archiving the one
 * that its parameters name. */
int batch_choose_archive(struct deed *deed, struct error *err);
/* Carries them all out, and leaves each one's outcome in it. Fails if the run should end. */
int batch_perform(struct engine *engine, struct batch *batch, struct error *err);
