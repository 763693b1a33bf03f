/* Adopts plain files that are already somewhere safe as copies. They stay where and as they are:
 * millrace never changes or deletes one. The tree must be open and claimed. */
#pragma once

#include "hsm/save.h"

/* Ties the file at `path`, or each file below it, to the one at the same place below the URL
 * `copy`, if their contents are equal. */
int hsm_link(struct hsm *hsm, const char *path, const char *copy, struct save_totals *totals,
             struct error *err);
/* The same, but first it fetches what `path` lacks, and overwrites nothing. */
int hsm_import(struct hsm *hsm, const char *path, const char *source, struct save_totals *totals,
               struct error *err);
