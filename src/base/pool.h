/* Threads for work that mostly waits. The queue is bounded, so memory is too. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"

struct pool;

/* Threads start only as work arrives for them. */
struct pool *pool_create(int threads, struct error *err);
/* Waits for all tasks, those that tasks submit included. */
void pool_drain(struct pool *pool);
/* Drains it first. */
void pool_destroy(struct pool *pool);
DEFINE_AUTO(pool, pool_destroy)

/* Queues a task. When the queue is full the caller runs it, which holds a fast producer back. */
void pool_submit(struct pool *pool, void (*run)(void *task), void *task);

/* Calls run(context, i) for each i below `count` on up to `threads` threads, the caller's among
 * them, and returns when all are done. */
void pool_for(size_t count, int threads, void (*run)(void *context, size_t i), void *context);

/* The first error among several threads. A zeroed struct has none. */
struct first_error {
    atomic_bool claimed;
    struct error error;
};

void first_error_keep(struct first_error *first, const struct error *err);
/* Only once the threads are done. */
int first_error_get(const struct first_error *first, struct error *err);

static inline void unlock_mutex(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the end of the scope. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration. */
#define HOLD(mutex)                                                         \
    __attribute__((cleanup(unlock_mutex), unused)) pthread_mutex_t *held_ = \
        (pthread_mutex_lock(mutex), (mutex))
/* NOLINTEND(bugprone-macro-parentheses) */
