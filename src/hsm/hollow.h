/* Makes files on Lustre that are released from the start, so that a namespace is back long before
 * its data. The caller holds the archive's writer's lock, which keeps `expire` away until the
 * files' markers do. */
#pragma once

#include "hsm/hsm.h"

/* Fails, saying why, unless such files can be made below `root`, and restored. */
int hollow_prepare(const struct hsm *hsm, int root, struct error *err);
/* Makes `name`, root's own and private, in a directory that nobody else can change. Returns it
 * open, for its attributes to be set. */
int hollow_create(const struct hsm *hsm, int dir, const char *name, const struct version *version,
                  struct error *err);
