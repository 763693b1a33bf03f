/* A guest's QEMU monitor, for snapshots. The memory is in a file of its own, so the state that is
 * saved here is only that of the processors and devices. */
#pragma once

#include "lab/backend.h"

int qmp_pause(const struct place *place, const char *node, struct error *err);
int qmp_save(const struct place *place, const char *node, int state, struct error *err);
/* For a QEMU that was started with `-incoming defer`. Lets the guest run on. */
int qmp_load(const struct place *place, const char *node, int state, struct error *err);
