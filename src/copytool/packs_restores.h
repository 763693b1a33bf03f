/* The packs copytool's restores. Safe to share between threads. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"
#include "fs/lustre/agent.h"

struct restores;

/* Once `stop` is set, those that do not end within a few seconds are given back to Lustre. */
struct restores *restores_create(const struct config *config, const atomic_bool *stop,
                                 struct error *err);
void restores_destroy(struct restores *restores);
DEFINE_AUTO(restores, restores_destroy)

/* Does the action, and ends it. */
void restores_serve(struct restores *restores, const struct lustre *lustre,
                    struct lustre_action *action);
