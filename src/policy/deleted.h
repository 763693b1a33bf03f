/* Files that were deleted, and of which an archive still has a copy. */
#pragma once

#include "policy/lineup.h"
#include "policy/subject.h"

typedef int deleted_visitor(void *context, struct subject *subject, struct candidate *candidate,
                            struct error *err);
/* Visits each name that such a file had. One that `catalog` has under another name is not deleted.
 */
int deleted_each(struct engine *engine, struct catalog *catalog, deleted_visitor *visit,
                 void *context, struct error *err);

/* Fills in the subject, which has its path, from the archive. Returns 1, or 0 if the archive no
 * longer has that name, or the file has another now. */
int deleted_look(struct archive *archive, const struct candidate *candidate,
                 struct subject *subject, struct error *err);
/* Drops that name. The data goes at the next `expire`, which first looks for it in the tree. */
int deleted_drop(struct archive *archive, const struct candidate *candidate, const char *path,
                 struct error *err);
/* The archive that has it, among the engine's readers. */
struct archive *deleted_archive(struct engine *engine, const struct candidate *candidate,
                                struct error *err);
