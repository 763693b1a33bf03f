#include "hsm/sight.h"

#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "move/draft.h"

int sight_identify(struct hsm *hsm, int dir, const char *name, const char *path, struct fs_id *id,
                   const struct reporter *notices, struct error *err)
{
    struct fs_file file;
    AUTO_FREE char *parent = path_parent(path, err);
    if (!parent)
        return -1;
    if (*path && (draft_name_is_ours(name) || fs_excludes(hsm->fs, parent, name)))
        return 0;
    if (fs_examine(hsm->fs, dir, name, &file) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot examine it");
    if (file.is_foreign && notices && notices->report)
        report(notices, "%s/%s is a mount point, and is left out", hsm->shown_root, path);
    *id = file.id;
    return !file.is_foreign;
}

struct sight {
    struct hsm *hsm;
    sight_visitor *visit;
    void *context;
};

static int visit_item(void *context, struct walk_item *item, struct error *err)
{
    const struct sight *sight = context;
    struct fs_id id;
    int belongs =
        sight_identify(sight->hsm, item->dir, item->name, item->entry.path, &id, NULL, err);
    if (belongs <= 0)
        return belongs < 0 ? -1 : WALK_SKIP;
    return sight->visit(sight->context, item, id, err) < 0 ? -1 : WALK_ENTER;
}

static void fail(void *context, const char *path, const struct error *err)
{
    hsm_fail(((const struct sight *)context)->hsm, path, err);
}

int sight_walk(struct hsm *hsm, const char *path, sight_visitor *visit, void *context,
               struct error *err)
{
    int root = fs_root(hsm->fs);
    struct walk walk = {.threads = mover_threads(&hsm->mover, root, root),
                        .freshness = ENTRY_FRESH,
                        .context = &(struct sight){hsm, visit, context},
                        .visit = visit_item,
                        .failed = fail};
    return walk_tree(&walk, root, path, -1, err);
}

int sight_walk_existing(struct hsm *hsm, const char *path, sight_visitor *visit, void *context,
                        struct error *err)
{
    AUTO_FD int fd = dir_open_below(fs_root(hsm->fs), path, O_PATH);
    if (fd < 0)
        return error_set(err, errno, "%s",
                         dir_is_absent(errno) ? "it does not exist" : strerror(errno));
    return sight_walk(hsm, path, visit, context, err);
}
