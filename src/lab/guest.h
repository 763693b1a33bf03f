/* A guest's first process. The kernel's command line gives it lab_node, lab_address and perhaps
 * lab_root, as variables. */
#pragma once

#include "lab/wire.h"

/* From the initial RAM disk to a node on its root disk and the network. Returns the agent's port.
 */
int guest_boot(struct error *err);
/* Sets the clock and /etc/hosts, and parts this copy's random numbers from its snapshot's. */
int guest_greet(const struct frame *frame, struct error *err);

/* Runs the commands that come through the port, and collects orphans. Returns only on failure. */
int agent_serve(int port, struct error *err);
