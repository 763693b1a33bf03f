/* How every program calls the manager. Call client_init() first. */
#pragma once

#include "config/config.h"
#include "net/client.h"

/* Whether there is a manager to try: its socket is here, or its host is set. */
bool contact_is_possible(const struct config *config);

/* Like client_call_while(). `patience` may be NULL. client_may_retry() tells of a failure whether a
 * manager may answer later. */
json_t *contact_manager(const struct config *config, const struct client_request *request,
                        const struct patience *patience, struct error *err);
