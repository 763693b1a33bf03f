/* millraced as the manager. On SQLite it is active from its start. On PostgreSQL it stands by until
 * it is elected (base/election.h), and opens nothing before that. */
#pragma once

#include "api/passes.h"
#include "config/config.h"

struct manager_role;

/* Borrows `passes` and `config`, and sets its term. `listen`, unless it is NULL, overrides the
 * address. */
struct manager_role *manager_role_start(struct config *config, const char *listen,
                                        struct passes *passes, struct error *err);
/* Call it every few hundredths of a second. It fails with EHOSTDOWN if the role has lost its lease,
 * or could not take over. Its work is still running then: replace the process at once. */
int manager_role_tend(struct manager_role *role, struct error *err);
/* Returns false if a thread is still at work after `patience_ms`: then leave with _exit(). */
bool manager_role_stop(struct manager_role *role, int64_t patience_ms);
/* Only once it has stopped. */
void manager_role_close(struct manager_role *role);
DEFINE_AUTO(manager_role, manager_role_close)

/* Reads what the manager would, and starts nothing. */
int manager_role_check(const struct config *config, struct error *err);
