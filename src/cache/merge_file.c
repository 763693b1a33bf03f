/* The stages of one file's way to the shared file system, or out of it. */
#include <signal.h>
#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cache/merge.h"
#include "move/attrs.h"
#include "move/draft.h"

/* Where a path's steps take place on the shared file system. */
struct place {
    const char *path;
    const char *name;
    int dir;
    struct draft_name draft;
    char *aside; /* visible, so that people can find it if this node dies before the next step */
    struct index_row row;
    struct entry found; /* what has the name; mode 0 if nothing has */
};

static void place_free(struct place *place)
{
    close_fd(&place->dir);
    free(place->aside);
    index_row_free(&place->row);
}

#define AUTO_PLACE __attribute__((cleanup(place_free))) struct place
#define PLACE_INIT                                            \
    {                                                         \
        .dir = -1, .row = INDEX_ROW_INIT, .found = ENTRY_NONE \
    }

static int look(int dir, const char *name, struct entry *found, struct error *err)
{
    *found = (struct entry)ENTRY_NONE;
    if (entry_stat(dir, name, ENTRY_FRESH, found) < 0 && errno != ENOENT && errno != ESTALE)
        return error_sys(err, "cannot examine it");
    return 0;
}

/* Without `create`, leaves `dir` at -1 if the directory is gone. */
static int place_open(struct merge *merge, const char *path, bool create, struct place *place,
                      struct error *err)
{
    AUTO_FREE char *seed = text_format(err, "%s/%s", merge->key, path);
    if (!seed || index_get(merge->index, path, &place->row, err) < 0)
        return -1;
    place->path = path;
    place->name = path_name(path);
    place->draft = draft_name_from(seed);
    if (!(place->aside = text_format(err, "%.180s%s-old", place->name, place->draft.text)))
        return -1;
    if (create)
        return (place->dir = merge_open_parent(merge, path, err)) < 0 ? -1 : 0;
    place->dir = dir_open_parent(merge->shared, path);
    return place->dir < 0 && !dir_is_absent(errno) ? error_sys(err, "cannot open its directory")
                                                   : 0;
}

/* Returns 1 if the name still has the baseline's version. */
static int check_name(struct merge *merge, struct place *place, struct error *err)
{
    if (place->dir >= 0 && look(place->dir, place->name, &place->found, err) < 0)
        return -1;
    return merge_is_baseline(merge, &place->row.source, &place->found, err);
}

/* An overlay keeps hold of a file that it has copied up. On a network file system the job gets
 * ESTALE from then on if that file is unlinked, so until the job ends it is only renamed. */
static bool parks(const struct merge *merge, const struct place *place)
{
    return merge->is_upper && merge->job_is_running && place->row.source.mode &&
           !place->row.local.mode;
}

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
static bool is_being_written(int fd)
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
    return shared < 0 ? 0 : mover_compare(&merge->mover, local, shared, err);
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

static int record(struct merge *merge, const char *path, const struct entry *source,
                  const struct entry *local, struct error *err)
{
    struct index_row row = {.source = *source, .local = *local};
    row.source.target = local->mode ? local->target : source->target;
    return index_put(merge->index, path, &row, err);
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
    AUTO_FD int shared = dir_open_below(place->dir, place->name, O_PATH);
    /* Another user's file cannot be changed in place, but it may be replaced. */
    if (shared < 0 || dress(local, shared, step->entry, &place->row, err) < 0)
        return 0;
    struct entry after = place->found;
    if (entry_stat(shared, "", ENTRY_FRESH, &after) < 0 || !entry_looks_same(&after, &place->found))
        after = place->found;
    step->is_over = true;
    /* The overlay's file is still the shared one, so the row must go on saying so. */
    struct entry unrecorded = ENTRY_NONE;
    return record(merge, place->path, &after, parks(merge, place) ? &unrecorded : step->entry,
                  err) < 0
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
    int same = check_name(merge, &place, err);
    if (same > 0 && !entry_same_version(&place.row.local, entry))
        same = has_content_of(merge, local, place.dir, place.name, err);
    return same > 0 && merge_touch(merge, &place.found, err) < 0 ? -1 : same;
}

static int find_twin(struct merge *merge, struct step *step, int local, struct error *err)
{
    AUTO_STRINGS others = {0};
    const struct entry *entry = step->entry;
    if (db_run(merge->index, "paths_of_local_inode",
               DB_ARGS(db_int((int64_t)entry->ino), db_text(entry->path)), db_take_strings, &others,
               err) < 0)
        return -1;
    for (size_t i = 0; i < others.count; i++) {
        int found = is_twin(merge, others.items[i], entry, local, err);
        if (found != 0)
            return found < 0 ? -1 : text_replace(&step->twin, others.items[i], err);
    }
    return 0;
}

static int intend(struct merge *merge, const struct step *step, struct error *err)
{
    AUTO_BUFFER draft = {0};
    AUTO_BUFFER local = {0};
    if (step->draft.mode) {
        entry_encode(&step->draft, &draft);
        entry_encode(step->entry, &local);
    }
    if (buffer_check(&draft, err) < 0 || buffer_check(&local, err) < 0)
        return -1;
    return db_run(merge->index, "intend",
                  DB_ARGS(db_text(step->entry->path), db_bytes(draft.data, draft.length),
                          db_bytes(local.data, local.length)),
                  NULL, NULL, err);
}

/* Opens the version that the scan saw. While the job runs, any other waits for the next pass. */
static int open_closed_version(struct merge *merge, struct step *step, struct error *err)
{
    struct entry scanned = *step->entry;
    AUTO_FD int fd = open_local(merge, step->entry, err);
    if (!merge->job_is_running)
        return take_fd(&fd);
    if (fd < 0 || !entry_same_version(&scanned, step->entry) ||
        (S_ISREG(scanned.mode) && is_being_written(fd)))
        return error_set(err, EAGAIN, "the job is still writing it");
    return take_fd(&fd);
}

int merge_examine_file(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    const struct entry *entry = step->entry;
    AUTO_FD int local = open_closed_version(merge, step, err);
    if (local < 0 || place_open(merge, entry->path, false, &place, err) < 0)
        return -1;
    const struct index_row *row = &place.row;
    int intact = row->source.mode ? check_name(merge, &place, err) : 0;
    step->is_stale = row->local.mode ? entry_same_file(&row->local, entry)
                                     : entry_looks_same(&row->source, entry);
    if (intact < 0 ||
        (intact && place.found.nlink > 1 && merge_touch(merge, &place.found, err) < 0))
        return -1;
    int done = intact && step->is_stale ? update_in_place(merge, &place, step, local, err) : 0;
    if (done != 0)
        return done < 0 ? -1 : 0;
    if ((S_ISREG(entry->mode) && find_twin(merge, step, local, err) < 0) ||
        (parks(merge, &place) &&
         db_run(merge->index, "park", DB_ARGS(db_text(entry->path)), NULL, NULL, err) < 0))
        return -1;
    return intend(merge, step, err);
}

/* A link can be refused, or find that another file has the name by now. Then the data is copied. */
static int link_twin(struct merge *merge, const struct step *step, const struct place *place)
{
    AUTO_INDEX_ROW twin = INDEX_ROW_INIT;
    struct error ignored;
    struct entry linked;
    AUTO_FD int from = dir_open_parent(merge->shared, step->twin);
    if (from < 0 || index_get(merge->index, step->twin, &twin, &ignored) <= 0 ||
        io_link(from, path_name(step->twin), place->dir, place->draft.text) < 0)
        return -1;
    AUTO_FD int fd = dir_open_below(place->dir, place->draft.text, O_PATH);
    AUTO_FD int local = dir_open_below(merge->local, step->entry->path, O_PATH);
    if (fd >= 0 && entry_stat(fd, "", ENTRY_FRESH, &linked) == 0 &&
        entry_same_file(&linked, &twin.source) &&
        (entry_same_version(&twin.local, step->entry) ||
         dress(local, fd, step->entry, &twin, &ignored) == 0))
        return take_fd(&fd);
    io_unlink(place->dir, place->draft.text, 0);
    return -1;
}

static int write_draft(struct merge *merge, struct step *step, const struct place *place,
                       struct error *err)
{
    const struct entry *entry = step->entry;
    AUTO_FD int local = open_closed_version(merge, step, err);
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
    AUTO_FD int fd = step->twin ? link_twin(merge, step, &place) : -1;
    if (fd < 0 && (fd = write_draft(merge, step, &place, err)) < 0)
        return -1;
    step->draft = (struct entry)ENTRY_NONE;
    if (entry_stat(fd, "", ENTRY_FRESH, &step->draft) < 0)
        return error_sys(err, "cannot examine its copy");
    return intend(merge, step, err);
}

static struct draft_name parked_name(const struct place *place)
{
    return draft_name_from(place->draft.text);
}

static int dispose(struct merge *merge, const struct place *place, const char *displaced,
                   struct error *err)
{

    if ((parks(merge, place)
             ? io_rename(place->dir, displaced, place->dir, parked_name(place).text, 0)
             : io_unlink(place->dir, displaced, 0)) < 0)
        return error_sys(err, "cannot remove its old version");
    return 0;
}

int merge_unpark(struct merge *merge, const char *path, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, path, false, &place, err) < 0)
        return -1;
    if (place.dir >= 0 && io_unlink(place.dir, parked_name(&place).text, 0) < 0 && errno != ENOENT)
        return error_sys(err, "cannot remove its old version");
    return 0;
}

/* Removes a file that has been moved off the name if it is `expected`, and else keeps it. The move
 * has changed its ctime, which is why that is checked before. */
static int settle_displaced(struct merge *merge, const struct place *place, const char *displaced,
                            const struct entry *expected, struct error *err)
{
    struct entry moved;
    if (look(place->dir, displaced, &moved, err) < 0)
        return -1;
    if (!moved.mode)
        return 0;
    if (!entry_same_file(expected, &moved))
        return merge_keep_both(merge, place->dir, displaced, place->path, "the other", err);
    return dispose(merge, place, displaced, err);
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
        return settle_displaced(merge, place, draft, &place->found, err) < 0 ? -1 : 1;
    if (!io_unsupported(errno) ||
        io_rename(place->dir, place->name, place->dir, place->aside, 0) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot replace it");
    int named = take_name(place, err);
    return named < 0 || settle_displaced(merge, place, place->aside, &place->found, err) < 0
               ? -1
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
    int replaceable = check_name(merge, place, err);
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

/* If the file has changed again already, the draft's version stays the baseline, and the change
 * will show as a conflict. */
static int record_published(struct merge *merge, const struct place *place,
                            const struct entry *draft, const struct entry *local, struct error *err)
{
    struct entry named;
    if (look(place->dir, place->name, &named, err) < 0)
        return -1;
    return record(merge, place->path, entry_same_file(&named, draft) ? &named : draft, local, err);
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
            return record(merge, place.path, &place.row.source, step->entry, err);
        return record_published(merge, &place, &step->draft, step->entry, err);
    }
    return error_set(err, EBUSY, "others keep taking its name");
}

int merge_examine_deletion(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (step->entry->nlink > 1) {
        if (place_open(merge, step->entry->path, false, &place, err) < 0)
            return -1;
        int intact = check_name(merge, &place, err);
        if (intact < 0 || (intact && merge_touch(merge, &place.found, err) < 0))
            return -1;
    }
    return intend(merge, step, err);
}

int merge_delete(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, step->entry->path, false, &place, err) < 0)
        return -1;
    int intact = check_name(merge, &place, err);
    if (intact < 0)
        return -1;
    if (intact) {
        if (io_rename(place.dir, place.name, place.dir, place.aside, 0) < 0 && errno != ENOENT)
            return error_sys(err, "cannot remove it");
        if (settle_displaced(merge, &place, place.aside, &place.found, err) < 0)
            return -1;
        merge->deleted++;
    } else if (place.found.mode) {
        merge->conflicts++;
        merge_notice(merge, place.path,
                     "conflict: the job removed it, but it changed on the shared file system, so "
                     "it is kept");
    }
    return index_drop(merge->index, place.path, err);
}

int merge_move_aside(struct merge *merge, const struct entry *top, char **moved_to,
                     struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, top->path, false, &place, err) < 0)
        return -1;
    int intact = check_name(merge, &place, err);
    int parent_length = (int)(place.name - top->path);
    if (intact < 0 ||
        !(*moved_to = text_format(err, "%.*s%s-%llx", parent_length, top->path, place.aside,
                                  (unsigned long long)top->ino % 0x100000)))
        return -1;
    /* Anything else there is somebody's new file, and is met as a conflict. */
    if (S_ISDIR(top->mode) ? !S_ISDIR(place.found.mode) : !intact)
        return 0;
    if (intact &&
        (merge_touch(merge, &place.found, err) < 0 || index_commit(merge->index, err) < 0))
        return -1;
    AUTO_FD int dir = dir_open(place.dir, "");
    if (io_rename_exclusive(place.dir, place.name, path_name(*moved_to)) < 0 ||
        (dir >= 0 && io_sync(dir) < 0))
        return error_sys(err, "cannot move it out of the way");
    return 0;
}

static int recover_aside(struct merge *merge, struct place *place, struct error *err)
{
    struct entry aside;
    if (look(place->dir, place->aside, &aside, err) < 0 ||
        look(place->dir, place->name, &place->found, err) < 0)
        return -1;
    if (!aside.mode)
        return 0;
    if (place->found.mode && place->found.ino != aside.ino)
        return settle_displaced(merge, place, place->aside, &place->row.source, err);
    if (entry_same_file(&place->row.source, &aside) &&
        (merge_touch(merge, &aside, err) < 0 || index_commit(merge->index, err) < 0))
        return -1;
    if (place->found.mode ? io_unlink(place->dir, place->aside, 0) < 0
                          : io_rename_exclusive(place->dir, place->aside, place->name) < 0)
        return error_sys(err, "cannot put its old version back");
    return 0;
}

int merge_recover(struct merge *merge, const char *path, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    AUTO_INDEX_ROW intent = INDEX_ROW_INIT;
    const struct entry *ours = &intent.source;
    struct entry draft;
    if (place_open(merge, path, false, &place, err) < 0 ||
        db_run(merge->index, "intent", DB_ARGS(db_text(path)), index_take_row, &intent, err) < 0)
        return -1;
    if (place.dir < 0)
        return 0;
    if (recover_aside(merge, &place, err) < 0 || look(place.dir, place.draft.text, &draft, err) < 0)
        return -1;

    /* After an exchange, the draft's name holds the file that was displaced. */
    if (draft.mode && ours->mode && draft.ino != ours->ino) {
        if (settle_displaced(merge, &place, place.draft.text, &place.row.source, err) < 0)
            return -1;
    } else if (draft.mode && io_unlink(place.dir, place.draft.text, 0) < 0) {
        return error_sys(err, "cannot remove an unfinished copy");
    }
    if (ours->mode && entry_same_file(ours, &place.found))
        return record_published(merge, &place, ours, &intent.local, err);
    return 0;
}
