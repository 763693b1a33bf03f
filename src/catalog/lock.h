/* The writer's lock, and who waits for it. Only src/catalog includes this. */
#pragma once

#include "catalog/catalog.h"

/* Beside the lock, processes say two things by signs. Those can be looked at without being taken,
 * and go with a process that is killed. */
enum lock_sign { TAKES_A_TURN = 1, IS_WAITING = 2 };

struct lock_kind {
    /* Returns 1, or 0 if another has it. */
    int (*try)(void *lock, struct error *err);
    /* Where this fails, others are refused when they could have waited. */
    void (*show)(void *lock, enum lock_sign sign, bool is_on);
    bool (*another_shows)(void *lock, enum lock_sign sign);
    /* Appends who has it, if that can be told. */
    void (*name_holder)(void *lock, struct buffer *name);
};

/* Waits as `access` says, and fails with EBUSY. */
int lock_take(const struct lock_kind *kind, void *lock, enum catalog_access access,
              struct error *err);
/* The same by flock() on a file that names its holder. Returns a descriptor that holds the lock
 * until it is closed. */
int lock_take_file(int dir, const char *name, enum catalog_access access, struct error *err);
