/* Scores documents against a query.
 *
 * A clause's features are its words, its pairs of neighbouring words, and its words in a title.
 * Each weighs more the fewer documents have it. A document scores the weight that it has of a
 * clause, times the square of the share that this is of the whole. So one line that is matched in
 * full beats many that are matched in part, and the rest of a log does little harm. */
#pragma once

#include "lore/index.h"
#include "lore/query.h"

struct match {
    int64_t document;
    double score;
    guint clause; /* that it matches best */
};

/* An array of struct match, best first, and among equals the latest to be indexed. */
GArray *scoring_run(struct lore *lore, const GArray *clauses, struct error *err);
