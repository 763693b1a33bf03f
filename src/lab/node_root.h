/* The files of a node that has no kernel of its own. */
#pragma once

#include "base/buffer.h"
#include "lab/backend.h"

/* Makes a sparse file in the cluster's directory, and a loop device for it, which lasts while the
 * result is open or the device is in use. Appends the device's path to `devices`. */
int node_root_make_disk(const struct place *place, const char *node, int64_t bytes,
                        struct strings *devices, struct error *err);

/* The rest are for a process that has a mount namespace of its own. */

int node_root_mount(const char *type, const char *target, const char *options, struct error *err);

/* Keeps the host's files, but for a new /run and these lines as /etc/hosts. */
int node_root_share(const char *hosts, struct error *err);

/* Moves into an overlay of `base` whose changes are kept in the cluster's directory. Its /dev has
 * the harmless devices and `disks`. */
int node_root_enter(const struct place *place, const char *node, const char *base,
                    const struct strings *disks, const char *hosts, struct error *err);
