/* Why a policy does or does not act on an entry, and when it will. */
#pragma once

#include "policy/judge.h"

struct explanation {
    const struct policy *policy;
    struct verdict verdict;
    bool is_claimed;        /* it is due, but a job has named it */
    struct strings reasons; /* the comparisons that decide, each with what the entry has */
    /* When it becomes due if nothing touches it, in nanoseconds since 1970, or 0; and by what. */
    int64_t due_at;
    const struct rule *due_rule;
};

typedef int explanation_visitor(void *context, const struct explanation *explanation,
                                struct error *err);

/* Visits one for each policy that has rules for what `path`, in the tree, is: a live entry, or a
 * deleted file that has a copy. Fails with ENOENT if it is neither. */
int explain_path(struct engine *engine, const char *path, explanation_visitor *visit, void *context,
                 struct error *err);
