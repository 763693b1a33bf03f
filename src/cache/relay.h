/* A job on a node that has no shared mount. A gateway that has one acts as the job's user: it sends
 * the data, takes the changes and the log files, and writes them back. All of it is compressed, and
 * goes over TLS. Every path with output, `out` too, is a private copy here. */
#pragma once

#include "cache/stage.h"

/* In place of stage_job(). */
int relay_stage(const struct stage *stage, struct job *job, struct error *err);

/* Follows a running job. */
struct relay;

struct relay *relay_start(const struct cache *cache, struct job *job, struct error *err);
void relay_stop(struct relay *relay);
DEFINE_AUTO(relay, relay_stop)
/* To be called often: sends the log files' new lines, and what --sync-every has made due. */
void relay_tend(struct relay *relay);

/* Sends all changes, and waits until the gateway has written them back. */
int relay_write_back(const struct cache *cache, struct job *job, bool is_final, struct error *err);
int relay_send_logs(const struct cache *cache, const struct job *job, struct error *err);
