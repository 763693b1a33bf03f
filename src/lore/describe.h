/* Threads and commits as JSON. millrace-lore(1) lists the members. */
#pragma once

#include "lore/index.h"

/* Each is NULL for any. The outcome may be "unanswered", for questions that have no answer. */
struct selection {
    const char *list, *category, *topic, *outcome;
    int64_t limit;
};

/* The newest first. */
json_t *describe_threads(struct lore *lore, const struct selection *selection, struct error *err);
/* With the start of its answer. */
json_t *describe_thread(struct lore *lore, int64_t id, struct error *err);
/* Of a commit and its backports, the one that was released first. */
json_t *describe_change(struct lore *lore, int64_t change, struct error *err);

/* A thread by its number, with "posts"; or else a commit by the start of its hash, with "text". */
json_t *describe_in_full(struct lore *lore, const char *name, struct error *err);
/* Appends a described commit as a patch, which its repository must still be there for. */
int describe_as_patch(const json_t *commit, struct buffer *patch, struct error *err);
