#include "slurm/outputs.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "slurm/job_ticket.h"
#include "slurm/order_paths.h"

enum { AGAIN_MS = 5000 };

struct outputs {
    const struct config *config;
    struct pool *thread;
    struct queue *queue;
    _Atomic int64_t due_at; /* INT64_MAX while that thread is at work */
    atomic_bool is_stopping;

    pthread_mutex_t lock;
    json_t *orders; /* by their keys */
};

struct outputs *outputs_create(const struct config *config, struct error *err)
{
    AUTO(outputs) outputs = malloc(sizeof(*outputs));
    if (!outputs) {
        error_memory(err);
        return NULL;
    }
    *outputs = (struct outputs){config, pool_create(1, err), .lock = PTHREAD_MUTEX_INITIALIZER,
                                .orders = json_object()};
    return outputs->thread ? TAKE(outputs) : NULL;
}

void outputs_destroy(struct outputs *outputs)
{
    outputs->is_stopping = true;
    cleanup_pool(&outputs->thread);
    json_decref(outputs->orders);
    free(outputs);
}

void outputs_add(struct outputs *outputs, const json_t *order)
{
    HOLD(&outputs->lock);
    if (order_has_flag(order, "archive"))
        json_object_set_new(outputs->orders, json_text_at(order, "key"), json_deep_copy(order));
}

bool outputs_has(struct outputs *outputs, const json_t *order)
{
    HOLD(&outputs->lock);
    return json_object_get(outputs->orders, json_text_at(order, "key"));
}

static json_t *copy_orders(struct outputs *outputs)
{
    HOLD(&outputs->lock);
    return json_deep_copy(outputs->orders);
}

static void forget(struct outputs *outputs, const char *key)
{
    HOLD(&outputs->lock);
    json_object_del(outputs->orders, key);
}

/* A full queue, or a database in trouble, is tried again. */
static void submit_all(void *task)
{
    struct outputs *outputs = task;
    json_auto_t *orders = copy_orders(outputs);
    json_auto_t *refused = json_object();
    const char *key;
    json_t *order;
    json_object_foreach (orders, key, order) {
        struct error err;
        struct token user = token_from((uint64_t)json_int_at(order, "uid"));
        if (outputs->is_stopping || json_object_get(refused, user.text))
            continue;
        int result = job_ticket_archive(outputs->config, outputs->queue, order, &err);
        if (result < 0 && err.code != E2BIG)
            log_line("job %s: cannot archive its output: %s", json_text_at(order, "id"), err.text);
        if (result < 0 && (err.code == E2BIG || err.code == EIO || err.code == ENOSPC))
            json_object_set_new(refused, user.text, json_true());
        else
            forget(outputs, key);
    }
    outputs->due_at = json_object_size(refused) > 0 ? clock_steady_ms() + AGAIN_MS : 0;
}

void outputs_work(struct outputs *outputs, struct queue *queue)
{
    if (clock_steady_ms() < outputs->due_at)
        return;
    outputs->due_at = INT64_MAX;
    outputs->queue = queue;
    pool_submit(outputs->thread, submit_all, outputs);
}
