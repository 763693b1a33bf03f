#include "hsm/enrol.h"

#include <string.h>

#include "fs/guard.h"
#include "fs/lustre/marker.h"
#include "fs/lustre/pcc_loan.h"
#include "hsm/sight.h"
#include "hsm/window.h"

struct enrolment {
    struct vetting *vetting;
    struct hsm *hsm;
    bool adopts;
    bool must_tell; /* of each file that it cannot adopt */
    struct outcomes outcomes;
    struct window *window;
    atomic_bool needs_copytool;
    atomic_bool has_stopped;
    _Atomic int64_t count;
};

bool enrol_applies(const struct hsm *hsm)
{
    return hsm->config->lustre.hsm && !hsm->config->lustre.observe_only && fs_lustre(hsm->fs);
}

int enrol_require_acting(const struct config *config, struct error *err)
{
    return config->lustre.observe_only
               ? error_set(err, EPERM, "with lustre { observe_only }, millrace changes no file")
               : 0;
}

static uint32_t own_id(const struct hsm *hsm)
{
    return (uint32_t)hsm->archive->config->id;
}

/* Whether a recovery would give the file this version. */
static int stands(struct archive *archive, struct fs_id id, const struct fs_marker *marker,
                  struct error *err)
{
    AUTO_KNOWN known = {0};
    int found = names_node_of(archive, id, &known, err);
    if (found <= 0 || known.is_damaged || strcmp(known.node.version.text, marker->version) != 0)
        return found < 0 ? -1 : 0;
    return names_is_named(archive, known.node.id, err);
}

int enrol_check(struct hsm *hsm, int fd, struct fs_id id, struct lustre_state state,
                struct fs_marker *marker, struct error *err)
{
    if (!lustre_state_is_clean(state) || state.archive_id != own_id(hsm))
        return 0;
    int found = lustre_marker_read(fd, id, marker, err);
    if (found <= 0 || marker->archive_id != state.archive_id)
        return found < 0 ? -1 : 0;
    return stands(hsm->archive, id, marker, err);
}

static int refuse_released(struct error *err)
{
    return error_set(err, EBUSY, "it is released, so the archive has its only copy");
}

/* Lustre does not restore a released file that is dirty. */
static int make_dirty(int fd, struct error *err)
{
    struct lustre_state state;
    if (lustre_state_change(fd, LUSTRE_EXISTS | LUSTRE_DIRTY, 0, 0, err) < 0 ||
        lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (!(state.flags & LUSTRE_RELEASED))
        return 0;
    return lustre_state_change(fd, 0, LUSTRE_DIRTY, 0, err) < 0 ? -1 : refuse_released(err);
}

/* Returns 1, having made it dirty, if it no longer has this data version. */
static int has_moved_on(int fd, uint64_t data_version, struct error *err)
{
    uint64_t now;
    int result = lustre_data_version(fd, &now, err);
    if (result == 0 && now == data_version)
        return 0;
    return make_dirty(fd, err) < 0 || result < 0 ? -1 : 1;
}

static int refuse_changed(struct error *err)
{
    return error_set(err, ENODATA, "it has just changed");
}

/* Vetting can take hours, in which another may have enrolled it. */
static int replace_marker(int fd, struct fs_id id, const struct fs_marker *marker,
                          struct error *err)
{
    struct lustre_state state;
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (state.flags & LUSTRE_RELEASED)
        return error_set(err, EALREADY, "it has been released meanwhile");
    return lustre_state_is_clean(state) && make_dirty(fd, err) < 0
               ? -1
               : lustre_marker_write(fd, id, marker, err);
}

int enrol_mark(struct vetting *vetting, int fd, struct fs_id id, uint64_t *data_version,
               struct error *err)
{
    struct fs_marker marker, old;
    if (vetting_check_open(vetting, fd, id, &marker, data_version, err) < 0) {
        /* A client with a slow clock wrote it, and `archive` would go by the ctime for ever. */
        if (err->code == EILSEQ && make_dirty(fd, err) == 0 &&
            lustre_marker_write(fd, id, NULL, err) == 0)
            err->code = ENODATA;
        return -1;
    }
    int found = lustre_marker_read(fd, id, &old, err);
    bool is_same = found > 0 && old.archive_id == marker.archive_id &&
                   strcmp(old.version, marker.version) == 0;
    if (found < 0 || (!is_same && replace_marker(fd, id, &marker, err) < 0))
        return -1;
    int has_moved = is_same ? 0 : has_moved_on(fd, *data_version, err);
    if (has_moved != 0)
        return has_moved;
    int still = stands(vetting->hsm->archive, id, &marker, err);
    return still == 0  ? error_set(err, ENODATA, "it is not archived; run millrace archive first")
           : still < 0 ? -1
                       : 0;
}

static void hear(void *context, const char *path, int64_t size, const struct error *err)
{
    struct enrolment *enrolment = context;
    enrolment->count += !err;
    if (err)
        outcomes_tell(&enrolment->outcomes, enrolment->hsm, path, err);
}

struct enrolment *enrolment_begin(struct vetting *vetting, bool adopts, struct outcomes outcomes,
                                  struct error *err)
{
    struct hsm *hsm = vetting->hsm;
    AUTO_FREE struct enrolment *enrolment = malloc(sizeof(*enrolment));
    if (!enrolment || geteuid() != 0) {
        error_set(err, EPERM, "only root can tell Lustre that a file is archived");
        return NULL;
    }
    *enrolment = (struct enrolment){vetting, hsm, adopts, .outcomes = outcomes};
    if (guard_note_use(fs_root(hsm->fs), err) < 0)
        return NULL;
    enrolment->window =
        window_open(&(struct window_plan){hsm, LUSTRE_ARCHIVE, hear, enrolment}, err);
    return enrolment->window ? TAKE(enrolment) : NULL;
}

void enrolment_close(struct enrolment *enrolment)
{
    window_close(enrolment->window);
    free(enrolment);
}

/* Returns 1, or 0 if only a copytool can. Lustre takes no note of a write before it has the flags.
 */
static int declare(struct enrolment *enrolment, int fd, struct fs_id id, uint64_t data_version,
                   struct error *err)
{
    struct fs_marker marker;
    if (enrolment->needs_copytool)
        return 0;
    if (lustre_state_declare(fd, own_id(enrolment->hsm), data_version, err) < 0) {
        if (err->code == EOPNOTSUPP && data_version != 0)
            enrolment->needs_copytool = true;
        return err->code == EOPNOTSUPP ? 0 : -1;
    }
    int has_moved = has_moved_on(fd, data_version, err);
    if (has_moved != 0)
        return has_moved < 0 ? -1 : refuse_changed(err);
    /* A removal may have taken it since it was written. */
    if (lustre_marker_read(fd, id, &marker, err) <= 0)
        return make_dirty(fd, err) < 0 ? -1 : refuse_changed(err);
    enrolment->count++;
    return 1;
}

enum { NEEDS_NOTHING, NEEDS_ENROLLING, NEEDS_ADOPTING };

/* If it needs enrolling it is then not clean. One to adopt stays so until its copy is vetted. */
static int prepare(const struct enrolment *enrolment, int fd, struct fs_id id, struct error *err)
{
    struct lustre_state state;
    struct fs_marker marker;
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (enrolment->must_tell && (state.flags & LUSTRE_RELEASED) &&
        state.archive_id != own_id(enrolment->hsm))
        return error_set(err, EXDEV,
                         "it is released to Lustre's archive id %u; run millrace restore first",
                         state.archive_id);
    if (state.flags & (LUSTRE_RELEASED | LUSTRE_NO_ARCHIVE))
        return NEEDS_NOTHING;
    if (!lustre_state_is_clean(state))
        return NEEDS_ENROLLING;
    if (state.archive_id != own_id(enrolment->hsm))
        return enrolment->adopts ? NEEDS_ADOPTING : NEEDS_NOTHING;
    int is_enrolled = enrol_check(enrolment->hsm, fd, id, state, &marker, err);
    if (is_enrolled != 0)
        return is_enrolled < 0 ? -1 : NEEDS_NOTHING;
    /* lhsmtool_posix's archive may share the id. */
    if (enrolment->hsm->config->lustre.posix_archives &&
        lustre_marker_read(fd, id, &marker, err) == 0)
        return NEEDS_ADOPTING;
    return make_dirty(fd, err) < 0 ? -1 : NEEDS_ENROLLING;
}

int enrolment_add(struct enrolment *enrolment, int fd, const char *path, struct fs_id id,
                  struct error *err)
{
    AUTO_FD int taken = fd;
    struct stat file;
    uint64_t data_version;
    int need = prepare(enrolment, fd, id, err);
    if (need <= NEEDS_NOTHING)
        return need;
    int marked = enrol_mark(enrolment->vetting, fd, id, &data_version, err);
    if (marked > 0)
        marked = enrol_mark(enrolment->vetting, fd, id, &data_version, err);
    if (marked != 0)
        return marked < 0 ? -1 : refuse_changed(err);
    if (need == NEEDS_ADOPTING && make_dirty(fd, err) < 0)
        return -1;
    int is_declared = declare(enrolment, fd, id, data_version, err);
    if (is_declared != 0)
        return is_declared < 0 ? -1 : 0;
    if (lustre_state_change(fd, LUSTRE_EXISTS | LUSTRE_DIRTY, 0, own_id(enrolment->hsm), err) < 0)
        return -1;
    if (fstat(fd, &file) < 0)
        return error_sys(err, "cannot examine it");
    if (window_add(enrolment->window, take_fd(&taken), path, file.st_size, err) == 0)
        return 0;
    enrolment->has_stopped = true;
    return -1;
}

int enrolment_finish(struct enrolment *enrolment, struct error *err)
{
    return window_drain(enrolment->window, err);
}

static int visit(void *context, const struct walk_item *item, struct fs_id id, struct error *err)
{
    struct enrolment *enrolment = context;
    if (!S_ISREG(item->entry.mode) || enrolment->has_stopped)
        return 0;
    int fd = lustre_open_idle(item->dir, item->name);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open it");
    if (enrolment_add(enrolment, fd, item->entry.path, id, err) == 0 || enrolment->has_stopped)
        return 0;
    bool is_unready = err->code == ENODATA || err->code == EINPROGRESS || err->code == EAGAIN ||
                      err->code == EALREADY;
    return is_unready && !enrolment->must_tell ? 0 : -1;
}

int64_t hsm_enrol(struct hsm *hsm, const struct strings *paths, enum enrol_purpose purpose,
                  struct error *err)
{
    if (!enrol_applies(hsm) || (geteuid() != 0 && purpose != ENROL_ASKED))
        return 0;
    AUTO_FREE struct vetting *vetting = calloc(1, sizeof(*vetting));
    if (!vetting)
        return error_memory(err);
    vetting->hsm = hsm;
    AUTO(enrolment)
    enrolment = enrolment_begin(vetting, purpose != ENROL_ARCHIVED, (struct outcomes){0}, err);
    if (!enrolment)
        return -1;
    enrolment->must_tell = purpose == ENROL_ASKED;
    for (size_t i = 0; i < paths->count; i++)
        if (sight_walk_existing(hsm, paths->items[i], visit, enrolment, err) < 0 &&
            (purpose == ENROL_ASKED || (err->code != ENOENT && err->code != ENOTDIR)))
            hsm_fail(hsm, paths->items[i], err);
    if (enrolment_finish(enrolment, err) < 0)
        return error_wrap(err, "the copies are made, but the files cannot be released yet");
    return enrolment->count;
}

/* Whoever has seen the marker may be about to make the file clean, and then it must stay. */
static int forget(int fd, struct fs_id id, const struct fs_marker *marker, bool was_clean,
                  struct error *err)
{
    struct lustre_state state = {0};
    if (lustre_marker_remove(fd, err) < 0)
        return -1;
    int pending = was_clean ? 0 : lustre_pending(fd, err);
    bool has_failed = pending < 0 || lustre_state_get(fd, &state, err) < 0;
    bool is_needed = pending == LUSTRE_ARCHIVE ||
                     (lustre_state_is_clean(state) && state.archive_id == marker->archive_id);
    if (!has_failed && !is_needed)
        return 0;
    return lustre_marker_write(fd, id, marker, err) < 0 || has_failed
               ? -1
               : error_set(err, EBUSY, "it is being archived");
}

int enrol_withdraw(const struct hsm *hsm, int fd, struct fs_id id, bool forgets, struct error *err)
{
    struct lustre_state state;
    struct fs_marker marker;
    int found = lustre_marker_read(fd, id, &marker, err);
    if (found <= 0 || marker.archive_id != own_id(hsm))
        return found < 0 ? -1 : 0;
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    bool is_ours = state.archive_id == marker.archive_id && (state.flags & LUSTRE_EXISTS);
    if (is_ours && (state.flags & LUSTRE_RELEASED))
        return refuse_released(err);
    if (forgets && (state.flags & LUSTRE_RELEASED) &&
        pcc_loan_read(fd, &(struct pcc_loan){0}, err) != 0)
        return error_set(
            err, EBUSY, "it is attached to a node's PCC, so the archive has its only durable copy");
    if (!forgets)
        return is_ours ? make_dirty(fd, err) : 0;
    /* Lustre refuses this if it has been released meanwhile. */
    uint32_t all = LUSTRE_EXISTS | LUSTRE_ARCHIVED | LUSTRE_DIRTY | LUSTRE_LOST;
    return is_ours && lustre_state_change(fd, 0, all, 0, err) < 0
               ? -1
               : forget(fd, id, &marker, lustre_state_is_clean(state), err);
}
