/* The manager's port for browsers and Prometheus: its files, and who may come in. It is there from
 * the manager's start, also on a standby. Safe between threads. */
#pragma once

#include "api/passes.h"
#include "config/config.h"
#include "net/server.h"

struct portal {
    const struct config *config;
    struct passes *passes;
    struct buffer certificate, key, metrics_token;
    struct error trouble; /* why the port is not open; set before any other is */
};

/* Reads the files that the configuration names. It borrows both. */
struct portal *portal_open(const struct config *config, struct passes *passes, struct error *err);
void portal_close(struct portal *portal);
DEFINE_AUTO(portal, portal_close)

/* For struct server_options. */
int portal_vouch(struct portal *portal, const struct route *route, struct call *call,
                 struct error *err);

/* Their context is a struct portal. */
extern const struct route portal_routes[];
