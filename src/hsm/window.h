/* Feeds Lustre's coordinator requests of one kind, a few rounds ahead and no more, so that a
 * blocked reader's restore is never behind a long queue of them. Safe to share between threads. */
#pragma once

#include "fs/lustre/hsm.h"
#include "hsm/hsm.h"

struct window_plan {
    struct hsm *hsm;
    enum lustre_verb verb; /* LUSTRE_ARCHIVE, to the open archive, or LUSTRE_RESTORE */
    /* Hears of each file, one at a time. `err` is NULL if it is done. */
    void (*hear)(void *context, const char *path, int64_t size, const struct error *err);
    void *context;
};

struct window;

struct window *window_open(const struct window_plan *plan, struct error *err);
/* Lustre goes on with what it was sent. */
void window_close(struct window *window);
DEFINE_AUTO(window, window_close)

/* Takes `fd`, from lustre_open_idle(), and waits while the window is full. Once one of these two
 * has failed, no file can be done. */
int window_add(struct window *window, int fd, const char *path, int64_t size, struct error *err);
int window_drain(struct window *window, struct error *err);
