#include "hsm/remove.h"

#include <string.h>

#include "base/dir.h"
#include "hsm/commit.h"
#include "hsm/enrol.h"
#include "hsm/sight.h"

struct removal {
    const struct hsm *hsm;
    struct archive *archive;
    _Atomic int64_t *count;
    bool is_gone; /* whether names that stand go too */
    int depth;
    const char *only_file; /* may be NULL */
    int64_t owner;
    atomic_bool *has_met; /* that file */
};

static int drop_name(void *context, const struct db_value *columns, struct error *err)
{
    struct archive *archive = context;
    HOLD(&archive->lock);
    return commit_add(archive, RECORD_DROP_NAME, DB_ARGS(columns[0], columns[1], columns[2]), err);
}

static bool may_drop(const struct removal *removal, const struct entry *entry)
{
    return removal->owner < 0 || (int64_t)entry->uid == removal->owner;
}

static bool is_meant(const struct removal *removal, const struct walk_item *item, struct fs_id id)
{
    return may_drop(removal, &item->entry) &&
           (!removal->only_file || strcmp(removal->only_file, fs_id_show(id).text) == 0);
}

/* Before its record goes, Lustre must stop letting its owner release it. */
static int withdraw(const struct hsm *hsm, const struct walk_item *item, struct fs_id id,
                    struct error *err)
{
    if (!fs_lustre(hsm->fs) || !S_ISREG(item->entry.mode))
        return 0;
    AUTO_FD int fd = lustre_open_idle(item->dir, item->name);
    return fd < 0 ? error_sys(err, "cannot open it") : enrol_withdraw(hsm, fd, id, true, err);
}

static int drop_file(struct archive *archive, int64_t node, struct error *err)
{
    if (commit_rows(archive, RECORD_DROP_NAME, "names_to_drop", DB_ARGS(db_int(node)), err) < 0)
        return -1;
    return commit_rows(archive, RECORD_DROP_NODE, "states_to_drop", DB_ARGS(db_int(node)), err);
}

/* The file is here and whole, so it does not claim its versions. */
static int remove_live(void *context, const struct walk_item *item, struct fs_id id,
                       struct error *err)
{
    const struct removal *removal = context;
    struct archive *archive = removal->archive;
    AUTO_KNOWN known = {0};
    struct name name;
    if (S_ISDIR(item->entry.mode) || !is_meant(removal, item, id))
        return 0;
    if (removal->only_file)
        *removal->has_met = true;
    struct fs_marker marker;
    int is_released =
        released_find(removal->hsm->fs, item->dir, item->name, &item->entry, &marker, err);
    if (is_released != 0)
        return is_released < 0 ? -1
                               : error_set(err, EBUSY,
                                           "it is released, so the archive has its only copy; run "
                                           "millrace restore first");
    if (withdraw(removal->hsm, item, id, err) < 0)
        return -1;
    int is_named = names_resolve(archive, item->entry.path, LATEST, &name, NULL, err);
    int is_known = is_named < 0 ? -1 : names_node_of(archive, id, &known, err);
    if (is_known < 0 ||
        (is_named &&
         rows_each(archive->index, "owned_names_called",
                   DB_ARGS(db_int(name.parent), db_text(name.text), db_int(removal->owner)),
                   drop_name, archive, err) < 0) ||
        drop_file(archive, may_drop(removal, &known.node.entry) ? known.node.id : 0, err) < 0)
        return -1;
    *removal->count += is_named || is_known;
    return 0;
}

static row_visitor remove_name;

static int remove_below(struct removal removal, int64_t node, struct error *err)
{
    int is_new = names_visit_once(removal.archive, node, removal.depth++, err);
    return is_new <= 0 ? is_new
                       : rows_each(removal.archive->index, "names_in", DB_ARGS(db_int(node)),
                                   remove_name, &removal, err);
}

/* Only names are dropped: `expire` asks the file system before it drops what they led to. Those
 * below go first, so that a rerun still finds its way to the rest. */
static int remove_name(void *context, const struct db_value *columns, struct error *err)
{
    const struct removal *removal = context;
    struct archive *archive = removal->archive;
    struct name name = name_from(columns);
    int has_moved = name.until == 0 ? 0 : names_is_named(archive, name.node, err);
    if (has_moved < 0 || (!has_moved && remove_below(*removal, name.node, err) < 0))
        return -1;
    if (name.until == 0 && !removal->is_gone)
        return 0;
    ++*removal->count;
    return drop_name(archive, columns, err) < 0 ? -1 : commit_if_due(archive, err);
}

static int remove_past(struct removal *removal, const char *path, struct error *err)
{
    struct name name;
    if (!*path)
        return remove_below(*removal, ROOT_NODE, err) < 0 ? -1 : 1;
    int found = names_resolve(removal->archive, path, LATEST, &name, NULL, err);
    return found <= 0 ? found
                      : rows_each(removal->archive->index, "names_called",
                                  DB_ARGS(db_int(name.parent), db_text(name.text)), remove_name,
                                  removal, err);
}

static int remove_by_fid(struct hsm *hsm, struct fs_id fid, _Atomic int64_t *count,
                         struct error *err)
{
    AUTO_KNOWN known = {0};
    int found = names_node_of(hsm->archive, fid, &known, err);
    if (found <= 0 || !S_ISREG(known.node.entry.mode))
        return found < 0 ? -1 : 0;
    AUTO_FD int fd = lustre_open_fid(fs_lustre(hsm->fs), fid, O_RDONLY | O_NONBLOCK);
    if (fd < 0 && errno != ENOENT)
        return error_sys(err, "cannot open it");
    if (fd >= 0 && enrol_withdraw(hsm, fd, fid, true, err) < 0)
        return -1;
    ++*count;
    return drop_file(hsm->archive, known.node.id, err);
}

int hsm_remove(struct hsm *hsm, const char *path, bool also_deleted, _Atomic int64_t *count,
               struct error *err)
{
    struct fs_id fid;
    if (fs_lustre(hsm->fs) && lustre_fid_in_path(path, &fid))
        return remove_by_fid(hsm, fid, count, err);
    AUTO_FD int fd = dir_open_below(fs_root(hsm->fs), path, O_PATH);
    struct removal removal = {hsm, hsm->archive, count, .is_gone = fd < 0, .owner = -1};
    if (fd < 0 && !dir_is_absent(errno)) {
        error_sys(err, "cannot examine it");
        hsm_fail(hsm, path, err);
        return 0;
    }
    if (fd >= 0 && sight_walk(hsm, path, remove_live, &removal, err) < 0)
        return -1;
    int found = fd < 0 || also_deleted ? remove_past(&removal, path, err) : 1;
    if (found == 0 && fd < 0) {
        error_set(err, ENOENT, "it does not exist, and the archive has nothing by that name");
        hsm_fail(hsm, path, err);
    }
    return found < 0 ? -1 : 0;
}

int hsm_remove_one(struct hsm *hsm, const char *path, const char *file, int64_t owner,
                   _Atomic int64_t *count, struct error *err)
{
    AUTO_FD int fd = dir_open_below(fs_root(hsm->fs), path, O_PATH);
    atomic_bool has_met = false;
    struct removal removal = {
        hsm, hsm->archive, count, .only_file = file, .owner = owner, .has_met = &has_met};
    if ((fd >= 0 || !dir_is_absent(errno)) && sight_walk(hsm, path, remove_live, &removal, err) < 0)
        return -1;
    return has_met ? 0
                   : error_set(err, ENOENT,
                               "it was moved or deleted before its turn came, so its copies stay");
}
