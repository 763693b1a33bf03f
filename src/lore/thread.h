/* A thread in memory, and its label. */
#pragma once

#include "lore/index.h"

enum category {
    CATEGORY_PATCH,
    CATEGORY_ANNOUNCEMENT,
    CATEGORY_INSTALLATION,
    CATEGORY_BUG,
    CATEGORY_PERFORMANCE,
    CATEGORY_FEATURE,
    CATEGORY_CONFIGURATION,
    CATEGORY_OTHER,
    CATEGORY_COUNT
};
enum outcome {
    OUTCOME_NO_REPLY,
    OUTCOME_REPLIED,
    OUTCOME_ANSWERED,
    OUTCOME_CONFIRMED,
    OUTCOME_COUNT
};

/* Each ends with NULL. */
extern const char *const category_names[];
extern const char *const outcome_names[];
/* The place of `name` among `names`, or -1. */
int thread_find_name(const char *const *names, const char *name);

struct post {
    int64_t id, date;
    char *name, *address, *person, *subject, *message_id, *list, *text;
    bool has_parent; /* in the index */
    bool is_askers;
    bool is_answer; /* for a labeller to set */
};

/* The question comes first, and the rest by date. */
struct thread {
    int64_t id;
    struct post *posts;
    size_t count;
};

/* Fills a zeroed `thread`, with at most `most_text` characters of each message. */
int thread_load(struct thread *thread, struct lore *lore, int64_t id, int64_t most_text,
                struct error *err);
void thread_free(struct thread *thread);
#define AUTO_THREAD __attribute__((cleanup(thread_free))) struct thread

struct label {
    enum category category;
    enum outcome outcome;
    size_t answer; /* the place of the post that settled it, or 0 */
    const char *method;
    struct buffer topic, reason, summary;
};

void label_free(struct label *label);
#define AUTO_LABEL __attribute__((cleanup(label_free))) struct label

/* Replaces the thread's label. */
int thread_save(const struct thread *thread, const struct label *label, struct lore *lore,
                struct error *err);
