/* Keeps the archives' picture of the tree true, which takes no data: directories, and the renames,
 * deletions and changed attributes of files that have a copy. A policy's rules choose only whose
 * data is copied, and without this a recovery would bring back deleted names and miss new ones. */
#pragma once

#include "policy/engine.h"

/* Adds to *failed the entries that could not be recorded. */
int outline_record(struct engine *engine, int64_t *failed, struct error *err);
