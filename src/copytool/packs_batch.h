/* One ticket of the packs copytool, for several of Lustre's requests. It is asked for and awaited
 * on a thread of its own, however long the manager is away. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/map.h"
#include "copytool/packs_scout.h"
#include "queue/ask.h"

struct batch {
    /* Set these before batch_start(). */
    const struct config *config;
    struct ticket wish;
    struct scout *scout; /* may be NULL; the batch's until it is over */
    void (*wake)(void *context);
    void *context;

    atomic_bool is_unwanted; /* set it to cancel the ticket */
    _Atomic int64_t id;      /* 0 until the manager has it */
    _Atomic int64_t bytes_moved;
    atomic_bool is_over; /* `wake` is called just after */

    pthread_t thread;
    bool is_started;
    struct map failures;
    struct error problem; /* of the whole, if it has a code */
};

/* A wish for no paths yet. */
struct ticket batch_wish(enum ticket_verb verb, int64_t archive_id);

int batch_start(struct batch *batch, struct error *err);
/* Once it is over: fails if the ticket did, for this path. */
int batch_check(const struct batch *batch, const char *path, struct error *err);
/* Cancels it unless it is over, and waits for that. */
void batch_destroy(struct batch *batch);
DEFINE_AUTO(batch, batch_destroy)
