/* A bound on the memory that all threads together hold in buffers. */
#pragma once

#include <pthread.h>
#include <stddef.h>

/* A zeroed one is unused. */
struct budget {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    size_t used;
};

struct loan {
    struct budget *budget;
    size_t bytes;
};

/* Waits until that much is free. A thread may have one loan at a time. */
struct loan budget_borrow(struct budget *budget, size_t bytes);
void budget_return(struct loan *loan);
#define AUTO_LOAN __attribute__((cleanup(budget_return), unused)) struct loan
