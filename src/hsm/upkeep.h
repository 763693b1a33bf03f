/* What `expire` and `verify` both do to packs. They work on temporary tables of the index. */
#pragma once

#include "hsm/hsm.h"

/* Fills `present` with the packs that the store has. Returns 0 if it cannot list them, else 1. */
int upkeep_list_packs(struct hsm *hsm, struct error *err);
/* Moves the sound versions in the `chosen` packs to new ones, checking each, and adds to *moved. */
int upkeep_move_out(struct hsm *hsm, _Atomic int64_t *moved, struct error *err);
/* Starts the grace period of the packs that hold no version. */
int upkeep_retire_empty(struct hsm *hsm, struct error *err);
/* How many threads should read packs. */
int upkeep_threads(const struct hsm *hsm);
