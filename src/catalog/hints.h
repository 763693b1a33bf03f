/* What a scan makes of an entry's HSM hint. Only src/catalog includes this. */
#pragma once

#include "catalog/reconcile.h"

/* The hint of an entry that the catalog meets for the first time. */
struct catalog_hsm hints_first(const struct fs *fs, const struct sighting *seen);

/* Whether one of millrace's archives has a copy of it, and not only another HSM. */
bool hints_are_ours(const struct catalog_hsm *hsm);

/* The hint of `known`, now that it looks like `seen`. Gives `seen` its true size and mtime if it
 * was caught in the middle of a release or a restore. */
struct catalog_hsm hints_revise(const struct fs *fs, const struct catalog_item *known,
                                struct sighting *seen);
