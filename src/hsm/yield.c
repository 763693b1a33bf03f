#include "hsm/yield.h"

#include <fcntl.h>

#include "base/clock.h"
#include "fs/lustre/layout.h"

/* Whoever only looks at a file's flags has it open for a moment. */
enum { MOST_TRIES = 3, PAUSE_MS = 50 };

static int require_releasable(const struct hsm *hsm, struct lustre_state state, struct error *err)
{
    if (state.flags & (LUSTRE_NO_RELEASE | LUSTRE_NO_ARCHIVE))
        return error_set(err, EPERM, "it is marked %s; see lfs hsm_clear",
                         state.flags & LUSTRE_NO_RELEASE ? "norelease" : "noarchive");
    if (lustre_state_is_clean(state) && state.archive_id != hsm->archive->config->id)
        return error_set(err, EXDEV,
                         "Lustre has it in the archive with id %u; choose that one, or move it to "
                         "this one with millrace link",
                         state.archive_id);
    return 0;
}

int yield_prepare(struct vetting *vetting, struct enrolment *enrolment,
                  const struct walk_item *item, struct fs_id id, struct vetted *vetted,
                  struct error *err)
{
    struct hsm *hsm = vetting->hsm;
    struct lustre_state state;
    AUTO_KNOWN known = {0};
    AUTO_FD int fd = lustre_open_idle(item->dir, item->name);
    if (fd < 0)
        return error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0 || require_releasable(hsm, state, err) < 0 ||
        names_node_of(hsm->archive, id, &known, err) < 0)
        return -1;
    *vetted = (struct vetted){item->entry, known.node.id, .marker.size = (int64_t)item->entry.size};
    int is_enrolled = enrol_check(hsm, fd, id, state, &vetted->marker, err);
    if (is_enrolled != 0)
        return is_enrolled < 0 ? -1 : vetting_check_copy(vetting, &vetted->marker, err);
    return enrolment_add(enrolment, take_fd(&fd), item->entry.path, id, err);
}

static int ask_lustre(struct hsm *hsm, struct fs_id id, struct error *err)
{
    for (int tries = 1;; tries++) {
        if (lustre_request(fs_lustre(hsm->fs), LUSTRE_RELEASE, 0, &id, 1, err) == 0)
            return 0;
        if (err->code != EBUSY && err->code != ESTALE)
            return -1;
        if (tries == MOST_TRIES)
            return error_set(err, EBUSY, "it is in use");
        clock_sleep_ms(PAUSE_MS);
    }
}

static int refuse_changed(struct error *err)
{
    return error_set(err, EPERM, "Lustre refuses: it has just changed");
}

/* Before Lustre 2.16 a migration leaves a file clean, with a data version that is no longer the
 * archived one. Nothing else would ever mend that. */
static int enrol_anew(struct hsm *hsm, struct enrolment *enrolment, const char *path,
                      struct fs_id id, struct error *err)
{
    struct lustre_state state;
    AUTO_STRIPING striping = {0};
    AUTO_FD int fd = lustre_open_fid(fs_lustre(hsm->fs), id, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0 || require_releasable(hsm, state, err) < 0 ||
        striping_read(fd, &striping, err) < 0)
        return -1;
    if (striping.mirrors > 1)
        return error_set(err, EPERM, "it has mirrors, and Lustre releases no such file");
    if (!lustre_state_is_clean(state))
        return refuse_changed(err);
    if (enrol_withdraw(hsm, fd, id, false, err) < 0 ||
        enrolment_add(enrolment, take_fd(&fd), path, id, err) < 0)
        return -1;
    return enrolment_finish(enrolment, err);
}

int yield_file(struct hsm *hsm, struct enrolment *enrolment, const char *path, struct fs_id id,
               struct error *err)
{
    if (ask_lustre(hsm, id, err) == 0)
        return 0;
    if (err->code != EPERM || enrol_anew(hsm, enrolment, path, id, err) < 0)
        return -1;
    return ask_lustre(hsm, id, err) == 0 ? 0 : err->code == EPERM ? refuse_changed(err) : -1;
}
