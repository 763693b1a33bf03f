/* The text that `millrace queue` makes of the manager's answers. */
#pragma once

#include "base/json.h"
#include "config/config.h"

/* Its totals and alerts, and the tables of tickets, users and movers. */
int queue_print(const struct config *config, const json_t *queue, struct error *err);
/* One ticket, with its failures. */
int queue_print_ticket(const struct config *config, const json_t *ticket, struct error *err);
