/* Which entries a run acts on: first by the catalog, then one by one by the files themselves. */
#pragma once

#include "policy/deed.h"
#include "policy/usage.h"

struct choice {
    struct engine *engine;
    const struct policy *policy;
    const struct goal *goal; /* may be NULL */
    const char *tree;        /* only at and below this path */
    struct db *queue;
    const struct osts *osts; /* the goal's, if it is an OST or a pool */
};

/* Fills the queue, in the policy's order. */
int choose_candidates(const struct choice *choice, struct error *err);

enum finding {
    FINDING_DUE,      /* the deed has its verdict and its kind */
    FINDING_STALE,    /* the catalog was wrong about it */
    FINDING_PASSED,   /* there is nothing to do, though the catalog could not tell */
    FINDING_CLAIMED,  /* a job has named it */
    FINDING_DEFERRED, /* it has been used since, and is back in the queue, further on */
    FINDING_FAILED,   /* the deed says why */
};

/* Looks at the deed's candidate as it is now. Returns a finding, or -1 if the run must end. */
int choose_confirm(const struct choice *choice, struct deed *deed, struct error *err);

/* Whether that action could take data from a job that has named it. */
bool choose_heeds_claims(const struct policy *policy, enum action_kind kind);
