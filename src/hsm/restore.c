#include "hsm/restore.h"

#include "base/dir.h"
#include "base/path.h"
#include "fs/lustre/files.h"
#include "hsm/filler.h"
#include "hsm/released.h"
#include "hsm/sight.h"
#include "hsm/summon.h"

struct restoring {
    struct hsm *hsm;
    struct restore *request;
};

static int note(struct restoring *restoring, const struct walk_item *item, struct error *err)
{
    struct hsm *hsm = restoring->hsm;
    struct fs_marker marker;
    int found = released_find(hsm->fs, item->dir, item->name, &item->entry, &marker, err);
    if (found <= 0)
        return found < 0 && err->code != ENOENT ? -1 : 0;
    if (marker.archive_id == hsm->archive->config->id ||
        (fs_lustre(hsm->fs) && S_ISREG(item->entry.mode)))
        return filler_want(hsm, item->entry.path, &marker, err);
    if (restoring->request->skips_other_archives &&
        archive_config_find(hsm->config->archives, marker.archive_id, err)) {
        restoring->request->skipped++;
        return 0;
    }
    return error_set(err, EXDEV, "its data is in the archive with id %u", marker.archive_id);
}

static int visit(void *context, const struct walk_item *item, struct fs_id id, struct error *err)
{
    struct restoring *restoring = context;
    if (note(restoring, item, err) < 0)
        outcomes_tell(&restoring->request->outcomes, restoring->hsm, item->entry.path, err);
    return 0;
}

int hsm_restore(struct hsm *hsm, struct restore *request, struct error *err)
{
    struct restoring restoring = {hsm, request};
    AUTO_GUARD guard = GUARD_INIT;
    request->skipped = 0;
    if (geteuid() == 0 && guard_open(&guard, fs_root(hsm->fs), err) < 0 && err->code != ENOTCONN)
        return error_wrap(err, "%s", fs_path(hsm->fs));
    if (db_script(hsm->archive->index, "want_nothing", err) < 0)
        return -1;
    for (size_t i = 0; i < request->paths->count; i++)
        if (sight_walk_existing(hsm, request->paths->items[i], visit, &restoring, err) < 0)
            outcomes_tell(&request->outcomes, hsm, request->paths->items[i], err);
    return filler_run(hsm, &guard, request, err);
}

int hsm_restore_from_all(struct hsm *like, struct restore *request, struct error *err)
{
    request->skips_other_archives = true;
    bool is_needed = !like->archive || request->skipped > 0;
    for (const struct archive_config *at = like->config->archives; at && is_needed; at = at->next) {
        AUTO_HSM hsm = {like->config, like->problems, .warnings = like->warnings,
                        .mover = {like->mover.bandwidth, .threads = like->mover.threads}};
        if (like->archive && like->archive->config == at)
            continue;
        int result = hsm_open(&hsm, at, ARCHIVE_READ, err) < 0 ||
                             hsm_open_tree(&hsm, like->config->filesystem.path, err) < 0
                         ? -1
                         : hsm_restore(&hsm, request, err);
        like->failed += hsm.failed;
        is_needed = request->skipped > 0;
        if (result < 0)
            return -1;
    }
    return 0;
}

int hsm_restore_for_job(const struct config *config, const char *path, struct reporter problems,
                        struct error *err)
{
    const char *root = config->filesystem.path;
    if (!root || !released_are_noted(config))
        return 0;
    AUTO_FREE char *plain = path_without_pattern(path, err);
    AUTO_FREE char *real = plain ? fs_follow_to_stub(plain, err) : NULL;
    if (!real || faccessat(AT_FDCWD, real, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return real ? 0 : -1;
    AUTO_FREE char *below = fs_locate(root, real, err);
    if (!below)
        return err->code == EXDEV ? 0 : -1;
    struct restore request = {.paths = &(struct strings){&below, 1}};
    AUTO_HSM like = {config, problems, .warnings = problems};
    /* On Lustre a node needs no archive for it. */
    bool summons = config->lustre.hsm || config->lustre.posix_archives;
    if ((summons && hsm_open_tree(&like, root, err) < 0) ||
        (fs_lustre(like.fs) ? summon_below : hsm_restore_from_all)(&like, &request, err) < 0)
        return -1;
    return like.failed > 0 ? error_set(err, EIO, "not all of %s could be restored", path) : 0;
}
