/* How full the file system is, or how much a user or a group has, against a trigger's marks. */
#pragma once

#include "policy/engine.h"

/* What a run must bring down. Amounts are bytes, or entries. */
struct goal {
    enum trigger_kind kind;
    int64_t id; /* of the user or the group */
    bool counts_entries;
    int64_t used;
    int64_t high;
    int64_t low;
};

/* Appends a struct goal to `goals` for each that is at or above the trigger's high mark. */
int usage_find_goals(struct engine *engine, const struct trigger *trigger, struct buffer *goals,
                     struct error *err);
/* The file system's, as df(1) has them: what is kept back for root is not part of the capacity. */
int usage_measure(const struct engine *engine, bool counts_entries, int64_t *used,
                  int64_t *capacity, struct error *err);
/* Appends "user ana has 3.0 GiB", or the like. */
int usage_describe(struct engine *engine, const struct goal *goal, int64_t amount,
                   struct buffer *out, struct error *err);
