/* The part of restoring that has Lustre's coordinator do it, since only a copytool may fill a
 * released file there. It serves any archive id that has a copytool. */
#pragma once

#include "hsm/restore.h"

/* Restores, in the order of the packs, the regular files that filler_want() has noted, and forgets
 * those. */
int summon_wanted(struct hsm *hsm, struct restore *request, struct error *err);
/* Restores the request's paths as the walk meets them. It needs no archive, and no root. */
int summon_below(struct hsm *hsm, struct restore *request, struct error *err);
