/* The ended runs whose output has --archive, until the queue has taken a ticket for each. Safe
 * between threads. */
#pragma once

#include "queue/queue.h"

struct outputs;

struct outputs *outputs_create(const struct config *config, struct error *err);
void outputs_destroy(struct outputs *outputs);
DEFINE_AUTO(outputs, outputs_destroy)

/* Passes over an order with no such path. */
void outputs_add(struct outputs *outputs, const json_t *order);
bool outputs_has(struct outputs *outputs, const json_t *order);
/* To be called often. It submits on a thread of its own, as it looks at the jobs' paths. */
void outputs_work(struct outputs *outputs, struct queue *queue);
