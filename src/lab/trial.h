/* One cluster's life, from its layers to its result. */
#pragma once

#include "lab/drive.h"
#include "lab/result.h"

enum outcome { OUTCOME_PASSED, OUTCOME_FAILED, OUTCOME_ERROR };
extern const char *const trial_outcome_names[];

/* As with timeout(1): a crash or a hang, and a failure of the lab rather than of the test. */
enum { STATUS_CRASHED = 124, STATUS_ERROR = 125 };

struct trial_options {
    const char *cache;
    const char *accelerator;
    bool avoids_snapshot;
    bool without_patches;
    bool is_verbose;         /* echoes builds and set-up too */
    bool keeps;              /* leaves the cluster up if the test fails */
    const struct plan *like; /* whose sources and patches it must have, or NULL */
    const struct reporter *progress, *echo;
};

struct verdict {
    enum outcome outcome;
    int status;            /* to exit with */
    struct error why;      /* unless it passed */
    struct buffer console; /* the end of a crashed node's */
    char *kept;            /* the directory of a cluster that was left up */
    json_t *cases;         /* for result_write_junit() */
};

void verdict_free(struct verdict *verdict);
#define AUTO_VERDICT __attribute__((cleanup(verdict_free))) struct verdict

/* Runs the test on a new cluster, and fills the result's folder. */
void trial_run(const struct spec *spec, const struct trial_options *options,
               const struct result *result, struct verdict *verdict);
/* Leaves a cluster up, without running its test. */
void trial_up(const struct spec *spec, const struct trial_options *options, const char *name,
              struct verdict *verdict);
/* The inputs' hashes, with nothing built. The plan cannot be built. */
struct plan *trial_survey(const struct spec *spec, const struct trial_options *options,
                          struct error *err);
