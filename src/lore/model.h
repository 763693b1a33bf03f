/* A language model behind OpenAI's chat protocol. Safe to share between threads. */
#pragma once

#include "lore/thread.h"

/* How many characters of each message it can use. */
enum { MODEL_TEXT = 16000 };

struct model_options {
    const char *url;  /* such as http://host:8080/v1 */
    const char *name; /* NULL: the first that the server lists */
    const char *key;  /* may be NULL */
    int64_t context;  /* in tokens; a server that has less makes it shrink */
    struct reporter notes;
};

struct model;

/* Borrows the options' key. */
struct model *model_open(const struct model_options *options, struct error *err);
void model_close(struct model *model);
DEFINE_AUTO(model, model_close)

/* "model:" and its name. */
const char *model_method(const struct model *model);

/* Fills a zeroed `label` and marks the thread's answers. Returns 1 if the reply came from the
 * index's cache. Fails with EBADMSG if the trouble is with this thread alone. */
int model_label(struct model *model, struct lore *lore, struct thread *thread, struct label *label,
                struct error *err);
