/* The same test, several times without the patches and several times with them. */
#pragma once

#include "lab/trial.h"

struct comparison {
    struct buffer sentence; /* such as "fails on V, passes on V+P" */
    bool is_fixed;          /* it failed without the patches, and never with them */
    struct buffer console;  /* after an error, as in a verdict */
};

void comparison_free(struct comparison *comparison);

/* Each run has a folder below the result's. Fails if one could not get as far as its test. */
int compare_run(const struct spec *spec, const struct trial_options *options, int times,
                const struct result *result, struct comparison *comparison, struct error *err);
