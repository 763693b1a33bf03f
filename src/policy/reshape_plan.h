/* What to ask of lfs next, to bring a layout nearer to what a deed wants. Only reshape.c includes
 * this. */
#pragma once

#include "fs/lustre/layout.h"
#include "policy/deed.h"

struct step {
    struct strings words;    /* but for the file's name */
    struct strings after[2]; /* to be run too, if there are any */
};

void step_free(struct step *step);
#define AUTO_STEP __attribute__((cleanup(step_free))) struct step

/* Returns 1, or 0 if nothing is left to do. */
int reshape_plan(const struct deed *deed, const struct striping *layout, struct step *step,
                 struct error *err);
