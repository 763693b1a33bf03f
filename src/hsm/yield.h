/* The part of releasing that has Lustre do it. Lustre itself refuses a file that has changed since
 * it was enrolled. It does release one that is open, and restores it at the next read or write. */
#pragma once

#include "hsm/enrol.h"

/* Makes sure that the file is enrolled, or soon will be, with a copy that is still there. */
int yield_prepare(struct vetting *vetting, struct enrolment *enrolment,
                  const struct walk_item *item, struct fs_id id, struct vetted *vetted,
                  struct error *err);
/* After enrolment_finish(). */
int yield_file(struct hsm *hsm, struct enrolment *enrolment, const char *path, struct fs_id id,
               struct error *err);
