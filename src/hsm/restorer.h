/* One of millrace-gate's movers. It restores the files that the gate hands it, from their markers
 * and the archive alone. When a directory is being read through, it goes on to restore the other
 * files of that directory that are in the same pack. */
#pragma once

#include "base/gate_pass.h"

/* Sees the pass of each file that a reader waits for, and then NULL. It must not keep it. */
struct restorer_witness {
    void (*see)(void *context, const struct gate_pass *pass);
    void *context;
};

/* Serves the gate at `socket` until that hangs up. */
void restorer_serve(int socket, struct reporter problems, struct restorer_witness witness);
