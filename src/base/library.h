/* Shared libraries that are loaded on first use, so that a site which does not need one need not
 * install it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct library_symbol {
    const char *name; /* NULL ends a list */
    size_t offset;    /* of its function pointer in the table */
    bool is_optional; /* that pointer stays NULL if the library lacks it */
};

/* A static one, with the first group set. */
struct library {
    const char *file;
    const char *need; /* starts the message if it cannot be loaded */
    const struct library_symbol *symbols;
    void *table;
    bool is_required; /* so a failure may pass, and each call tries again */

    pthread_mutex_t lock;
    bool was_tried;
    struct error failure;
};

/* Returns the table, or fails with ENOSYS. Any thread may call it. */
const void *library_load(struct library *library, struct error *err);
