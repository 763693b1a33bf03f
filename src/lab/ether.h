/* The guests' Ethernet switch. Its ports are streams in QEMU's framing, and it has no other way
 * out. A port's number is the last byte of its guest's hardware address. */
#pragma once

#include "lab/wire.h"

#define ETHER_PREFIX "52:54:00:4d:52"

struct ether {
    struct link ports[LIMIT_LAB_NODES];
    bool is_cut[LIMIT_LAB_NODES];
    size_t count;
};

/* Passes on what has come in at one port. */
void ether_receive(struct ether *ether, size_t port);
