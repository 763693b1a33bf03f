/* Other nodes that have a dataset, or are getting it. The manager names them to a node. */
#pragma once

#include "base/host.h"
#include "cache/job.h"
#include "net/dial.h"

#define PEER_LINE_ROUTE "/v1/node/line"

/* A peer is written "HOSTNAME ADDRESS KEY", where KEY is the job that brings the data there. */
struct peer {
    struct host audience;
    char address[256];
    char key[200];
};

bool peer_parse(const char *text, struct peer *peer);

struct endpoint peer_endpoint(const struct config *config, const char *address,
                              const struct host *audience);

/* Waits for the first peer that has this very listing of the dataset or is staging it, and moves
 * that one to the front. Gives up after half of the job's remaining time for staging. The caller
 * must not hold the dataset's lock, which the peer may be waiting for in turn. */
void peers_await(const struct cache *cache, const struct job *job, struct strings *peers,
                 const char *dataset, const char *digest, const struct mover *mover);
