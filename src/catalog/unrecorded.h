/* What keeping an archive in step with the catalog has to ask. */
#pragma once

#include "catalog/catalog.h"

/* Visits each name of the directories that the archive does not have as they are, and of the other
 * entries that have a copy but are CATALOG_TOUCHED. */
int catalog_unrecorded(struct catalog *catalog, catalog_visitor *visit, void *context,
                       struct error *err);
/* Returns 1 if the file has a name, and 0 if not. */
int catalog_has(struct catalog *catalog, struct fs_id id, struct error *err);
