/* One action on one entry, from when it is decided until it is in the audit log. */
#pragma once

#include "policy/judge.h"
#include "policy/lineup.h"
#include "policy/usage.h"

struct deed {
    struct buffer path; /* in the tree; the subject points at it */
    struct candidate candidate;
    struct subject subject;
    const struct policy *policy;
    const struct trigger *trigger; /* may be NULL */
    struct verdict verdict;
    enum action_kind kind;
    struct mark mark; /* what the policy knew of the file, and then what it knows */

    const struct goal *goal; /* may be NULL */
    double share;            /* of its blocks, that count towards that */
    int64_t overcharge;      /* by how much the catalog had its owner's usage too high */
    struct buffer detail;    /* for the log: where it went, or an alert's title */
    bool goes_to_lustre;     /* and not to one of millrace's archives: policy/foreign.h */
    bool was_skipped;        /* the entry changed at the last moment */
    int error_code;          /* if it failed */
    char *error_text;
};

struct deed *deed_create(struct engine *engine, const struct policy *policy,
                         const struct trigger *trigger, struct error *err);
void deed_free(struct deed *deed);
DEFINE_AUTO(deed, deed_free)

void deed_fail(struct deed *deed, const struct error *cause);

/* Appends `text` with its placeholders filled in. Safe beside other threads' deeds. */
int deed_fill(const struct deed *deed, const char *text, struct buffer *out, struct error *err);
/* The same for an action parameter. A class's overrides a rule's, that a trigger's, and that the
 * policy's. Returns 1, or 0 if it is not set. */
int deed_parameter(const struct deed *deed, const char *name, struct buffer *out,
                   struct error *err);
