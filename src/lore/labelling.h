/* Labels the threads of an index. Both ways commit as they go, so a run that is stopped resumes. */
#pragma once

#include "lore/model.h"

/* Labels those that have no label, or with `anew` all. Returns how many. */
int labelling_by_rules(struct lore *lore, bool anew, struct error *err);

struct model_run {
    const char *list; /* or NULL for all */
    int64_t limit;    /* on the threads, of which the newest come first */
    int jobs;         /* requests at once */
    struct reporter warnings;
    void (*progress)(const struct model_run *run);

    int64_t wanted, labelled, cached, refused;
};

/* Labels those that this model has not. One that gets no valid reply keeps its label, and is
 * reported and counted as refused. */
int labelling_by_model(struct lore *lore, struct model *model, struct model_run *run,
                       struct error *err);
