#include "hsm/stub.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "fs/guard.h"
#include "hsm/commit.h"
#include "move/attrs.h"
#include "move/draft.h"

/* A rerun on this machine finds it, and a run on another does not. */
static struct draft_name draft_for(const char *purpose, const char *path)
{
    struct utsname machine = {0};
    char text[LIMIT_PATH_BYTES];
    uname(&machine);
    snprintf(text, sizeof(text), "%s/%s/%s", purpose, machine.nodename, path_name(path));
    return draft_name_from(text);
}

static int open_holder(const struct hsm *hsm, const char *path, struct error *err)
{
    AUTO_FD int parent = dir_open_parent(fs_root(hsm->fs), path);
    int dir = parent < 0 ? -1 : dir_open(parent, "");
    return dir < 0 ? error_sys(err, "cannot open the directory that holds it") : dir;
}

/* Only a symlink: a file under such a name was swapped out, and may be somebody's only copy. */
static void discard_stub(int dir, const char *draft)
{
    struct entry found;
    if (entry_stat(dir, draft, ENTRY_FRESH, &found) == 0 && S_ISLNK(found.mode))
        io_unlink(dir, draft, 0);
}

static int record_stub(struct hsm *hsm, const struct node *node, struct error *err)
{
    struct db_value columns[NODE_COLUMNS + 1];
    node_to(node, columns);
    HOLD(&hsm->archive->lock);
    return commit_add(hsm->archive, RECORD_NODE, columns, err);
}

int stub_prepare(struct hsm *hsm, const struct entry *entry, int64_t node,
                 const struct fs_marker *marker, struct error *err)
{
    struct draft_name draft = draft_for("stub", entry->path);
    struct fs_stub stub = fs_stub_for(marker);
    struct entry link = *entry;
    link.mode = S_IFLNK;
    link.target = stub.target;
    AUTO_BUFFER xattrs = {0};
    AUTO_FD int dir = open_holder(hsm, entry->path, err);
    AUTO_FD int file = dir < 0 ? -1 : dir_open_below(dir, path_name(entry->path), O_PATH);
    if (file < 0 || attrs_read(file, attrs_own_scope(), &xattrs, err) < 0)
        return dir >= 0 && file < 0 ? error_sys(err, "cannot examine it") : -1;
    discard_stub(dir, draft.text);
    AUTO_FD int fd = attrs_make_node(dir, draft.text, &link);
    if (fd < 0)
        return error_sys(err, "cannot make its stub, %s", draft.text);
    struct fs_file made;
    int result =
        fs_examine(hsm->fs, fd, "", &made) < 0
            ? error_set(err, EAGAIN, "something has taken its stub's place")
            : attrs_apply(fd, &(struct attrs){&link, .parts = ATTRS_OWNER | ATTRS_TIMES}, err);
    if (result == 0 && (entry_stat(fd, "", ENTRY_FRESH, &link) < 0 || link.uid != entry->uid))
        result = error_set(err, EPERM, "its stub cannot have its owner");
    if (result < 0) {
        discard_stub(dir, draft.text);
        return -1;
    }
    struct node record = {node, hsm->archive->now, fs_id_show(made.id), *entry, .xattrs = xattrs};
    memcpy(record.version.text, marker->version, sizeof(record.version.text));
    return record_stub(hsm, &record, err);
}

/* Afterwards each name leads to the other's file. */
static int exchange(int dir, const char *draft, const char *name, const char *path)
{
    if (io_rename(dir, draft, dir, name, RENAME_EXCHANGE) == 0)
        return 0;
    struct draft_name aside = draft_for("aside", path);
    if (!io_unsupported(errno))
        return -1;
    if (faccessat(dir, aside.text, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return -1;
    }
    if (errno != ENOENT || io_rename(dir, name, dir, aside.text, 0) < 0)
        return -1;
    if (io_rename_exclusive(dir, draft, name) < 0) {
        int code = errno;
        io_rename_exclusive(dir, aside.text, name);
        errno = code;
        return -1;
    }
    if (io_rename(dir, aside.text, dir, draft, 0) < 0)
        return -1;
    dir_look_up_again(dir, draft);
    return 0;
}

/* Gives `draft` the name of `old`, and removes that if it is still as it was. `fd`, unless it is
 * -1, is `old`, which nobody else may have open. */
static int replace(int dir, const char *draft, const struct entry *old, int fd, struct error *err)
{
    const char *name = path_name(old->path);
    struct entry found;
    if (entry_stat(dir, name, ENTRY_FRESH, &found) < 0 || !entry_same_version(old, &found))
        return error_set(err, EAGAIN, "it has just changed");
    if (fd >= 0 && guard_require_unused(fd, err) < 0)
        return -1;
    if (exchange(dir, draft, name, old->path) < 0)
        return error_sys(err, "cannot replace it");
    int result = fd < 0 ? 0 : guard_require_unused(fd, err);
    if (result == 0 && (entry_stat(dir, draft, ENTRY_FRESH, &found) < 0 ||
                        !entry_same_file(old, &found) || found.nlink != old->nlink))
        result = error_set(err, EAGAIN, "it has just changed");
    if (result == 0)
        return io_unlink(dir, draft, 0) < 0 ? error_sys(err, "cannot remove %s", draft) : 0;
    if (exchange(dir, draft, name, old->path) < 0)
        return error_set(err, EUCLEAN, "it has just changed, and is now beside it as %s", draft);
    return -1;
}

int stub_swap_in(struct hsm *hsm, const struct entry *entry, struct error *err)
{
    struct draft_name draft = draft_for("stub", entry->path);
    struct entry opened = *entry;
    AUTO_FD int dir = open_holder(hsm, entry->path, err);
    if (dir < 0)
        return -1;
    /* A network file system cannot tell who has a file open. */
    int64_t type = dir_filesystem_type(dir);
    int can_tell =
        type < 0 ? error_sys(err, "its file system does not answer") : dir_type_is_local(type);
    AUTO_FD int fd = can_tell > 0 ? mover_open(dir, path_name(entry->path), &opened, err) : -1;
    if ((can_tell == 0 || fd >= 0) && replace(dir, draft.text, entry, fd, err) == 0)
        return 0;
    discard_stub(dir, draft.text);
    return -1;
}

static void discard_swapped_out(int dir, const char *path, const struct node *node)
{
    const char *const purposes[] = {"stub", "aside"};
    for (size_t i = 0; i < COUNT_OF(purposes); i++) {
        struct draft_name draft = draft_for(purposes[i], path);
        struct entry found;
        if (entry_stat(dir, draft.text, ENTRY_FRESH, &found) == 0 &&
            (S_ISLNK(found.mode) || entry_looks_same(&found, &node->entry)))
            io_unlink(dir, draft.text, 0);
    }
}

void stub_tidy(struct hsm *hsm, const struct walk_item *stub, struct fs_id id,
               const struct fs_marker *marker)
{
    struct error ignored;
    AUTO_KNOWN known = {0};
    if (released_vouch(hsm->archive, &stub->entry, id, marker, &known, &ignored) == 0)
        discard_swapped_out(stub->dir, stub->entry.path, &known.node);
}

static int write_draft(int fd, const struct node *node, const struct fetched *fetched,
                       struct error *err)
{
    struct attrs attrs = {&node->entry, &node->xattrs, attrs_own_scope(), ATTRS_EVERYTHING};
    if (fetched_write(fetched, fd, err) < 0 || attrs_apply(fd, &attrs, err) < 0)
        return -1;
    return io_sync(fd) < 0 ? error_sys(err, "cannot make it durable") : 0;
}

static struct draft_name draft_in_turn(const char *path, struct stub_turn turn)
{
    char text[LIMIT_PATH_BYTES];
    snprintf(text, sizeof(text), "turn/%lld/%lld/%s", (long long)turn.series,
             (long long)turn.number, path_name(path));
    return turn.series ? draft_name_from(text) : draft_for("restore", path);
}

int stub_restore(struct hsm *hsm, const struct entry *stub, const struct fetched *fetched,
                 struct stub_turn turn, struct error *err)
{
    struct draft_name draft = draft_in_turn(stub->path, turn);
    struct fs_marker marker;
    struct fs_file file;
    AUTO_KNOWN known = {0};
    AUTO_FD int dir = open_holder(hsm, stub->path, err);
    if (dir < 0)
        return -1;
    if (fs_examine(hsm->fs, dir, path_name(stub->path), &file) < 0 ||
        file.status.stx_ino != stub->ino || !fs_stub_parse(stub->target, &marker) ||
        strcmp(marker.version, fetched->version.id.text) != 0)
        return error_set(err, EAGAIN, "it has just changed");
    if (released_vouch(hsm->archive, stub, file.id, &marker, &known, err) < 0)
        return -1;
    discard_swapped_out(dir, stub->path, &known.node);
    for (; turn.number >= 0; turn.number--)
        io_unlink(dir, draft_in_turn(stub->path, turn).text, 0);
    AUTO_FD int fd = io_create(dir, draft.text, 0600);
    if (fd < 0)
        return error_sys(err, "cannot make a file beside it");
    int result = write_draft(fd, &known.node, fetched, err);
    close_fd(&fd);
    if (result == 0 && mover_check_cancelled(&hsm->mover, err) == 0 &&
        replace(dir, draft.text, stub, -1, err) == 0)
        return io_sync(dir) < 0 ? error_sys(err, "cannot make it durable") : 0;
    if (err->code != EUCLEAN)
        io_unlink(dir, draft.text, 0);
    return -1;
}
