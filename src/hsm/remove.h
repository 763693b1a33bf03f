/* Makes the archive forget files; their data goes at the next `expire`. The files keep their
 * data, and lose only Lustre's flags. The tree must be open and claimed. */
#pragma once

#include "hsm/hsm.h"

/* A path that exists stands for the files that are there now, and with `also_deleted` for those
 * that were. One that does not exist stands for all that was there. On Lustre, LUSTRE_BY_FID and a
 * FID stand for that file, deleted or not. Adds the names to *count. */
int hsm_remove(struct hsm *hsm, const char *path, bool also_deleted, _Atomic int64_t *count,
               struct error *err);
/* Only the file with this id, as fs_id_show() has it. Fails with ENOENT unless it is still at
 * `path`. Unless `owner` is -1, what the archive has of other users' files stays. */
int hsm_remove_one(struct hsm *hsm, const char *path, const char *file, int64_t owner,
                   _Atomic int64_t *count, struct error *err);
