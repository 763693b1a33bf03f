/* Ranks the threads and commits that match some words or a log.
 *
 * Those that score at least half as much as the best come first, and within each of the two groups
 * commits and answered threads come before the rest. A commit and its backports are one hit. A
 * commit whose ticket is named in the replies of a thread scores nearly as that thread does. */
#pragma once

#include "lore/index.h"

struct search {
    const char *text;
    size_t length;
    const char *list; /* of the threads, or NULL for all */
    bool wants_threads, wants_commits;
    int64_t limit;
};

/* An array of what lore/describe.h gives, each with "kind", "score" and "match", its best line. */
json_t *search_run(struct lore *lore, const struct search *search, struct error *err);
