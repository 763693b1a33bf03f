/* The writer's lock: flock() on a file that names its holder. Only src/catalog includes this. */
#pragma once

#include "catalog/catalog.h"

/* Returns a descriptor that holds the lock until it is closed. Waits as `access` says. */
int lock_take(int dir, const char *name, enum catalog_access access, struct error *err);
