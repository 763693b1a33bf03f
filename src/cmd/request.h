/* A subcommand's one request to the manager. */
#pragma once

#include "cmd/cli.h"
#include "queue/contact.h"

/* For a request that the manager answers from what it has at hand. */
enum { REQUEST_TIMEOUT_MS = 10000 };

/* contact_manager(), with the error worded by request_explain(). */
json_t *request_manager(const struct config *config, const struct client_request *request,
                        const char *consequence, struct error *err);
/* If no manager answered, it says so, and adds `consequence`, which may be NULL. A refusal is left
 * in the manager's own words. */
void request_explain(const char *consequence, struct error *err);
