#include "hsm/yield.h"

#include "base/clock.h"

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

int yield_file(struct hsm *hsm, struct fs_id id, struct error *err)
{
    for (int tries = 1;; tries++) {
        if (lustre_request(fs_lustre(hsm->fs), LUSTRE_RELEASE, 0, &id, 1, err) == 0)
            return 0;
        if (err->code != EBUSY && err->code != ESTALE)
            break;
        if (tries == MOST_TRIES)
            return error_set(err, EBUSY, "it is in use");
        clock_sleep_ms(PAUSE_MS);
    }
    return err->code == EPERM
               ? error_set(err, EPERM, "Lustre refuses: it has just changed, or has mirrors")
               : -1;
}
