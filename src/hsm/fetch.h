/* Reads many versions back, in the order in which they lie in their packs, and neighbours with one
 * request. */
#pragma once

#include "hsm/unpack.h"

struct fetch {
    struct hsm *hsm;
    /* A statement of the index that gives versions, sorted by source, key and start. */
    const char *query;
    const struct db_value *args;
    int threads;
    bool reads_nothing; /* `take` wants only the records, and no store is asked */
    /* Called from several threads at once. Returning -1 ends the fetch. */
    int (*take)(void *context, const struct fetched *fetched, struct error *err);
    void *context;
};

int fetch_all(const struct fetch *fetch, struct error *err);
/* Only asks an offline store for their packs. */
int fetch_recall(const struct fetch *fetch, struct error *err);
