/* What the planner wants of this node. A wish names one user's set of paths.
 *
 * A tree that was prefetched for a wish has a hold for it, which counts while the wish is on the
 * agenda. Jobs evict held trees last, and a prefetch evicts only those of later wishes. */
#pragma once

#include "base/json.h"

struct agenda {
    struct strings wishes; /* the soonest first */
    char *active;          /* the one that may be prefetched now, or NULL */
    int64_t bandwidth;     /* for that; 0 is no limit */
};

extern const struct field agenda_fields[];
void agenda_free(struct agenda *agenda);
#define AUTO_AGENDA __attribute__((cleanup(agenda_free))) struct agenda

/* `root` is the cache's directory. A missing or damaged agenda is an empty one. */
void agenda_load(int root, struct agenda *agenda);
/* One writer at a time. */
int agenda_save(int root, const struct agenda *agenda, struct error *err);

/* The place of the soonest of these wishes, or SIZE_MAX if none is on the agenda. */
size_t agenda_rank(const struct agenda *agenda, const struct strings *wishes);
