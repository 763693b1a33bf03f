/* Which entries of a walk belong to the tree. */
#pragma once

#include "hsm/hsm.h"
#include "move/walk.h"

/* Returns 1, and fills in the id, if `name` in `dir` belongs to the tree. Returns 0 if it has
 * vanished, is one of millrace's own files, or has another file system mounted on it; `notices`
 * hears of the last. */
int sight_identify(struct hsm *hsm, int dir, const char *name, const char *path, struct fs_id *id,
                   const struct reporter *notices, struct error *err);

/* Walks what belongs to the tree at and below `path`, on many threads. `visit` returns 0 or -1.
 * What cannot be read goes to hsm_fail(). */
typedef int sight_visitor(void *context, const struct walk_item *item, struct fs_id id,
                          struct error *err);
int sight_walk(struct hsm *hsm, const char *path, sight_visitor *visit, void *context,
               struct error *err);
/* The same, but it fails if nothing is at `path`. */
int sight_walk_existing(struct hsm *hsm, const char *path, sight_visitor *visit, void *context,
                        struct error *err);
