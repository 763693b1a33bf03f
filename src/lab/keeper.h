/* The one process that stays with a QEMU cluster. It is the parent of every guest, which dies with
 * it; it is their switch, watches their consoles, and passes commands to their agents. */
#pragma once

#include "lab/backend.h"
#include "lab/machine.h"

#define KEEPER_SOCKET "keeper.socket"

/* Leaves it running, with no guest started yet. */
int keeper_start(const struct place *place, struct machine *machines, size_t count, int64_t hang_ms,
                 struct error *err);
