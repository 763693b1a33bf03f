#include "base/pool.h"

#include <sys/param.h>

enum { QUEUE_LENGTH = 256 };

struct task {
    void (*run)(void *task);
    void *task;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t is_idle;
    struct task queue[QUEUE_LENGTH];
    int first;
    int queued;
    int running;
    int started;
    int most_threads;
    bool closing;
    pthread_t threads[];
};

struct pool *pool_create(int threads, struct error *err)
{
    struct pool *pool = calloc(1, sizeof(*pool) + (size_t)threads * sizeof(pthread_t));
    if (!pool) {
        error_memory(err);
        return NULL;
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->is_idle, NULL);
    pool->most_threads = threads;
    return pool;
}

static void *work(void *context)
{
    struct pool *pool = context;
    HOLD(&pool->lock);
    while (!pool->closing) {
        if (pool->queued == 0) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        struct task task = pool->queue[pool->first];
        pool->first = (pool->first + 1) % QUEUE_LENGTH;
        pool->queued--;
        pool->running++;
        pthread_mutex_unlock(&pool->lock);
        task.run(task.task);
        pthread_mutex_lock(&pool->lock);
        if (--pool->running == 0 && pool->queued == 0)
            pthread_cond_signal(&pool->is_idle);
    }
    return NULL;
}

static bool enqueue(struct pool *pool, struct task task)
{
    HOLD(&pool->lock);
    if (pool->queued + pool->running >= pool->started && pool->started < pool->most_threads &&
        pthread_create(&pool->threads[pool->started], NULL, work, pool) == 0)
        pool->started++;
    if (pool->started == 0 || pool->queued == QUEUE_LENGTH)
        return false;
    pool->queue[(pool->first + pool->queued++) % QUEUE_LENGTH] = task;
    return true;
}

void pool_submit(struct pool *pool, void (*run)(void *task), void *task)
{
    if (enqueue(pool, (struct task){run, task}))
        pthread_cond_signal(&pool->has_work);
    else
        run(task);
}

void pool_drain(struct pool *pool)
{
    HOLD(&pool->lock);
    while (pool->running > 0 || pool->queued > 0)
        pthread_cond_wait(&pool->is_idle, &pool->lock);
}

void pool_destroy(struct pool *pool)
{
    pool_drain(pool);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

struct loop {
    atomic_size_t next;
    size_t count;
    void (*run)(void *context, size_t i);
    void *context;
};

static void *run_loop(void *context)
{
    struct loop *loop = context;
    for (size_t i; (i = loop->next++) < loop->count;)
        loop->run(loop->context, i);
    return NULL;
}

void pool_for(size_t count, int threads, void (*run)(void *context, size_t i), void *context)
{
    struct loop loop = {.count = count, .run = run, .context = context};
    pthread_t helpers[LIMIT_THREADS];
    size_t wanted = MIN(count, (size_t)MIN(threads, LIMIT_THREADS));
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, run_loop, &loop) == 0)
        started++;
    run_loop(&loop);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}

void first_error_keep(struct first_error *first, const struct error *err)
{
    if (!atomic_exchange(&first->claimed, true))
        first->error = *err;
}

int first_error_get(const struct first_error *first, struct error *err)
{
    if (!first->claimed)
        return 0;
    *err = first->error;
    return -1;
}
