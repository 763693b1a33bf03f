/* millraced as a mover: it leases batches from the manager, and moves their data. It needs the
 * tree and the archives, but no catalog and no index. */
#pragma once

#include "queue/queue.h"

struct mover_role;

/* `card` may have no name, for the host's, and no slots, for the configured number. It logs with
 * log_line(). */
struct mover_role *mover_role_start(const struct config *config, const struct mover_card *card,
                                    struct error *err);
/* Whether it works for one ticket, and that is over. */
bool mover_role_is_done(const struct mover_role *role);
/* Begins to stop. */
void mover_role_interrupt(struct mover_role *role);
/* Gives its leases back. Returns false if a thread is still at work after `patience_ms`: then leave
 * with _exit(). */
bool mover_role_stop(struct mover_role *role, int64_t patience_ms);
void mover_role_close(struct mover_role *role);
DEFINE_AUTO(mover_role, mover_role_close)
