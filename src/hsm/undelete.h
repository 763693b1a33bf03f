/* Brings files back from the archive, and overwrites nothing. See hsm/placer.h for how. */
#pragma once

#include "hsm/hsm.h"

struct undelete {
    const char *path;
    const char *to; /* an absolute path for it; NULL for its own place */
    /* The tree as the archive knew it then, or with LATEST as it knows it now. With 0, every name
     * that it still has, each as it last was. */
    int64_t as_of;
    bool as_released; /* see hsm/hollow.h; `to` must be in the tree, or become it */
    bool owns_top;    /* a directory that is there already gets its attributes too */

    /* If set, nothing is brought back; this hears of what would be, with its absolute path. */
    int (*list)(void *context, const char *path, const struct name *name, const struct node *node,
                struct error *err);
    void *context;

    _Atomic int64_t restored; /* names, directories aside */
    _Atomic int64_t present;  /* those that were there already */
};

int hsm_undelete(struct hsm *hsm, struct undelete *request, struct error *err);
