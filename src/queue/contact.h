/* How every program calls the manager. */
#pragma once

#include "config/config.h"
#include "net/client.h"

/* The query parameter that says which manager's term a request is for. */
#define CONTACT_TERM "term"

/* Whether there is a manager to try: its socket is here, or its host is set. */
bool contact_is_possible(const struct config *config);
/* Whether several hosts are set. */
bool contact_has_standby(const struct config *config);

/* Like client_call_while(). `patience` may be NULL. client_may_retry() tells of a failure whether a
 * manager may answer later.
 *
 * The request is sent to the active manager, and is carried out at most once. While a standby
 * answers but none is active, it waits for the takeover. A call to a manager that is replaced
 * meanwhile fails with ECONNRESET. */
json_t *contact_manager(const struct config *config, const struct client_request *request,
                        const struct patience *patience, struct error *err);
