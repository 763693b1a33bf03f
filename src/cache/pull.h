/* Takes listed files from other nodes. What they do not have, in the very version that is listed,
 * is left for the source. */
#pragma once

#include "cache/peer.h"
#include "cache/source.h"
#include "move/stream.h"

struct pull {
    const struct config *config;
    const struct strings *peers;
    struct line *gateway; /* if not NULL, the only one to ask */
    const json_t *request;
    const struct source *source; /* which checks the user's rights, unless the other node has */
    struct mover *mover;
};

bool pull_is_possible(const struct pull *pull);

/* Reads one file with stream_receive(), and returns as that does. */
typedef int pull_receiver(void *context, struct line *line, const struct entry *entry,
                          struct error *err);

/* Replaces *wanted by a listing of what has not arrived. Trouble with a peer is only logged;
 * trouble with a gateway is an error. */
int pull_files(const struct pull *pull, struct listing **wanted, pull_receiver *receive,
               void *context, struct error *err);
