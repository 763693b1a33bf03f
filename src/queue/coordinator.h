/* Works the manager's queue: it walks tickets, records what needs no mover, and is the one
 * committer of what movers have stored. Safe to share between threads. */
#pragma once

#include "queue/queue.h"

struct coordinator;

/* A file system and an archive must be configured. It logs with log_line(). */
struct coordinator *coordinator_start(const struct config *config, struct error *err);
/* Makes every call that waits return, and waits for its own threads. Returns false if one is still
 * at work after `patience_ms`: then leave with _exit(). */
bool coordinator_stop(struct coordinator *coordinator, int64_t patience_ms);
/* Only once it has stopped, and nobody calls it. */
void coordinator_close(struct coordinator *coordinator);
DEFINE_AUTO(coordinator, coordinator_close)

const struct config *coordinator_config(const struct coordinator *coordinator);
struct queue *coordinator_queue(const struct coordinator *coordinator);

/* Fails with EINVAL unless a mover with this vantage sees the manager's tree; see vantage.h. */
int coordinator_admit(struct coordinator *coordinator, const json_t *vantage, struct error *err);
/* Commits and settles a mover's report. Fails with ESTALE if its lease is void, and with EBUSY if
 * the mover is to try again. */
int coordinator_hear(struct coordinator *coordinator, const char *lease, const json_t *report,
                     struct error *err);

/* For a standby, now and then: brings this machine's indexes of the archives up to date. */
int coordinator_warm(const struct config *config, struct error *err);
