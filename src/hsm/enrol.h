/* Makes archived files releasable on Lustre, and takes that back. Nothing is copied.
 *
 * 1. Lustre lets an owner release any file that it holds to be archived and clean. So a file gets
 *    those flags only after its marker names a committed, confirmed copy of its present content.
 * 2. Having a file open does not keep a release away. So a marker is written only while the
 *    file is not clean, and removed only while it is not clean under the archive's id.
 * 3. `expire` spares every version that a marker names. A marker comes before the last look at the
 *    index, so that no `expire` can have missed it.
 * 4. A file that is clean under another archive id is left to whoever has that id. */
#pragma once

#include "fs/lustre/hsm.h"
#include "hsm/release.h"
#include "hsm/vetting.h"

/* Whether the open tree is on Lustre, and millrace is its HSM. */
bool enrol_applies(const struct hsm *hsm);
/* Fails if millrace is only to observe. */
int enrol_require_acting(const struct config *config, struct error *err);

/* Returns 1, and gives its marker, if the open file is enrolled in the open archive with the
 * version that this has for it. */
int enrol_check(struct hsm *hsm, int fd, struct fs_id id, struct lustre_state state,
                struct fs_marker *marker, struct error *err);
/* Writes the marker of an open file, and gives the data version that it holds for. Fails with
 * ENODATA if the file must be archived first, with EINPROGRESS if its copy is not yet confirmed,
 * and with EALREADY if it is released. Returns 1 if that version has moved meanwhile, so that it is
 * to be done again: on Lustre 2.15 the marker itself moves that of a file with data on the MDT. */
int enrol_mark(struct vetting *vetting, int fd, struct fs_id id, uint64_t *data_version,
               struct error *err);

/* Safe to share between threads. */
struct enrolment;

/* With `adopts`, it also takes files from other archive ids. `outcomes` hears of failures alone. */
struct enrolment *enrolment_begin(struct vetting *vetting, bool adopts, struct outcomes outcomes,
                                  struct error *err);
void enrolment_close(struct enrolment *enrolment);
DEFINE_AUTO(enrolment, enrolment_close)

/* Takes `fd`, from lustre_open_idle(). Before Lustre 2.16 it only asks a copytool to. */
int enrolment_add(struct enrolment *enrolment, int fd, const char *path, struct fs_id id,
                  struct error *err);
/* Waits for that copytool. More may be added afterwards. */
int enrolment_finish(struct enrolment *enrolment, struct error *err);

enum enrol_purpose {
    ENROL_ARCHIVED, /* passes over files that have no current, confirmed copy */
    ENROL_LINKED,   /* the same, and it takes files from other archive ids */
    ENROL_ASKED,    /* it takes them too, and a file that has no such copy is a failure */
};

/* Enrols the files at and below `paths`, if that applies. Returns how many it had to. */
int64_t hsm_enrol(struct hsm *hsm, const struct strings *paths, enum enrol_purpose purpose,
                  struct error *err);

/* Makes an open file unreleasable, if it is enrolled in the open archive. With `forgets` it loses
 * its marker too. Fails with EBUSY if it is released. */
int enrol_withdraw(const struct hsm *hsm, int fd, struct fs_id id, bool forgets, struct error *err);
