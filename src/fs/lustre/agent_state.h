/* What agent.c and agent_action.c share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/lustre/agent.h"
#include "fs/lustre/agent_api.h"

LLAPI_TABLE(agent_api, LLAPI_AGENT_FUNCTIONS);

/* One registration. Its actions need it until they end, but the library can free it only by
 * unregistering the whole mount. So those that were replaced are kept until the agent is idle. */
struct link {
    struct llapi_copytool *copytool;
    bool is_deaf;
};

enum { MOST_LINKS = 64 };

struct lustre_agent {
    const struct agent_api *api;
    const struct lustre *lustre;
    int root;
    int by_fid;
    struct link links[MOST_LINKS];
    size_t link_count;
    struct buffer inherited; /* struct held_record */

    pthread_mutex_t lock;
    int ledger;
    struct held **slots;
    size_t slot_count;
    size_t in_hand;
    bool is_closed;
};

/* What the ledger has in an action's slot. A free slot is all zeros. */
struct held_record {
    struct llapi_action_item item;
    uint32_t archive_id;
    /* The coordinator has heard of this restore's volatile file, and will take no other. */
    uint32_t is_bound;
};

struct held {
    struct lustre_action action;
    struct held_record record;
    struct lustre_agent *agent;
    struct llapi_copytool *copytool;
    size_t slot;
    struct llapi_copy *copy;  /* once it has begun */
    struct llapi_copy *loose; /* if set, it speaks for `copy`, and names no volatile file */
    int place;                /* see lustre_action_place() */
    int fd;
    atomic_bool is_cancelled;
};

void agent_write_slot(struct lustre_agent *agent, size_t slot, const struct held_record *record);
/* Frees the action, and the agent too if it is closed and has no other. */
void agent_let_go(struct held *held);
