/* Asks the manager's queue for work, from a command or a policy. */
#pragma once

#include "config/config.h"
#include "net/client.h"
#include "queue/ticket.h"

/* Returns the ticket's id. Fails with ENOENT if no manager has a queue for this tree and archive:
 * then the caller may do the work itself. */
int64_t ask_submit(const struct config *config, const struct ticket *wish, struct error *err);

struct watch {
    /* Any of these may be NULL. */
    void (*progress)(void *context, const struct ticket *ticket);
    void (*failed)(void *context, const char *path, const struct error *why);
    bool (*gives_up)(const void *context);
    void *context;
    struct reporter warnings; /* hears when the manager is away, or the work is paused */
};

/* Waits until the ticket is done or cancelled, through restarts of the manager. If the watcher
 * gives up, the ticket is cancelled, and this fails with ECANCELED. */
int ask_await(const struct config *config, int64_t id, const struct watch *watch,
              struct ticket *ticket, struct error *err);

/* Returns how many tickets it touched. `id` may be 0, and `paths` NULL, for any. */
int ask_cancel(const struct config *config, int64_t id, const struct strings *paths,
               struct error *err);
