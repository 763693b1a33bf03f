/* The actions that give a file on Lustre another layout: restripe, mirror and drain.
 *
 * 1. Lustre's own lfs moves the data. It holds a lease, and swaps the copy in only if nobody has
 *    opened the file meanwhile. So a writer is never held up and never loses; the file is passed
 * over.
 * 2. lfs is given the file's FID, and so no path that a user could change.
 * 3. A mirror is dropped only after another has been made in its place.
 * 4. A released file, which may be in a node's cache, is left alone. */
#pragma once

#include "policy/deed.h"

/* Returns 1 if the deed's file, which has just been looked at, lacks the layout that it asks for.
 */
int reshape_has_work(struct deed *deed, struct error *err);
int reshape_perform(struct deed *deed, struct error *err);
/* How much of a live file's data is on those OSTs, from 0 to 1. */
int reshape_share(const struct subject *subject, const struct osts *osts, double *share,
                  struct error *err);
