/* millraced on a compute node: its cache, its jobs' shepherds, and its GPUs. It needs root. */
#pragma once

#include "config/config.h"

struct node_role;

/* Borrows `config`, and adds what lfsccm.conf says. `listen`, unless it is NULL, overrides the
 * address. */
struct node_role *node_role_start(struct config *config, const char *listen, struct error *err);
/* Returns false if a thread is still at work after `patience_ms`: then leave with _exit(). */
bool node_role_stop(struct node_role *role, int64_t patience_ms);
/* Only once it has stopped. */
void node_role_close(struct node_role *role);
DEFINE_AUTO(node_role, node_role_close)
