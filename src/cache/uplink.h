/* A relayed job's line to its gateway, which gateway.h answers. */
#pragma once

#include "cache/job.h"
#include "net/line.h"

/* Set the first three members. The line is opened when it is needed, and again after a failure. */
struct uplink {
    const struct config *config;
    const struct job *job;
    const atomic_bool *cancelled;
    struct line *line;
};

void uplink_close(struct uplink *uplink);
#define AUTO_UPLINK __attribute__((cleanup(uplink_close))) struct uplink

/* A message with `verb`, the twin's key, and the members of `arguments`, which it takes over and
 * which may be NULL. */
json_t *uplink_request(const struct uplink *uplink, const char *verb, json_t *arguments);
/* Sends that, and `block` unless it is NULL, and returns the answer. If the gateway cannot be
 * reached, client_may_retry() holds for the error. */
json_t *uplink_call(struct uplink *uplink, const char *verb, json_t *arguments,
                    const struct buffer *block, struct error *err);
