/* The walk makes directories and copies files as it finds them. Then come the other names of
 * hard-linked files, and last the directories' own metadata, which the rest would disturb. */
#include "move/copy.h"

#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "fs/release.h"
#include "move/copy_file.h"
#include "move/links.h"
#include "move/listing.h"
#include "move/walk.h"

struct copy {
    struct copy_rules rules;
    const char *from_path;
    int from;
    int to;
    struct entry source;
    struct entry destination;
    struct links *links;
    struct listing *dirs;
    /* Directories that shut their owner out are finished last, deepest first. */
    atomic_int deepest_closed;
    int closing_depth;
};

static void copy_free(struct copy *copy)
{
    close_fd(&copy->from);
    close_fd(&copy->to);
    cleanup_links(&copy->links);
    cleanup_listing(&copy->dirs);
}

static void entry_failed(void *context, const char *path, const struct error *err)
{
    struct copy *copy = context;
    bool needs_slash = *path && copy->from_path[strlen(copy->from_path) - 1] != '/';
    copy->rules.totals->failed++;
    report(&copy->rules.options->problems, "%s%s%s: %s", copy->from_path, needs_slash ? "/" : "",
           path, err->text);
}

static bool shuts_owner_out(const struct entry *entry)
{
    return geteuid() != 0 && (entry->mode & 0500) != 0500;
}

static int make_directory(int dir, const char *name, struct error *err)
{
    struct entry old = ENTRY_NONE;
    if (entry_stat(dir, name, ENTRY_CACHED, &old) == 0 && !S_ISDIR(old.mode) &&
        io_unlink(dir, name, 0) < 0)
        return error_sys(err, "cannot replace what is in its place");
    if (!S_ISDIR(old.mode) && io_mkdir(dir, name, 0700) < 0 && errno != EEXIST)
        return error_sys(err, "cannot create its copy");
    if (S_ISDIR(old.mode) && old.uid == geteuid() && old.uid != 0 && (old.mode & 0700) != 0700)
        fchmodat(dir, name, (old.mode & 07777) | 0700, 0);
    int fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "cannot open its copy") : fd;
}

static int visit_directory(struct copy *copy, struct walk_item *item, struct error *err)
{
    const struct entry *entry = &item->entry;
    if (entry->dev == copy->destination.dev && entry->ino == copy->destination.ino)
        return error_set(err, ELOOP, "it is the destination");
    if (item->fd < 0)
        return WALK_ENTER; /* for the walk to report */
    if ((item->child_twin = make_directory(item->twin, item->name, err)) < 0)
        return -1;
    struct entry made;
    if (entry_stat(item->child_twin, "", ENTRY_CACHED, &made) == 0 &&
        made.dev == copy->source.dev && made.ino == copy->source.ino)
        return error_set(err, ELOOP, "its copy would overwrite the source");
    if (shuts_owner_out(entry)) {
        int depth = path_depth(entry->path);
        for (int seen = copy->deepest_closed;
             seen < depth && !atomic_compare_exchange_weak(&copy->deepest_closed, &seen, depth);)
            continue;
    }
    return listing_add(copy->dirs, entry, err);
}

static int visit(void *context, struct walk_item *item, struct error *err)
{
    struct copy *copy = context;
    struct mover *mover = copy->rules.options->mover;
    if (S_ISDIR(item->entry.mode))
        return visit_directory(copy, item, err);
    if (draft_name_is_ours(item->name))
        return 0;
    if (S_ISLNK(item->entry.mode) && fs_is_stub(item->entry.target))
        return error_set(err, ENODATA, "it is released; run millrace restore on it");
    int first = links_claim(copy->links, &item->entry, err);
    if (first <= 0)
        return first;
    mover->files_found++;
    mover->bytes_found += entry_data_bytes(&item->entry);
    int result = copy_file(&copy->rules, item->dir, item->twin, &item->entry, err);
    mover->files_moved++;
    return result;
}

static int link_name(struct copy *copy, const struct entry *entry, const char *first,
                     struct error *err)
{
    struct entry original;
    struct entry existing;
    const char *name = path_name(entry->path);
    AUTO_FD int first_dir = dir_open_parent(copy->to, first);
    AUTO_FD int dir = dir_open_parent(copy->to, entry->path);
    if (dir < 0)
        return error_sys(err, "cannot open the directory of its copy");
    if (first_dir < 0 || entry_stat(first_dir, path_name(first), ENTRY_CACHED, &original) < 0 ||
        original.size != entry->size || original.mtime.tv_sec != entry->mtime.tv_sec)
        return error_set(err, ENOENT, "it is a hard link to %s, which was not copied", first);
    if (entry_stat(dir, name, ENTRY_CACHED, &existing) == 0 && existing.dev == original.dev &&
        existing.ino == original.ino) {
        copy->rules.totals->unchanged++;
        return 0;
    }
    struct draft_name draft = draft_name_unique();
    if (io_link(first_dir, path_name(first), dir, draft.text) < 0)
        return error_sys(err, "cannot link it to %s", first);
    if (draft_publish(dir, draft.text, name, err) < 0)
        return -1;
    copy->rules.totals->copied++;
    return 0;
}

static int visit_link(void *copy, const struct entry *entry, const char *first, struct error *err)
{
    if (link_name(copy, entry, first, err) < 0)
        entry_failed(copy, entry->path, err);
    return 0;
}

static int sweep_draft(void *dir, const char *name, unsigned char type, struct error *err)
{
    /* A locked one is being written by a copy into a part of this tree. */
    if (draft_name_is_ours(name) && !file_is_locked(*(int *)dir, name))
        io_unlink(*(int *)dir, name, 0);
    return 0;
}

static int finish_directory(const struct copy *copy, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    AUTO_FD int to = dir_open(copy->to, entry->path);
    if (to < 0)
        return error_sys(err, "cannot open its copy");
    if (dir_each(to, sweep_draft, &to, err) < 0)
        return -1;
    AUTO_FD int from = dir_open(copy->from, entry->path);
    if (from < 0)
        return dir_is_absent(errno) ? 0 : error_sys(err, "cannot open it");
    struct attrs attrs = {entry, &xattrs, copy->rules.scope, ATTRS_EVERYTHING};
    if (attrs_read(from, copy->rules.scope, &xattrs, err) < 0 || attrs_apply(to, &attrs, err) < 0)
        return -1;

    struct entry made;
    bool synced_at_end = copy->rules.drafts && entry_stat(to, "", ENTRY_CACHED, &made) == 0 &&
                         made.dev == copy->rules.drafts_dev;
    return !synced_at_end && io_sync(to) < 0 ? error_sys(err, "cannot make its copy durable") : 0;
}

static int visit_finished(void *context, const struct entry *entry, struct error *err)
{
    struct copy *copy = context;
    int turn = shuts_owner_out(entry) ? path_depth(entry->path) : -1;
    if (turn == copy->closing_depth && finish_directory(copy, entry, err) < 0)
        entry_failed(copy, entry->path, err);
    return 0;
}

static int finish_directories(struct copy *copy, int threads, struct error *err)
{
    int dirs = listing_flush(copy->dirs, err);
    copy->closing_depth = -1;
    if (dirs < 0 || listing_read_parallel(dirs, threads, visit_finished, copy, err) < 0)
        return -1;
    for (copy->closing_depth = copy->deepest_closed; copy->closing_depth >= 0;
         copy->closing_depth--)
        if (listing_read_parallel(dirs, threads, visit_finished, copy, err) < 0)
            return -1;
    return 0;
}

/* Judges by the nearest part of `to` that exists, so that a refusal leaves nothing behind. */
static int refuse_nesting(const char *from, const char *to, struct error *err)
{
    AUTO_FREE char *real_from = realpath(from, NULL);
    AUTO_FREE char *real_to = realpath(*to ? to : ".", NULL);
    if (!real_to && errno == ENOENT && *to) {
        AUTO_FREE char *parent = path_parent(to, err);
        return parent ? refuse_nesting(from, parent, err) : -1;
    }
    if (real_from && real_to && path_below(real_from, real_to))
        return error_set(err, EDEADLK, "the destination is or is inside %s; choose one outside it",
                         from);
    return 0;
}

static int open_ends(struct copy *copy, const char *from, const char *to, struct error *err)
{
    if ((copy->from = open(from, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        entry_stat(copy->from, "", ENTRY_CACHED, &copy->source) < 0)
        return error_sys(err, "cannot copy %s", from);
    if (refuse_nesting(from, to, err) < 0 || dir_make_all(to, 0777, err) < 0)
        return -1;
    if ((copy->to = open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        entry_stat(copy->to, "", ENTRY_CACHED, &copy->destination) < 0)
        return error_sys(err, "cannot copy to %s", to);
    if (flock(copy->to, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        report(&copy->rules.options->problems, "waiting for another copy into %s to end", to);
        flock(copy->to, LOCK_EX);
    }
    return 0;
}

int copy_tree(const char *from, const char *to, const struct copy_options *options,
              struct copy_totals *totals, struct error *err)
{
    __attribute__((cleanup(copy_free))) struct copy copy = {
        .rules = {options, totals, geteuid() == 0 ? XATTRS_ALL : XATTRS_USER, NULL, 0},
        .from_path = from,
        .from = -1,
        .to = -1,
        .deepest_closed = -1,
    };
    if (open_ends(&copy, from, to, err) < 0 || !(copy.links = links_create(err)) ||
        !(copy.dirs = listing_create(-1, err)))
        return -1;
    bool is_local = dir_is_local(copy.to);
    copy.rules.drafts_dev = copy.destination.dev;
    if (is_local && !(copy.rules.drafts = drafts_create(copy.to, entry_failed, &copy, err)))
        return -1;

    int threads = mover_threads(options->mover, copy.from, copy.to);
    struct walk walk = {threads, ENTRY_CACHED, &copy,
                        visit,   entry_failed, !dir_is_local(copy.from)};
    int walked = walk_tree(&walk, copy.from, "", copy.to, err);
    if (is_local)
        drafts_finish(copy.rules.drafts);
    if (walked < 0 || links_each(copy.links, visit_link, &copy, err) < 0 ||
        finish_directories(&copy, threads, err) < 0)
        return -1;
    if (is_local && io_sync_filesystem(copy.to) < 0)
        return error_sys(err, "cannot make %s durable", to);
    return 0;
}
