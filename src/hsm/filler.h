/* The part of restoring that writes data into released files. */
#pragma once

#include "fs/guard.h"
#include "hsm/restore.h"
#include "hsm/stub.h"
#include "hsm/unpack.h"

/* Writes the version into a held, released file, which holds_finish() then makes whole. After a
 * failure it is released as before. */
int filler_fill(struct hsm *hsm, struct hold *hold, const struct fetched *fetched,
                enum restore_conflict conflict, struct error *err);

/* Notes that the file or stub at `path` is to be restored. */
int filler_want(struct hsm *hsm, const char *path, const struct fs_marker *marker,
                struct error *err);
/* For a mover, which may have been given up for lost and still be running. */
int filler_want_in_turn(struct hsm *hsm, const char *path, const struct fs_marker *marker,
                        struct stub_turn turn, struct error *err);
/* Restores all that were noted, in the order of the packs, and forgets them. `request->paths` is
 * not read. */
int filler_run(struct hsm *hsm, const struct guard *guard, struct restore *request,
               struct error *err);

/* Whether a failure says nothing of the archive or of the next file. That one may be smaller, or
 * have another quota. */
bool filler_is_files_own(const struct error *err);
