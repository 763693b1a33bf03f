/* Keeps a copytool registered with Lustre, on a thread of its own: through restarts of an MDT, and
 * while the file system is not yet mounted. It logs with log_line().
 *
 * A process may start several, for different archive ids. Those on one mount share a registration,
 * as Lustre has only one for it. */
#pragma once

#include <stdatomic.h>

#include "fs/lustre/agent.h"

struct copytool_plan {
    const char *path;       /* any on the file system */
    const int *archive_ids; /* none: all */
    size_t id_count;
    bool must_start; /* fail if it cannot register at once */
    int threads; /* for restores, and as many for the rest, so that neither holds the other up */

    /* Does one action, on one of those threads, and must see to it that it is ended. It may keep
     * the action, and end it from another thread. `lustre` lasts until copytool_stop(). */
    void (*serve)(void *context, const struct lustre *lustre, struct lustre_action *action);
    /* May be NULL. copytool_stop() calls it after the last `serve`, to end the kept actions. */
    void (*leave)(void *context);
    void *context;
    atomic_bool *stop; /* may be NULL; copytool_stop() sets it when Lustre sends no more */
};

struct copytool;

struct copytool *copytool_start(const struct copytool_plan *plan, struct error *err);
/* Unregisters, waits for the calls of `serve`, and has Lustre send again what was not served. */
void copytool_stop(struct copytool *copytool);
DEFINE_AUTO(copytool, copytool_stop)
