/* Whether a policy applies to an entry. What cannot be known is never taken for true or false. */
#pragma once

#include "policy/subject.h"

enum truth { TRUTH_NO, TRUTH_YES, TRUTH_UNKNOWN };

/* Returns a truth, or -1. */
int judge_condition(struct subject *subject, const struct condition *condition, struct error *err);

enum verdict_kind {
    VERDICT_ACT,
    VERDICT_UNKNOWN,
    VERDICT_OUT_OF_SCOPE,
    VERDICT_IGNORED,
    VERDICT_NO_RULE,
    VERDICT_UNMET, /* its rule's condition is false */
};

struct verdict {
    enum verdict_kind kind;
    const struct rule *rule;
    const struct fileclass *fileclass; /* that chose the rule, or is ignored */
    const struct exception *exception;
    const struct condition *deciding; /* NULL if no rule takes it */
};

/* The first rule with a class that has the entry is its rule, whatever that rule's condition. */
int judge_policy(struct subject *subject, const struct policy *policy, struct verdict *verdict,
                 struct error *err);
