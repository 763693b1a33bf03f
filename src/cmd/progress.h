/* A line of progress on stderr, if that is a terminal. */
#pragma once

#include <pthread.h>

#include "move/mover.h"

struct progress {
    void (*draw)(const void *figures, int64_t elapsed_ms);
    const void *figures;
    pthread_t thread;
    atomic_bool is_running;
};

/* A bar for what `mover` moves. */
void progress_start(struct progress *progress, const struct mover *mover);
/* A count of names, for work whose end is not known. */
void progress_start_count(struct progress *progress, const _Atomic int64_t *names);
/* Erases the line. Does nothing if there is none. */
void progress_stop(struct progress *progress);
