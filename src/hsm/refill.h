/* The part of undeleting that makes the entries other than directories: all are noted first, so
 * that packs are read in order and hard links come out as such. */
#pragma once

#include "hsm/placer.h"
#include "hsm/undelete.h"

struct refill {
    struct hsm *hsm;
    struct undelete *request;
    struct placer *placer;
    int root;
};

/* `spot` is free, or holds what looks like this very file. */
int refill_note(struct refill *refill, const char *path, const struct spot *spot,
                const struct node *node, struct error *err);
int refill_all(struct refill *refill, struct error *err);
