/* Adopts plain files that are already somewhere safe as copies. They stay where and as they are:
 * millrace never changes or deletes one. The tree must be open and claimed. */
#pragma once

#include "hsm/save.h"

/* Ties the file at `path`, or each file below it, to the one at the same place below the URL
 * `copy`, if their contents are equal. */
int hsm_link(struct hsm *hsm, const char *path, const char *copy, struct save_totals *totals,
             struct error *err);
/* The same on Lustre, for the files that are not archived yet. Each one's copy is anywhere below
 * `source`, and its name is the file's FID, as lhsmtool_posix has it, or ends in __ and that, as
 * robinhood's backup mode has it. */
int hsm_link_by_fid(struct hsm *hsm, const char *path, const char *source,
                    struct save_totals *totals, struct error *err);
/* The same as hsm_link(), but first it fetches what `path` lacks, or with `as_released` makes
 * released files of that. It overwrites nothing. */
int hsm_import(struct hsm *hsm, const char *path, const char *source, bool as_released,
               struct save_totals *totals, struct error *err);
