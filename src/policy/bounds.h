/* Turns a policy into a catalog query: bounds that hold of every entry which it could act on. They
 * may be wider than the policy, never narrower. */
#pragma once

#include "policy/engine.h"

enum bounded { BY_UID, BY_GID, BY_NLINK, BY_SIZE, BY_TYPE, BY_ATIME, BY_MTIME, BY_CTIME, BOUNDED };

struct bounds {
    struct catalog_range ranges[BOUNDED];
    unsigned states;    /* a bit for each catalog_state; with none, nothing can pass */
    char tree[256];     /* all are at or below this path */
    char name_part[64]; /* all names contain it */
    bool uses_atime_index;
};

/* `now` is in nanoseconds since 1970. */
struct bounds bounds_of(const struct engine *engine, const struct policy *policy, int64_t now);
void bounds_require(struct bounds *bounds, enum bounded which, int64_t least, int64_t most);
/* Visits what the catalog has within them. */
int bounds_search(const struct bounds *bounds, struct catalog *catalog, catalog_visitor *visit,
                  void *context, struct error *err);
