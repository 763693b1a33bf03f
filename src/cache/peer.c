#include "cache/peer.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* A peer may get its own order a moment after this node has. */
enum { ORDER_LAG_MS = 3000, ANSWER_MS = 10000 };

bool peer_parse(const char *text, struct peer *peer)
{
    char hostname[256];
    if (sscanf(text, "%255s %255s %199s", hostname, peer->address, peer->key) != 3)
        return false;
    peer->audience = host_shorten(hostname);
    return job_key_is_valid(peer->key);
}

struct endpoint peer_endpoint(const struct config *config, const char *address,
                              const struct host *audience)
{
    return (struct endpoint){
        NULL, address, (int)config->node.port, audience->name, config->munge.socket, 0};
}

struct vigil {
    const struct cache *cache;
    const struct job *job;
    const char *dataset;
    const char *digest;
    const struct mover *mover;
    int64_t start;
    int64_t longest_ms;
};

static bool may_wait(const void *context)
{
    const struct vigil *vigil = context;
    return !vigil->mover->cancelled && clock_steady_ms() - vigil->start <= vigil->longest_ms;
}

static bool becomes_ready(const struct vigil *vigil, const struct peer *peer)
{
    const struct job *job = vigil->job;
    struct endpoint endpoint = peer_endpoint(vigil->cache->config, peer->address, &peer->audience);
    for (int64_t pause = 5; may_wait(vigil); clock_back_off(&pause, 50)) {
        struct error ignored;
        AUTO_FREE char *target =
            text_format(&ignored, "/v1/node/datasets/%s?digest=%s&job=%s%s", vigil->dataset,
                        vigil->digest, peer->key, job_is_urgent(job) ? "&urgent=1" : "");
        struct client_request request = {"GET", target, NULL, ANSWER_MS};
        json_auto_t *reply = target
                                 ? client_call_while(&endpoint, &request,
                                                     &(struct patience){may_wait, vigil}, &ignored)
                                 : NULL;
        const char *state = json_text_at(reply, "state");
        int64_t waited = clock_steady_ms() - vigil->start;
        bool is_coming = strcmp(state, "coming") == 0 ||
                         (strcmp(state, "unknown") == 0 && strcmp(peer->key, job->key) == 0 &&
                          waited < ORDER_LAG_MS);
        if (!is_coming)
            return strcmp(state, "ready") == 0;
    }
    return false;
}

void peers_await(const struct cache *cache, const struct job *job, struct strings *peers,
                 const char *dataset, const char *digest, const struct mover *mover)
{
    int64_t left = job->created_at + job->stage_timeout_ms - clock_wall_ms();
    struct vigil vigil = {cache,
                          job,
                          dataset,
                          digest,
                          mover,
                          clock_steady_ms(),
                          job->stage_timeout_ms > 0 ? left / 2 : INT64_MAX};
    for (size_t i = 0; i < peers->count; i++) {
        struct peer peer;
        char *text = peers->items[i];
        if (peer_parse(text, &peer) && becomes_ready(&vigil, &peer)) {
            peers->items[i] = peers->items[0];
            peers->items[0] = text;
            return;
        }
    }
}
