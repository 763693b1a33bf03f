/* The HTTP routes of each of millraced's roles. api/web/openapi.yaml describes them. */
#pragma once

#include "cache/shepherd.h"
#include "net/server.h"

/* Their context is a struct manager. */
extern const struct route manager_routes[];

/* Their context is a struct follower, or NULL if no file system is managed. */
extern const struct route feed_routes[];

/* Their context is a struct coordinator, or NULL if there is none. */
extern const struct route queue_routes[];

/* Their context is a struct shepherd. */
extern const struct route node_routes[];

/* The route for another node's line. */
int node_converse(void *shepherd, struct call *call, struct error *err);

/* To be called often: gives each of the node's jobs a shepherd if it needs one. */
void node_tend_jobs(const struct shepherd *shepherd);
