/* Which of the managers that share a PostgreSQL database is the active one.
 *
 * 1. A row there holds a lease, for a numbered term. Its holder renews it twice a second, and is
 *    active until ELECTION_LEASE_MS after it sent the last renewal that succeeded.
 * 2. Another takes it once it has itself seen the row unchanged for longer than that. So no two are
 *    active at once, and no two clocks are compared.
 * 3. The taker ends every connection of an earlier term (db_target.term) before it is active, and
 *    none can be made again. So the old holder commits nothing, whatever it believes.
 * 4. A process has at most one term. What it knew is void when that is lost.
 *
 * election_step() and election_resign() are for one thread, and the rest for any. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

enum { ELECTION_LEASE_MS = 5000 };

struct election;

/* Borrows `server`, and does not connect yet. No two living processes may have the same `holder`:
 * a lease under that name is taken at once. `log` hears of each change and each new problem. */
struct election *election_create(const char *server, const char *holder, struct reporter log,
                                 struct error *err);
void election_destroy(struct election *election);
DEFINE_AUTO(election, election_destroy)

/* Looks, takes or renews. Returns how many milliseconds may pass before it is called again. */
int64_t election_step(struct election *election);
/* Lets another take over at once. Call it only when all work has stopped. */
void election_resign(struct election *election);

/* The term that it has won, or 0. */
int64_t election_term(struct election *election);
/* Fails with EHOSTDOWN, and says what it is instead, unless it is active now. */
int election_require_active(struct election *election, struct error *err);
