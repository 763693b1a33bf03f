#include "hsm/released.h"

#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/mounts.h"
#include "base/text.h"
#include "fs/guard.h"
#include "fs/lustre/marker.h"

#define NOTE "released"

int released_find(const struct fs *fs, int dir, const char *name, const struct entry *entry,
                  struct fs_marker *marker, struct error *err)
{
    if (!S_ISREG(entry->mode))
        return S_ISLNK(entry->mode) && fs_stub_parse(entry->target, marker);
    /* Lustre shows one block for a released file. If that is stale, a read still gets the data. */
    return fs_lustre(fs) && entry->blocks > 1 ? 0 : fs_find_released(fs, dir, name, marker, err);
}

static bool stands_for(const struct node *node, const struct entry *stub,
                       const struct fs_marker *marker)
{
    return S_ISREG(node->entry.mode) && node->entry.uid == stub->uid &&
           strcmp(node->version.text, marker->version) == 0;
}

int released_vouch(struct archive *archive, const struct entry *stub, struct fs_id id,
                   const struct fs_marker *marker, struct known *known, struct error *err)
{
    struct name name;
    int found = names_node_of(archive, id, known, err);
    if (found >= 0 && !stands_for(&known->node, stub, marker) &&
        (found = names_resolve(archive, stub->path, LATEST, &name, NULL, err)) > 0)
        found =
            name_stands(&name, LATEST) ? names_node_at(archive, name.node, LATEST, known, err) : 0;
    if (found < 0 || stands_for(&known->node, stub, marker))
        return found < 0 ? -1 : 0;
    return error_set(
        err, ENOKEY,
        "it is a copy of a stub, or has another owner now; give it its owner back with "
        "chown -h, or delete it and run millrace undelete on the path where it was "
        "released");
}

int released_conflict(struct error *err)
{
    return error_set(err, EUCLEAN,
                     "it was written to while it was released and no gate guarded it; run millrace "
                     "restore on it with --keep-written or --overwrite");
}

int released_require_unwritten(int dir, const char *name, struct error *err)
{
    AUTO_GUARD guard = GUARD_INIT;
    struct fs_marker marker;
    struct stat found;
    AUTO_FD int place = dir_open_below(dir, name, O_PATH);
    if (place < 0 || fstat(place, &found) < 0)
        return error_sys(err, "cannot examine it");
    if (found.st_blocks == 0 || !S_ISREG(found.st_mode))
        return 0;
    if (guard_open(&guard, place, err) < 0 && err->code != ENOTCONN)
        return -1;
    /* Before the lock, as in hold_take(). */
    AUTO_FD int fd = guard_open_file(&guard, place, O_RDONLY, err);
    if (fd < 0)
        return -1;
    /* Whoever has its hold is restoring it, and has looked. */
    AUTO_FD int lock = guard_lock(&guard, found.st_ino, false, err);
    if (lock < 0)
        return err->code == EWOULDBLOCK ? 0 : -1;
    int is_released = fs_marker_read(place, "", &marker);
    if (is_released <= 0 || marker.is_moving)
        return is_released < 0 ? error_sys(err, "cannot read its release marker") : 0;
    int is_written = guard_is_written(fd, err);
    return is_written > 0 ? released_conflict(err) : is_written;
}

int released_require_gate(int place, struct error *err)
{
    AUTO_GUARD guard = GUARD_INIT;
    return guard_open(&guard, place, err) < 0
               ? error_wrap(err, "it was truncated while released; run millrace restore on it")
               : 0;
}

struct census {
    struct hsm *hsm;
    const char *root;
    uint64_t device;
};

/* On Lustre an owner may release any file that has a marker, at any time. */
static int find_claim(const struct fs *fs, const struct walk_item *item, struct fs_marker *marker,
                      struct error *err)
{
    struct fs_id fid;
    if (strcmp(fs_kind(fs), "lustre") != 0 || !S_ISREG(item->entry.mode))
        return released_find(fs, item->dir, item->name, &item->entry, marker, err);
    AUTO_FD int place = dir_open_below(item->dir, item->name, O_PATH);
    if (place < 0 || lustre_fid_at(place, "", &fid) < 0)
        return error_sys(err, "cannot examine it");
    return lustre_marker_read(place, fid, marker, err);
}

static int note_claim(const struct hsm *hsm, const struct fs_marker *marker, struct error *err)
{
    return db_run(hsm->archive->index, "note_released", DB_ARGS(db_text(marker->version)), NULL,
                  NULL, err) < 0
               ? -1
               : 0;
}

/* A walk misses a file that is moved behind it, but Lustre can be asked by FID. */
static int ask_by_fid(void *context, const struct db_value *columns, struct error *err)
{
    const struct hsm *hsm = context;
    struct fs_marker marker;
    struct fs_id fid;
    if (!lustre_fid_of_record(columns[0].bytes, &fid))
        return 0;
    AUTO_FD int place = lustre_open_fid(fs_lustre(hsm->fs), fid, O_PATH);
    if (place < 0)
        return io_is_mishap(errno)
                   ? error_sys(err, "cannot look for the file %s", lustre_fid_show(fid).text)
                   : 0;
    int found = lustre_marker_read(place, fid, &marker, err);
    return found > 0 ? note_claim(hsm, &marker, err) : found < 0 && err->code != ENOENT ? -1 : 0;
}

static int count_in(void *context, struct walk_item *item, struct error *err)
{
    const struct census *census = context;
    struct fs_marker marker;
    if (S_ISDIR(item->entry.mode))
        return item->entry.dev == census->device ? WALK_ENTER : WALK_SKIP;
    int found = find_claim(census->hsm->fs, item, &marker, err);
    if (found <= 0)
        return found < 0 && err->code != ENOENT ? -1 : WALK_SKIP;
    return note_claim(census->hsm, &marker, err) < 0 ? -1 : WALK_SKIP;
}

static void miss(void *context, const char *path, const struct error *err)
{
    const struct census *census = context;
    census->hsm->failed++;
    report(&census->hsm->problems, "%s/%s: %s", census->root, path, err->text);
}

static char *choose_root(const struct hsm *hsm, struct error *err)
{
    return geteuid() == 0 && guard_was_used(fs_root(hsm->fs))
               ? mounts_point_of(fs_path(hsm->fs), err)
               : text_format(err, "%s", fs_path(hsm->fs));
}

int released_spare(struct hsm *hsm, struct error *err)
{
    struct entry top;
    AUTO_FREE char *path = choose_root(hsm, err);
    AUTO_FD int root = path ? fs_open_directory(AT_FDCWD, path) : -1;
    if (root < 0 || entry_stat(root, "", ENTRY_CACHED, &top) < 0)
        return path ? error_sys(err, "cannot open %s", path) : -1;
    struct walk walk = {.threads = mover_threads(&hsm->mover, root, root),
                        .context = &(struct census){hsm, path, top.dev},
                        .visit = count_in,
                        .failed = miss};
    if (db_script(hsm->archive->index, "note_none_released", err) < 0 ||
        walk_tree(&walk, root, "", -1, err) < 0 ||
        (fs_lustre(hsm->fs) &&
         rows_each(hsm->archive->index, "marked_files", NULL, ask_by_fid, hsm, err) < 0))
        return -1;
    return db_run(hsm->archive->index, "unmark_released", NULL, NULL, NULL, err) < 0 ? -1 : 0;
}

int released_note(const struct hsm *hsm, struct error *err)
{
    return file_touch(hsm->archive->dir, NOTE, err) < 0 ? -1 : 0;
}

bool released_are_noted(const struct config *config)
{
    struct error ignored;
    AUTO_FREE char *path =
        text_format(&ignored, "%s" HSM_DIR_ENDING "/" NOTE, config->catalog.file);
    /* With PostgreSQL another host may have done the releasing, and on Lustre any user. */
    return config->catalog.postgres || config->lustre.hsm || config->lustre.posix_archives ||
           !path || file_may_exist(AT_FDCWD, path);
}
