/* The part of importing that brings the files into the tree. */
#pragma once

#include "hsm/save.h"

/* Fetches the copies that `copies->path` lacks. If the archive lies within their store, `own` is
 * its folder there, and its objects are left out. Returns how many it made as released files, or
 * -1. */
int64_t intake_fetch(struct hsm *hsm, const struct copies *copies, const char *own,
                     struct error *err);
