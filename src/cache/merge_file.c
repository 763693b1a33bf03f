/* The stages of one file's way to the shared file system. */
#include <signal.h>
#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cache/place.h"
#include "move/attrs.h"

/* The job may have taken read permission from its own file. */
static int open_local(const struct merge *merge, struct entry *entry, struct error *err)
{
    if (!S_ISREG(entry->mode)) {
        int fd = dir_open_below(merge->local, entry->path, O_PATH);
        return fd < 0 ? error_sys(err, "cannot open it") : fd;
    }
    int fd = mover_open(merge->local, entry->path, entry, err);
    if (fd >= 0 || err->code != EACCES || merge->job_is_running)
        return fd;
    AUTO_FD int handle = dir_open_below(merge->local, entry->path, O_PATH);
    mode_t mode = (mode_t)entry->mode & 07777;
    if (handle < 0 || chmod(path_of_fd(handle).text, mode | S_IRUSR) < 0)
        return -1;
    fd = mover_open(merge->local, entry->path, entry, err);
    chmod(path_of_fd(handle).text, mode);
    entry_stat(handle, "", ENTRY_CACHED, entry);
    return fd;
}

/* The kernel grants a read lease only if nobody has the file open or mapped for writing. */
bool merge_is_being_written(int fd)
{
    /* Should the job open it just now, we get a signal: make that a harmless one. */
    fcntl(fd, F_SETSIG, SIGURG);
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

static int has_content_of(struct merge *merge, int local, int dir, const char *path,
                          struct error *err)
{
    struct entry ignored;
    AUTO_FD int shared = mover_open(dir, path, &ignored, err);
    if (shared < 0)
        return io_is_mishap(err->code) ? -1 : 0;
    return mover_compare(&merge->mover, local, shared, err);
}

/* The local metadata, but what the job left alone is as the source had it: without root, a copy
 * has the user's own group and may have more permissions. */
static int dress(int local, int shared, const struct entry *entry, const struct index_row *row,
                 struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    struct entry wanted = *entry;
    bool has_baseline = row->source.mode && row->local.mode;
    if (has_baseline && entry->mode == row->local.mode)
        wanted.mode = row->source.mode;
    if (has_baseline && entry->gid == row->local.gid)
        wanted.gid = row->source.gid;
    bool is_default_owner = wanted.uid == geteuid() && wanted.gid == getegid() && !has_baseline;
    struct attrs attrs = {&wanted, &xattrs, XATTRS_USER,
                          is_default_owner ? ATTRS_EVERYTHING & ~ATTRS_OWNER : ATTRS_EVERYTHING};
    if (attrs_read(local, XATTRS_USER, &xattrs, err) < 0 && err->code != EACCES)
        return -1;
    /* Had the job run on the shared file system, it could not have set them either. */
    return attrs_apply(shared, &attrs, err) < 0 && err->code != EOPNOTSUPP ? -1 : 0;
}

/* Returns 1 if only the metadata differed, and has been put right where the file is. */
static int update_in_place(struct merge *merge, struct place *place, struct step *step, int local,
                           struct error *err)
{
    int same = S_ISREG(step->entry->mode)
                   ? has_content_of(merge, local, place->dir, place->name, err)
                   : strcmp(step->entry->target, place->row.source.target) == 0;
    if (same <= 0)
        return same;
    bool is_file = S_ISREG(step->entry->mode);
    struct entry opened;
    AUTO_FD int shared = is_file ? mover_open(place->dir, place->name, &opened, err)
                                 : dir_open_below(place->dir, place->name, O_PATH);
    /* Another user's file cannot be changed in place, but it may be replaced. */
    if (shared < 0 || dress(local, shared, step->entry, &place->row, err) < 0)
        return 0;
    /* The baseline moves on before the batch syncs its directories. */
    if ((is_file ? io_sync(shared) : merge_sync_directory(place->dir, "")) < 0)
        return error_sys(err, "cannot make it durable");
    struct entry after = place->found;
    if (entry_stat(shared, "", ENTRY_FRESH, &after) < 0 || !entry_looks_same(&after, &place->found))
        after = place->found;
    step->is_over = true;
    /* The overlay's file is still the shared one, so the row must go on saying so. */
    struct entry unrecorded = ENTRY_NONE;
    return merge_record(merge, place->path, &after,
                        place_parks(merge, place) ? &unrecorded : step->entry, err) < 0
               ? -1
               : 1;
}

/* Returns 1 if the shared file at `other` is what the job has renamed or linked to this path. */
static int is_twin(struct merge *merge, const char *other, const struct entry *entry, int local,
                   struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, other, false, &place, err) < 0)
        return -1;
    if (!entry_same_file(&place.row.local, entry))
        return 0;
    int same = place_check_name(merge, &place, err);
    if (same > 0 && !entry_same_version(&place.row.local, entry))
        same = has_content_of(merge, local, place.dir, place.name, err);
    return same > 0 && merge_touch(merge, &place.found, err) < 0 ? -1 : same;
}

static int find_twin(struct merge *merge, struct step *step, int local, struct error *err)
{
    AUTO_STRINGS others = {0};
    const struct entry *entry = step->entry;
    if (index_other_names(merge->index, entry, &others, err) < 0)
        return -1;
    for (size_t i = 0; i < others.count; i++) {
        int found = is_twin(merge, others.items[i], entry, local, err);
        if (found != 0)
            return found < 0 ? -1 : text_replace(&step->twin, others.items[i], err);
    }
    return 0;
}

int merge_open_closed(struct merge *merge, struct step *step, struct error *err)
{
    struct entry scanned = *step->entry;
    AUTO_FD int fd = open_local(merge, step->entry, err);
    if (!merge->job_is_running)
        return take_fd(&fd);
    if (fd < 0 || !entry_same_version(&scanned, step->entry) ||
        (S_ISREG(scanned.mode) && merge_is_being_written(fd)))
        return error_set(err, EAGAIN, "the job is still writing it");
    return take_fd(&fd);
}

int merge_examine_file(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    const struct entry *entry = step->entry;
    AUTO_FD int local = merge_open_closed(merge, step, err);
    if (local < 0 || place_open(merge, entry->path, false, &place, err) < 0)
        return -1;
    const struct index_row *row = &place.row;
    int intact = row->source.mode ? place_check_name(merge, &place, err) : 0;
    step->is_stale = row->local.mode ? entry_same_file(&row->local, entry)
                                     : entry_looks_same(&row->source, entry);
    if (intact < 0 ||
        (intact && place.found.nlink > 1 && merge_touch(merge, &place.found, err) < 0))
        return -1;
    int done = intact && step->is_stale ? update_in_place(merge, &place, step, local, err) : 0;
    if (done != 0)
        return done < 0 ? -1 : 0;
    if ((S_ISREG(entry->mode) && find_twin(merge, step, local, err) < 0) ||
        (place_parks(merge, &place) &&
         db_run(merge->index, "park", DB_ARGS(db_text(entry->path)), NULL, NULL, err) < 0))
        return -1;
    return merge_intend(merge, step, err);
}

/* Returns 1 if the draft, which is open as `fd`, is a link to the twin and has the job's metadata.
 */
static int check_link(struct merge *merge, const struct step *step, const struct index_row *twin,
                      int fd, struct error *err)
{
    struct entry linked;
    AUTO_FD int local = fd < 0 ? -1 : dir_open_below(merge->local, step->entry->path, O_PATH);
    if (local < 0 || entry_stat(fd, "", ENTRY_FRESH, &linked) < 0)
        return error_sys(err, "cannot examine its link");
    if (!entry_same_file(&linked, &twin->source))
        return 0;
    return entry_same_version(&twin->local, step->entry) ||
                   dress(local, fd, step->entry, twin, err) == 0
               ? 1
               : -1;
}

/* A link can be refused, or find that another file has the name by now. Then `fd` stays -1, and the
 * data is copied. */
static int link_twin(struct merge *merge, const struct step *step, const struct place *place,
                     int *fd, struct error *err)
{
    AUTO_INDEX_ROW twin = INDEX_ROW_INIT;
    int found = index_get(merge->index, step->twin, &twin, err);
    if (found <= 0)
        return found;
    AUTO_FD int from = dir_open_parent(merge->shared, step->twin);
    if (from < 0 || io_link(from, path_name(step->twin), place->dir, place->draft.text) < 0)
        return io_is_mishap(errno) ? error_sys(err, "cannot link it") : 0;
    *fd = dir_open_below(place->dir, place->draft.text, O_PATH);
    int is_sound = check_link(merge, step, &twin, *fd, err);
    if (is_sound > 0)
        return 0;
    close_fd(fd);
    io_unlink(place->dir, place->draft.text, 0);
    return is_sound < 0 && io_is_mishap(err->code) ? -1 : 0;
}

static int write_draft(struct merge *merge, struct step *step, const struct place *place,
                       struct error *err)
{
    const struct entry *entry = step->entry;
    AUTO_FD int local = merge_open_closed(merge, step, err);
    if (local < 0)
        return -1;
    AUTO_FD int fd = S_ISREG(entry->mode) ? io_create(place->dir, place->draft.text, 0600)
                                          : attrs_make_node(place->dir, place->draft.text, entry);
    if (fd < 0)
        return error_sys(err, "cannot create it");
    if (S_ISREG(entry->mode)) {
        struct transfer transfer = {.from = local, .to = fd, .entry = entry};
        if (mover_copy(&merge->mover, &transfer, err) < 0)
            return -1;
        /* Before the times are set: on a network file system a later flush would move the mtime. */
        if (io_sync(fd) < 0)
            return error_sys(err, "cannot make it durable");
    }
    return dress(local, fd, entry, &place->row, err) < 0 ? -1 : take_fd(&fd);
}

int merge_draft_file(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, step->entry->path, true, &place, err) < 0)
        return -1;
    AUTO_FD int fd = -1;
    if ((step->twin && link_twin(merge, step, &place, &fd, err) < 0) ||
        (fd < 0 && (fd = write_draft(merge, step, &place, err)) < 0))
        return -1;
    step->draft = (struct entry)ENTRY_NONE;
    if (entry_stat(fd, "", ENTRY_FRESH, &step->draft) < 0)
        return error_sys(err, "cannot examine its copy");
    return merge_intend(merge, step, err);
}

/* Returns 1 once the draft has the name, 0 if somebody else got there first. */
static int take_name(const struct place *place, struct error *err)
{
    if (io_rename_exclusive(place->dir, place->draft.text, place->name) == 0)
        return 1;
    return errno == EEXIST ? 0 : error_sys(err, "cannot name its copy");
}

static int replace(struct merge *merge, const struct place *place, struct error *err)
{
    /* An exchange leaves no moment at which the name is missing. */
    const char *draft = place->draft.text;
    if (io_rename(place->dir, draft, place->dir, place->name, RENAME_EXCHANGE) == 0)
        return place_settle(merge, place, draft, &place->found, err) < 0 ? -1 : 1;
    if (!io_unsupported(errno) ||
        io_rename(place->dir, place->name, place->dir, place->aside, 0) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot replace it");
    int named = take_name(place, err);
    return named < 0 || place_settle(merge, place, place->aside, &place->found, err) < 0 ? -1
                                                                                         : named;
}

/* Two versions with the same bytes are no conflict. */
static int equals_draft(struct merge *merge, const struct place *place, const struct step *step,
                        struct error *err)
{
    if (!S_ISREG(place->found.mode) || !S_ISREG(step->draft.mode) ||
        place->found.size != step->draft.size)
        return 0;
    struct entry draft;
    AUTO_FD int fd = mover_open(place->dir, place->draft.text, &draft, err);
    return fd < 0 ? 0 : has_content_of(merge, fd, place->dir, place->name, err);
}

enum outcome { TRY_AGAIN, NAMED, YIELDED };

static int try_to_publish(struct merge *merge, struct place *place, const struct step *step,
                          struct error *err)
{
    int replaceable = place_check_name(merge, place, err);
    if (replaceable < 0)
        return -1;
    if (!place->found.mode)
        return take_name(place, err);
    if (place->found.ino == step->draft.ino)
        return io_unlink(place->dir, place->draft.text, 0) < 0 ? error_sys(err, "cannot link it")
                                                               : NAMED;
    if (!replaceable && (replaceable = equals_draft(merge, place, step, err)) < 0)
        return -1;
    if (replaceable && !S_ISDIR(place->found.mode))
        return replace(merge, place, err);

    if (merge->yields || step->is_stale || S_ISDIR(place->found.mode))
        return merge_keep_both(merge, place->dir, place->draft.text, place->path, "the job's",
                               err) < 0
                   ? -1
                   : YIELDED;
    if (merge_keep_both(merge, place->dir, place->name, place->path, "the other", err) < 0 &&
        err->code != ENOENT)
        return -1;
    return take_name(place, err);
}

int merge_publish_file(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, step->entry->path, true, &place, err) < 0)
        return -1;
    for (int tries = 0; tries < 10; tries++) {
        int outcome = try_to_publish(merge, &place, step, err);
        if (outcome < 0)
            return -1;
        if (outcome == TRY_AGAIN)
            continue;
        merge->written++;
        if (outcome == NAMED && place.row.source.mode && place.row.source.uid != step->draft.uid &&
            geteuid() != 0)
            merge_notice(merge, place.path,
                         "the job changed another user's file, which now belongs to you");
        if (outcome == YIELDED)
            return merge_record(merge, place.path, &place.row.source, step->entry, err);
        return place_record_published(merge, &place, &step->draft, step->entry, err);
    }
    return error_set(err, EBUSY, "others keep taking its name");
}
