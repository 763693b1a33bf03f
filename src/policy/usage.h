/* How full the file system, an OST or a pool is, or how much a user, a group or a project has,
 * against a trigger's marks. */
#pragma once

#include "fs/lustre/layout_targets.h"
#include "policy/engine.h"

/* What a run must bring down. Amounts are bytes, or entries. */
struct goal {
    enum trigger_kind kind;
    int64_t id; /* of the user, group, project or OST */
    char pool[16];
    bool has_marks; /* else it says only whose files to take, and the rest is 0 */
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
/* Whether it is that of a user or a group. `goal` may be NULL. */
bool usage_is_of_owner(const struct goal *goal);
/* Whether it is that of an OST or a pool. `goal` may be NULL. */
bool usage_is_of_osts(const struct goal *goal);
/* Adds the OSTs of such a goal. */
int usage_osts(const struct engine *engine, const struct goal *goal, struct osts *osts,
               struct error *err);
/* Appends "user ana has 3.0 GiB", or the like. */
int usage_describe(struct engine *engine, const struct goal *goal, int64_t amount,
                   struct buffer *out, struct error *err);
