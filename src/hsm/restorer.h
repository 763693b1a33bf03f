/* One of millrace-gate's movers. It restores the files that the gate hands it, from their markers
 * and the archive alone. When a directory is being read through, it goes on to restore the other
 * files of that directory that are in the same pack. */
#pragma once

#include "base/error.h"

/* Serves the gate at `socket` until that hangs up. */
void restorer_serve(int socket, struct reporter problems);
