/* Which of its candidates a run acts on, by the files themselves. */
#pragma once

#include "policy/deed.h"
#include "policy/usage.h"

struct choice {
    struct engine *engine;
    const struct policy *policy;
    const struct goal *goal; /* may be NULL */
    const char *tree;        /* only at and below this path */
    struct db *lineup;
    const struct osts *osts; /* the goal's, if it is an OST or a pool */
};

/* Returns 1 if it is in the choice's tree, and counts towards its goal. */
int choose_is_wanted(const struct choice *choice, struct subject *subject, struct error *err);
/* Its place in the policy's order: the lowest comes first. */
int choose_rank(const struct choice *choice, struct subject *subject, int64_t *rank,
                struct error *err);
/* Whether its goal is the catalog's sum for a user, a group or a project. */
bool choose_has_charges(const struct choice *choice);
/* What an entry adds to that sum. */
int64_t choose_charge(const struct choice *choice, const struct entry *entry);

enum finding {
    FINDING_DUE,      /* the deed has its verdict and its kind */
    FINDING_STALE,    /* the catalog was wrong about it */
    FINDING_PASSED,   /* there is nothing to do, though the catalog could not tell */
    FINDING_CLAIMED,  /* a job has named it */
    FINDING_DEFERRED, /* it has been used since, and is back in the lineup, further on */
    FINDING_FAILED,   /* the deed says why */
};

/* Looks at the deed's candidate as it is now. Returns a finding, or -1 if the run must end. */
int choose_confirm(const struct choice *choice, struct deed *deed, struct error *err);

/* Whether that action could take data from a job that has named it. */
bool choose_heeds_claims(const struct policy *policy, enum action_kind kind);
