/* A progress bar on stderr, if that is a terminal. */
#pragma once

#include <pthread.h>

#include "move/mover.h"

struct progress {
    const struct mover *mover;
    pthread_t thread;
    atomic_bool is_running;
};

void progress_start(struct progress *progress, const struct mover *mover);
/* Erases the bar. Does nothing if there is none. */
void progress_stop(struct progress *progress);
