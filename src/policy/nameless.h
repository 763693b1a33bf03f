/* Finds the entries that the catalog takes for archived, but that the archive has no name for.
 *
 * A directory can be in the archive without the names that it holds. One that was given up for
 * deleted comes back empty when a file in it is archived, and so does one that was renamed, once a
 * new directory under its old name has taken its place. The files show no change of their own. */
#pragma once

#include "catalog/catalog.h"
#include "policy/engine.h"

struct nameless {
    struct engine *engine; /* its writer has the archive open */
    const struct archive_config *archive;
    catalog_visitor *found; /* returns 0 or -1 */
    void *context;
};

/* Searches the directories of that lineup, and empties it. Returns 1 if it has found any. */
int nameless_find(const struct nameless *nameless, struct db *directories, struct error *err);
