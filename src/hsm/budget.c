#include "hsm/budget.h"

#include "base/pool.h"

/* The number of threads bounds the small ones. */
enum { BUDGET_BYTES = 96 << 20, SMALL_BYTES = 256 << 10 };

struct loan budget_borrow(struct budget *budget, size_t bytes)
{
    if (bytes <= SMALL_BYTES)
        return (struct loan){0};
    HOLD(&budget->lock);
    while (budget->used > 0 && budget->used + bytes > BUDGET_BYTES)
        pthread_cond_wait(&budget->freed, &budget->lock);
    budget->used += bytes;
    return (struct loan){budget, bytes};
}

void budget_return(struct loan *loan)
{
    if (!loan->budget)
        return;
    HOLD(&loan->budget->lock);
    loan->budget->used -= loan->bytes;
    pthread_cond_broadcast(&loan->budget->freed);
}
