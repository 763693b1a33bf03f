/* The index of entries by state and atime. Only a catalog that is asked for its least recently used
 * files gets one, as it costs room, and time at each change. */
#pragma once

#include "catalog/catalog.h"

/* Returns 1 if the catalog has it, and 0 if not. */
int atimes_are_indexed(struct catalog *catalog, struct error *err);
/* Makes it unless it is there, in a turn that other writers wait for. Returns 1 if it made it. */
int atimes_index(const struct catalog_config *config, struct error *err);

/* Lowers *end until at most `count` entries in `state` have an atime from `start` up to just before
 * it. Those are whole seconds. It needs the index. */
int atimes_narrow(struct catalog *catalog, enum catalog_state state, int64_t start, int64_t count,
                  int64_t *end, struct error *err);
