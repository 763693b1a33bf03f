/* A daemon's work that is repeated, each on a thread of its own, so that one that hangs holds up no
 * other. A zeroed struct has none. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum { MOST_CHORES = 8 };

/* Returns how many milliseconds may pass before it is called again. */
typedef int64_t chore_work(void *context);

struct chores {
    atomic_bool is_stopping;
    size_t count;
    struct chore {
        chore_work *run;
        void *context;
        const atomic_bool *is_stopping;
        pthread_t thread;
    } all[MOST_CHORES];
};

int chores_add(struct chores *chores, chore_work *run, void *context, struct error *err);
/* Sets `is_stopping`, and waits for them. Returns false if one is still at work after
 * `patience_ms`: then leave with _exit(), and free nothing that it uses. */
bool chores_stop(struct chores *chores, int64_t patience_ms);
