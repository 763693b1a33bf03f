#include "hsm/release.h"

#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/guard.h"
#include "hsm/claims.h"
#include "hsm/commit.h"
#include "hsm/sight.h"
#include "hsm/stub.h"
#include "hsm/yield.h"
#include "move/links.h"

/* Whoever opens a file of a batch waits for its sync. */
enum { BATCH_FILES = 200 };

struct candidate {
    char *path;
    struct fs_id id;
    bool has_failed;
    struct vetted vetted;
};

struct releasing {
    struct hsm *hsm;
    struct release *request;
    bool uses_stubs;
    char *config_file;
    struct claims *claims;
    atomic_bool are_claims_unknown;
    struct links *links;
    bool takes_first_names;
    struct vetting vetting;
    struct enrolment *enrolment; /* NULL unless Lustre does the releasing */

    pthread_mutex_t lock;
    struct candidate batch[BATCH_FILES];
    struct hold holds[BATCH_FILES];
    size_t count;
};

void outcomes_tell(const struct outcomes *outcomes, struct hsm *hsm, const char *path,
                   const struct error *err)
{
    if (err)
        hsm_fail(hsm, path, err);
    if (outcomes->hear)
        outcomes->hear(outcomes->context, path, err);
}

static void tell(struct releasing *releasing, const char *path, const struct error *err)
{
    outcomes_tell(&releasing->request->outcomes, releasing->hsm, path, err);
}

static void conclude(struct releasing *releasing, const struct candidate *candidate, int result,
                     const struct error *err)
{
    releasing->request->released += result == 0;
    releasing->request->bytes += result == 0 ? candidate->vetted.marker.size : 0;
    releasing->hsm->mover.files_moved++;
    tell(releasing, candidate->path, result == 0 ? NULL : err);
}

static int require_unclaimed(struct releasing *releasing, const char *path, struct error *err)
{
    AUTO_FREE char *absolute = path_join(fs_path(releasing->hsm->fs), path, err);
    if (!absolute)
        return -1;
    if (strcmp(absolute, releasing->config_file) == 0)
        return error_set(err, EPERM, "it is the configuration, which a restore needs");
    /* Each further question could take as long to fail. */
    if (releasing->are_claims_unknown)
        return error_set(err, EHOSTUNREACH, "it is not known what jobs claim");
    if (claims_require_free(releasing->claims, absolute, err) == 0)
        return 0;
    if (err->code != EBUSY)
        releasing->are_claims_unknown = true;
    return -1;
}

/* For each batch anew: the gate may have died, and another does not know its marks. */
static int open_guard(const struct releasing *releasing, struct guard *guard, struct error *err)
{
    if (guard_open(guard, fs_root(releasing->hsm->fs), err) < 0)
        return -1;
    const char *named = guard->pass.terms.config;
    AUTO_FREE char *theirs = realpath(named, NULL);
    if (theirs && strcmp(theirs, releasing->config_file) == 0)
        return config_require_safe(releasing->hsm->config, err);
    return error_set(err, EXDEV,
                     "its gate restores with %s, not with %s; mount it again with millrace-gate -c",
                     named, releasing->config_file);
}

static int claim(struct releasing *releasing, const struct guard *guard,
                 const struct candidate *candidate, struct hold *hold, struct error *err)
{
    const struct vetted *vetted = &candidate->vetted;
    struct entry found;
    *hold = (struct hold)HOLD_INIT;
    if (require_unclaimed(releasing, candidate->path, err) < 0)
        return -1;
    AUTO_FD int place = dir_open_below(fs_root(releasing->hsm->fs), candidate->path, O_PATH);
    if (place < 0 || entry_stat(place, "", ENTRY_CACHED, &found) < 0)
        return error_sys(err, "cannot examine it");
    if (!entry_same_version(&found, &vetted->entry))
        return error_set(err, EAGAIN, "it has just changed");
    if (hold_take(hold, guard, take_fd(&place), false, err) < 0)
        return err->code == EWOULDBLOCK ? error_set(err, EBUSY, "it is in use") : -1;
    return hold_claim(hold, &vetted->marker, vetted->entry.ctime, err);
}

static void release_in_place(struct releasing *releasing)
{
    const struct candidate *claimed[BATCH_FILES];
    struct hold *holds = releasing->holds;
    struct error err;
    size_t count = 0;
    AUTO_GUARD guard = GUARD_INIT;
    if (open_guard(releasing, &guard, &err) < 0) {
        for (size_t i = 0; i < releasing->count; i++)
            conclude(releasing, &releasing->batch[i], -1, &err);
        return;
    }
    for (size_t i = 0; i < releasing->count; i++) {
        claimed[count] = &releasing->batch[i];
        if (claim(releasing, &guard, claimed[count], &holds[count], &err) == 0) {
            count++;
            continue;
        }
        hold_drop(&holds[count]);
        conclude(releasing, claimed[count], -1, &err);
    }
    int synced = holds_sync(holds, count, &err);
    for (size_t i = 0; i < count; i++) {
        int result = synced < 0 ? -1 : hold_free(&holds[i], &err);
        hold_drop(&holds[i]);
        conclude(releasing, claimed[i], result, &err);
    }
}

static void release_to_stubs(struct releasing *releasing)
{
    struct hsm *hsm = releasing->hsm;
    bool is_prepared[BATCH_FILES] = {0};
    struct error err;
    for (size_t i = 0; i < releasing->count; i++) {
        const struct candidate *candidate = &releasing->batch[i];
        const struct vetted *vetted = &candidate->vetted;
        is_prepared[i] =
            require_unclaimed(releasing, candidate->path, &err) == 0 &&
            stub_prepare(hsm, &vetted->entry, vetted->node, &vetted->marker, &err) == 0;
        if (!is_prepared[i])
            conclude(releasing, candidate, -1, &err);
    }
    int committed = commit_now(hsm->archive, &err);
    for (size_t i = 0; i < releasing->count; i++) {
        const struct candidate *candidate = &releasing->batch[i];
        if (is_prepared[i])
            conclude(releasing, candidate,
                     committed < 0 ? -1 : stub_swap_in(hsm, &candidate->vetted.entry, &err), &err);
    }
}

static void release_one_by_lustre(void *context, size_t i)
{
    struct releasing *releasing = context;
    const struct candidate *candidate = &releasing->batch[i];
    struct error err;
    if (!candidate->has_failed)
        conclude(
            releasing, candidate,
            yield_file(releasing->hsm, releasing->enrolment, candidate->path, candidate->id, &err),
            &err);
}

static void release_by_lustre(struct releasing *releasing)
{
    struct hsm *hsm = releasing->hsm;
    struct error err, trouble;
    int enrolled = enrolment_finish(releasing->enrolment, &trouble);
    for (struct candidate *at = releasing->batch; at < releasing->batch + releasing->count; at++) {
        at->has_failed = enrolled < 0 || require_unclaimed(releasing, at->path, &err) < 0;
        if (at->has_failed)
            conclude(releasing, at, -1, enrolled < 0 ? &trouble : &err);
    }
    pool_for(releasing->count, hsm_part_threads(hsm, fs_root(hsm->fs)), release_one_by_lustre,
             releasing);
}

static void flush(struct releasing *releasing)
{
    AUTO_FD int turn = claims_begin_freeing(releasing->claims);
    (releasing->enrolment    ? release_by_lustre
     : releasing->uses_stubs ? release_to_stubs
                             : release_in_place)(releasing);
    while (releasing->count > 0)
        free(releasing->batch[--releasing->count].path);
}

static int require_name_unclaimed(void *context, const struct db_value *columns, struct error *err)
{
    struct releasing *releasing = context;
    struct name name = name_from(columns);
    bool stands;
    AUTO_FREE char *dir = names_path_of(releasing->hsm->archive, name.parent, &stands, err);
    AUTO_FREE char *path = dir ? path_join(dir, name.text, err) : NULL;
    return path ? require_unclaimed(releasing, path, err) : -1;
}

static int enlist(struct releasing *releasing, const struct walk_item *item, struct fs_id id,
                  struct error *err)
{
    struct candidate candidate = {.id = id};
    struct vetting *vetting = &releasing->vetting;
    if (releasing->uses_stubs && item->entry.nlink > 1)
        return error_set(err, EMLINK, "it has several names, and a stub can stand for only one");
    if (releasing->uses_stubs && geteuid() != 0 && item->entry.uid != geteuid())
        return error_set(err, EPERM, "it is not yours, and would not get its owner back");
    if (require_unclaimed(releasing, item->entry.path, err) < 0 ||
        (releasing->enrolment
             ? yield_prepare(vetting, releasing->enrolment, item, id, &candidate.vetted, err)
             : vetting_check(vetting, item, id, &candidate.vetted, err)) < 0)
        return -1;
    /* The archive knows of names that the walk does not meet. */
    if ((item->entry.nlink > 1 && rows_each(releasing->hsm->archive->index, "live_names_of",
                                            DB_ARGS(db_int(candidate.vetted.node)),
                                            require_name_unclaimed, releasing, err) < 0) ||
        !(candidate.path = text_format(err, "%s", item->entry.path)))
        return -1;
    candidate.vetted.entry.path = candidate.path;
    candidate.vetted.entry.target = "";
    releasing->hsm->mover.files_found++;
    HOLD(&releasing->lock);
    releasing->batch[releasing->count++] = candidate;
    if (releasing->count == BATCH_FILES)
        flush(releasing);
    return 0;
}

/* A crash may have left it moving, with its blocks. Returns 1 if it is released. */
static int finish_earlier(struct releasing *releasing, const struct walk_item *item,
                          struct error *err)
{
    AUTO_GUARD guard = GUARD_INIT;
    AUTO_HOLD hold = HOLD_INIT;
    if (open_guard(releasing, &guard, err) < 0)
        return -1;
    int place = dir_open_below(item->dir, item->name, O_PATH);
    if (hold_take(&hold, &guard, place, false, err) < 0)
        return err->code == EWOULDBLOCK ? error_set(err, EBUSY, "it is in use") : -1;
    if (!hold.is_released)
        return error_set(err, EBUSY, "it is in use");
    if (!hold.marker.is_moving)
        return 1;
    return require_unclaimed(releasing, item->entry.path, err) < 0 ||
                   vetting_check_copy(&releasing->vetting, &hold.marker, err) < 0 ||
                   holds_sync(&hold, 1, err) < 0 || hold_empty(&hold, err) < 0
               ? -1
               : 1;
}

/* Returns 1 if it is released already. */
static int is_done(struct releasing *releasing, const struct walk_item *item, struct fs_id id,
                   struct error *err)
{
    struct fs_marker marker;
    int found =
        released_find(releasing->hsm->fs, item->dir, item->name, &item->entry, &marker, err);
    if (found <= 0)
        return found;
    if (S_ISLNK(item->entry.mode))
        stub_tidy(releasing->hsm, item, id, &marker);
    else if (marker.is_moving && !releasing->uses_stubs && finish_earlier(releasing, item, err) < 0)
        return -1;
    releasing->request->already++;
    tell(releasing, item->entry.path, NULL);
    return 1;
}

/* A file with several names waits until all that the walk meets are known to be unclaimed. */
static int put_off(struct releasing *releasing, const struct entry *entry, struct error *err)
{
    if (require_unclaimed(releasing, entry->path, err) < 0 &&
        db_run(releasing->hsm->archive->index, "mark", DB_ARGS(db_int((int64_t)entry->ino)), NULL,
               NULL, err) < 0)
        return -1;
    /* Given twice, even a first name is put off. */
    int is_first = links_claim(releasing->links, entry, err);
    return is_first > 0 ? links_claim(releasing->links, entry, err) : is_first;
}

static int visit(void *context, const struct walk_item *item, struct fs_id id, struct error *err)
{
    struct releasing *releasing = context;
    int result = is_done(releasing, item, id, err);
    if (result == 0 && S_ISREG(item->entry.mode))
        result = item->entry.nlink > 1 && !releasing->uses_stubs
                     ? put_off(releasing, &item->entry, err)
                     : enlist(releasing, item, id, err);
    if (result < 0)
        tell(releasing, item->entry.path, err);
    return 0;
}

static int take_linked(struct releasing *releasing, const char *path, struct error *err)
{
    struct hsm *hsm = releasing->hsm;
    struct fs_file file;
    AUTO_FD int dir = dir_open_parent(fs_root(hsm->fs), path);
    struct walk_item item = {.entry = {.path = path, .target = ""}, dir, .name = path_name(path)};
    if (dir < 0 || fs_examine(hsm->fs, dir, item.name, &file) < 0)
        return error_sys(err, "cannot examine it");
    entry_from_statx(&file.status, &item.entry);
    int result = is_done(releasing, &item, file.id, err);
    if (result != 0 || require_unclaimed(releasing, path, err) < 0)
        return result > 0 ? 0 : -1;
    int is_claimed = db_run(hsm->archive->index, "is_marked",
                            DB_ARGS(db_int((int64_t)item.entry.ino)), NULL, NULL, err);
    if (is_claimed != 0)
        return is_claimed < 0 ? -1 : error_set(err, EBUSY, "a job claims it by another name");
    if (!S_ISREG(item.entry.mode))
        return error_set(err, EAGAIN, "it has just changed");
    return releasing->takes_first_names
               ? enlist(releasing, &item, file.id, err)
               : error_set(err, EAGAIN, "it could not be released by its other name");
}

static int visit_linked(void *context, const struct entry *entry, const char *first,
                        struct error *err)
{
    struct releasing *releasing = context;
    if ((strcmp(entry->path, first) == 0) == releasing->takes_first_names &&
        take_linked(releasing, entry->path, err) < 0)
        tell(releasing, entry->path, err);
    return 0;
}

static int choose_way(struct releasing *releasing, struct error *err)
{
    struct fs *fs = releasing->hsm->fs;
    if (enrol_require_acting(releasing->hsm->config, err) < 0)
        return -1;
    if (enrol_applies(releasing->hsm)) {
        releasing->enrolment =
            enrolment_begin(&releasing->vetting, false, (struct outcomes){0}, err);
        return releasing->enrolment ? 0 : -1;
    }
    int64_t type = dir_filesystem_type(fs_root(fs));
    if (type < 0)
        return error_sys(err, "nothing is released: %s", fs_path(fs));
    const char *obstacle = fs_lustre(fs) ? "is on Lustre, and lustre { hsm } is not set"
                           : !dir_type_is_local(type)
                               ? "is on a network file system, where other clients would read zeros"
                           : geteuid() != 0 ? "can have its readers held up only by root"
                                            : NULL;
    AUTO_GUARD guard = GUARD_INIT;
    if (!obstacle && open_guard(releasing, &guard, err) == 0)
        return guard_note_use(fs_root(fs), err);
    if (!obstacle && err->code != ENOTCONN)
        return error_wrap(err, "nothing is released: %s", fs_path(fs));
    releasing->uses_stubs = true;
    if (releasing->request->allows_stubs)
        return 0;
    return error_set(err, ENOTCONN,
                     "nothing is released: %s %s; with --stubs, files become symlinks that fail "
                     "when read",
                     fs_path(fs),
                     obstacle ? obstacle
                              : "has no live gate, so readers would get zeros; mount it with "
                                "millrace-gate");
}

static int release_all(struct releasing *releasing, struct error *err)
{
    struct hsm *hsm = releasing->hsm;
    const struct strings *paths = releasing->request->paths;
    const char *file = hsm->config->file;
    if (!file || !(releasing->config_file = realpath(file, NULL)))
        return error_set(err, ENOENT, "nothing is released: there is no configuration file");
    if (choose_way(releasing, err) < 0 || !(releasing->claims = claims_open(hsm->config, err)) ||
        !(releasing->links = links_create(err)) || commit_now(hsm->archive, err) < 0 ||
        released_note(hsm, err) < 0 || db_script(hsm->archive->index, "want_nothing", err) < 0)
        return -1;
    for (size_t i = 0; i < paths->count; i++)
        if (sight_walk_existing(hsm, paths->items[i], visit, releasing, err) < 0)
            tell(releasing, paths->items[i], err);
    releasing->takes_first_names = true;
    int result = links_each(releasing->links, visit_linked, releasing, err);
    flush(releasing);
    releasing->takes_first_names = false;
    if (result < 0 || links_each(releasing->links, visit_linked, releasing, err) < 0)
        return -1;
    return db_script(hsm->archive->index, "want_nothing", err);
}

int hsm_release(struct hsm *hsm, struct release *request, struct error *err)
{
    AUTO_FREE struct releasing *releasing = calloc(1, sizeof(*releasing));
    if (!releasing)
        return error_memory(err);
    releasing->hsm = releasing->vetting.hsm = hsm;
    releasing->request = request;
    releasing->vetting.reads_back = request->verifies;
    int result = release_all(releasing, err);
    cleanup_enrolment(&releasing->enrolment);
    cleanup_links(&releasing->links);
    cleanup_claims(&releasing->claims);
    free(releasing->config_file);
    return result;
}
