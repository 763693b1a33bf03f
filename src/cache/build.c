#include "cache/build.h"

#include <string.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cache/primer.h"
#include "move/attrs.h"
#include "move/links.h"

#define BUILT_FILE "built"

enum { MANY_FILES = 256 };

void build_free(struct build *build)
{
    if (build->started) {
        close_fd(&build->data);
        close_fd(&build->built_file);
    }
    cleanup_listing(&build->built);
    cleanup_listing(&build->wanted);
    cleanup_links(&build->links);
    cleanup_db(&build->index);
}

static bool is_private(const struct tree *tree)
{
    return tree->kind != TREE_SEALED;
}

static int at_path(const struct entry *entry, struct error *err)
{
    return *entry->path && err->code != ECANCELED ? error_wrap(err, "%s", entry->path) : -1;
}

static int estimate_entry(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    struct tree *tree = build->tree;
    int first = entry_is_linked(entry) ? links_claim(build->links, entry, err) : 1;
    if (first <= 0)
        return first;
    const struct donor *donor = donors_find(build->donors, entry);
    build->listed_files += S_ISREG(entry->mode);
    build->files_to_fetch += S_ISREG(entry->mode) && (!donor || !donor->granted);
    tree->bytes += index_footprint(entry);
    if (!donor || donor->tree->kind != tree->kind)
        tree->charge += index_footprint(entry);
    if (S_ISREG(entry->mode) && (!donor || donor->tree->kind != tree->kind)) {
        build->mover->files_found++;
        build->mover->bytes_found += entry_data_bytes(entry);
    }
    return 0;
}

/* Whole directories are cheaper to read than their files are to ask about one by one. */
static bool opens_most_files(const struct build *build)
{
    return build->files_to_fetch >= MANY_FILES && build->files_to_fetch > build->listed_files / 2;
}

static bool can_recheck_by_listing(const struct source *source)
{
    struct statvfs mount;
    return source->lists_attributes && fstatvfs(source->root, &mount) == 0 &&
           !(mount.f_flag & ST_RDONLY);
}

int build_estimate(struct build *build, struct error *err)
{
    build->tree->bytes = build->tree->charge = build->listed_files = build->files_to_fetch = 0;
    if (build->tree->kind == TREE_UPPER)
        return 0;
    if (!(build->links = links_create(err)))
        return -1;
    int result = listing_read(build->listing, estimate_entry, build, err);
    links_destroy(TAKE(build->links));
    return result;
}

/* Without root a copy is the user's own, so its owner gets what the user was allowed. Under an ACL
 * that is at most the mask, which the group's bits show. */
static uint64_t own_permissions(const struct build *build, const struct entry *entry,
                                const struct buffer *xattrs)
{
    uint64_t allowed = entry_access(entry, actor_user(build->source->actor)) | R_OK |
                       (S_ISDIR(entry->mode) ? X_OK : 0);
    if (attrs_have_acl(xattrs))
        allowed |= entry->mode >> 3 & 07;
    /* Where nothing can be written anyway, the mode can look as it did. */
    return allowed << 6 | (build->tree->kind == TREE_WORKING ? 0 : entry->mode & 0700);
}
static int dress(const struct build *build, int fd, const struct entry *source,
                 const struct buffer *xattrs, struct error *err)
{
    struct entry entry = *source;
    unsigned parts = ATTRS_MODE | ATTRS_TIMES | (xattrs->length > 0 ? ATTRS_XATTRS : 0);
    if (geteuid() == 0)
        parts |= ATTRS_OWNER;
    else if (entry.uid != geteuid())
        entry.mode =
            (entry.mode & (S_IFMT | S_ISVTX | 077)) | own_permissions(build, source, xattrs);
    if (build->tree->kind == TREE_UNWRITABLE)
        entry.mode &= ~(uint64_t)0222;
    struct attrs attrs = {&entry, xattrs, XATTRS_USER, parts};
    /* Write-back would take attributes that the cache cannot hold for ones that the job removed. */
    if (attrs_apply(fd, &attrs, err) < 0 &&
        (err->code != EOPNOTSUPP || build->tree->kind == TREE_WORKING))
        return -1;
    return 0;
}

/* The name is there, as on the shared file system, and opening it is refused, as there. */
static int put_placeholder(struct build *build, int dir, const struct entry *listed,
                           struct error *err)
{
    struct entry entry = *listed;
    entry.flags |= ENTRY_DENIED;
    /* The job could make it readable, and write-back would then put emptiness over real data. */
    if (build->tree->kind == TREE_WORKING)
        return error_set(err, EACCES,
                         S_ISREG(entry.mode) || S_ISDIR(entry.mode) ? "you may not read it"
                                                                    : "it is a device");
    const char *name = path_name(entry.path);
    AUTO_FD int fd = -1;
    if (S_ISDIR(entry.mode) ? io_mkdir(dir, name, 0) < 0 : (fd = io_create(dir, name, 0)) < 0)
        return error_sys(err, "cannot write to the cache");
    return listing_add(build->built, &entry, err);
}

static int store(struct build *build, int dir, const struct source_file *file,
                 const struct entry *version, struct error *err)
{
    const char *name = path_name(version->path);
    AUTO_FD int fd = io_create(dir, name, 0600);
    if (fd < 0)
        return error_sys(err, "cannot write to the cache");
    struct transfer transfer = {
        .from = file->fd, .to = fd, .entry = &file->entry, .caller_rechecks = build->needs_recheck};
    if (mover_copy(build->mover, &transfer, err) < 0 ||
        dress(build, fd, version, &file->xattrs, err) < 0) {
        io_unlink(dir, name, 0);
        return -1;
    }
    build->mover->files_moved++;
    return listing_add(build->built, version, err);
}

static int fetch_once(struct build *build, int dir, const struct entry *listed, struct error *err)
{
    AUTO_SOURCE_FILE file = SOURCE_FILE_INIT;
    if (source_open(build->source, listed, &file, err) < 0) {
        if (dir_is_absent(err->code))
            return error_set(err, ESTALE, "it was removed while it was being staged");
        return source_denied(err) ? put_placeholder(build, dir, listed, err) : -1;
    }
    /* Its other names would get this file's content too. */
    if (entry_is_linked(listed) && file.entry.ino != listed->ino)
        return error_set(err, ESTALE, "it was replaced while it was being staged");
    if (store(build, dir, &file, &file.entry, err) < 0)
        return -1;
    build->fetched_files++;
    build->fetched_bytes += entry_data_bytes(&file.entry);
    return 0;
}

static int take_from_donor(struct build *build, const struct donor *donor, int dir,
                           const struct entry *entry, struct error *err)
{
    const char *name = path_name(entry->path);
    if (donor->tree->kind == build->tree->kind) {
        AUTO_FD int from = dir_open_parent(donor->data, entry->path);
        if (from < 0 || io_link(from, name, dir, name) < 0)
            return error_sys(err, "cannot link it in the cache");
        return listing_add(build->built, entry, err);
    }
    AUTO_SOURCE_FILE file = {.entry = *entry};
    if ((file.fd = mover_open(donor->data, entry->path, &file.entry, err)) < 0 ||
        attrs_read(file.fd, XATTRS_USER, &file.xattrs, err) < 0)
        return -1;
    return store(build, dir, &file, entry, err);
}

static int fetch(struct build *build, int dir, const struct entry *entry, struct error *err)
{
    for (int tries = 1; fetch_once(build, dir, entry, err) < 0; tries++)
        if (err->code != EAGAIN || tries == MOVER_ATTEMPTS)
            return -1;
    return 0;
}

static int put_file(struct build *build, int dir, const struct entry *entry, struct error *err)
{
    /* Whatever goes wrong with a donor, the source has the answer. */
    const struct donor *donor = donors_find(build->donors, entry);
    if (donor && (donor->granted || source_may_read(build->source, entry, err) > 0) &&
        take_from_donor(build, donor, dir, entry, err) == 0)
        return 0;
    return build->wanted ? listing_add(build->wanted, entry, err) : fetch(build, dir, entry, err);
}

static int put_node(struct build *build, int dir, const struct entry *entry, struct error *err)
{
    AUTO_FD int fd = attrs_make_node(dir, path_name(entry->path), entry);
    if (fd < 0)
        return error_sys(err, "cannot write to the cache");
    if (dress(build, fd, entry, &(struct buffer){0}, err) < 0)
        return -1;
    return listing_add(build->built, entry, err);
}

static int put_entry(struct build *build, const struct entry *entry, struct error *err)
{
    AUTO_FD int dir = dir_open_parent(build->data, entry->path);
    if (dir < 0)
        return error_sys(err, "cannot open its directory in the cache");
    if (entry->flags & ENTRY_DENIED)
        return put_placeholder(build, dir, entry, err);
    if (!S_ISDIR(entry->mode))
        return (S_ISREG(entry->mode) ? put_file : put_node)(build, dir, entry, err);
    if (*entry->path && io_mkdir(dir, path_name(entry->path), 0700) < 0)
        return errno == EEXIST ? error_set(err, ESTALE, "it was listed twice")
                               : error_sys(err, "cannot write to the cache");
    return listing_add(build->built, entry, err);
}

static int visit_directory(void *build, const struct entry *entry, struct error *err)
{
    return S_ISDIR(entry->mode) && put_entry(build, entry, err) < 0 ? at_path(entry, err) : 0;
}

static int visit_file(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    if (S_ISDIR(entry->mode))
        return 0;
    if (mover_check_cancelled(build->mover, err) < 0)
        return -1;
    int first = entry_is_linked(entry) ? links_claim(build->links, entry, err) : 1;
    return first < 0 || (first && put_entry(build, entry, err) < 0) ? at_path(entry, err) : 0;
}

static int visit_missing(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    if (mover_check_cancelled(build->mover, err) < 0)
        return -1;
    AUTO_FD int dir = dir_open_parent(build->data, entry->path);
    if (dir < 0)
        return error_sys(err, "cannot open the directory of %s in the cache", entry->path);
    return fetch(build, dir, entry, err) < 0 ? at_path(entry, err) : 0;
}

static int receive_file(void *context, struct line *line, const struct entry *entry,
                        struct error *err)
{
    struct build *build = context;
    AUTO_BUFFER xattrs = {0};
    const char *name = path_name(entry->path);
    AUTO_FD int dir = dir_open_parent(build->data, entry->path);
    AUTO_FD int fd = dir < 0 ? -1 : io_create(dir, name, 0600);
    if (fd < 0)
        return error_sys(err, "cannot write to the cache");
    int got = stream_receive(line, build->mover, fd, entry, &xattrs, err);
    if (got > 0 &&
        (dress(build, fd, entry, &xattrs, err) < 0 || listing_add(build->built, entry, err) < 0))
        got = -1;
    if (got <= 0) {
        io_unlink(dir, name, 0);
        return got < 0 ? at_path(entry, err) : 0;
    }
    build->mover->files_moved++;
    build->pulled_files++;
    build->pulled_bytes += entry_data_bytes(entry);
    return 1;
}

static int visit_all(struct build *build, int listing, listing_visitor *visit, struct error *err)
{
    int threads = mover_threads(build->mover, build->source->root, build->data);
    if (!opens_most_files(build))
        return listing_read_parallel(listing, threads, visit, build, err);
    build->needs_recheck = can_recheck_by_listing(build->source);
    return primer_read(build->source, listing, threads, visit, build, err);
}

static int put_files(struct build *build, struct error *err)
{
    if (!pull_is_possible(build->pull))
        return visit_all(build, build->listing, visit_file, err);
    /* With nothing to take from a donor, this only sorts the entries, and threads would not help.
     */
    int threads = build->donors->count > 0
                      ? mover_threads(build->mover, build->source->root, build->data)
                      : 0;
    if (!(build->wanted = listing_create(-1, err)) ||
        listing_read_parallel(build->listing, threads, visit_file, build, err) < 0 ||
        pull_files(build->pull, &build->wanted, receive_file, build, err) < 0)
        return -1;
    build->files_to_fetch = listing_totals(build->wanted).entries;
    int missing = listing_flush(build->wanted, err);
    return missing < 0 ? -1 : visit_all(build, missing, visit_missing, err);
}

static int index_source(void *index, const struct entry *entry, struct error *err)
{
    struct index_row row = {.source = *entry, .local = ENTRY_NONE};
    return index_put(index, entry->path, &row, err);
}

static int visit_link(void *context, const struct entry *entry, const char *first,
                      struct error *err)
{
    struct build *build = context;
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    AUTO_FD int from = dir_open_parent(build->data, first);
    AUTO_FD int to = dir_open_parent(build->data, entry->path);
    if (from < 0 || to < 0 || io_link(from, path_name(first), to, path_name(entry->path)) < 0)
        return error_sys(err, "%s: cannot link it in the cache", entry->path);
    if (index_get(build->index, first, &row, err) < 0)
        return -1;
    row.source.path = entry->path;
    if (index_put(build->index, entry->path, &row, err) < 0)
        return -1;
    return listing_add(build->built, &row.source, err);
}

static int open_parts(struct build *build, struct error *err)
{
    build->started = true;
    build->built_file = -1;
    if ((build->data = tree_open_part(build->tree, "data", err)) < 0)
        return -1;
    return (build->index = index_open_tree(build->tree, err)) ? 0 : -1;
}

/* Write-back needs to know what attributes a directory had, to tell whether the job changed them.
 */
static int index_shared(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    AUTO_SOURCE_FILE file = SOURCE_FILE_INIT;
    struct index_row row = {.source = *entry, .local = ENTRY_NONE};
    if (S_ISDIR(entry->mode) && source_open(build->source, entry, &file, err) == 0)
        row.xattrs_hash = index_hash_of(&file.xattrs);
    return index_put(build->index, entry->path, &row, err);
}

static int add_if_root(void *built, const struct entry *entry, struct error *err)
{
    return *entry->path ? 0 : listing_add(built, entry, err);
}

int build_fill(struct build *build, struct error *err)
{
    if (open_parts(build, err) < 0)
        return -1;
    if ((build->built_file = io_create(build->tree->dir, BUILT_FILE, 0600)) < 0)
        return error_sys(err, "cannot write to the cache");
    if (!(build->built = listing_create(build->built_file, err)) ||
        !(build->links = links_create(err)))
        return -1;
    int threads = mover_threads(build->mover, build->source->root, build->data);
    if (build->tree->kind == TREE_UPPER) {
        if (listing_read_parallel(build->listing, threads, index_shared, build, err) < 0)
            return -1;
        return listing_read(build->listing, add_if_root, build->built, err);
    }

    if (listing_read(build->listing, visit_directory, build, err) < 0 ||
        put_files(build, err) < 0) {
        struct error ignored;
        listing_flush(build->built, &ignored);
        return -1;
    }
    if (listing_replay(build->built, index_source, build->index, err) < 0)
        return -1;
    return links_each(build->links, visit_link, build, err);
}

static int dress_directory(const struct build *build, const struct entry *entry,
                           const struct buffer *xattrs, struct error *err)
{
    AUTO_FD int fd = dir_open(build->data, entry->path);
    if (fd < 0)
        return error_sys(err, "cannot open %s in the cache", entry->path);
    return dress(build, fd, entry, xattrs, err) < 0 ? at_path(entry, err) : 0;
}

static int finish_directory(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    AUTO_SOURCE_FILE file = SOURCE_FILE_INIT;
    if (!S_ISDIR(entry->mode) || (entry->flags & ENTRY_DENIED))
        return 0;
    if (source_open(build->source, entry, &file, err) < 0 && !source_denied(err)) {
        if (dir_is_absent(err->code))
            err->code = ESTALE;
        return at_path(entry, err);
    }
    return dress_directory(build, entry, &file.xattrs, err);
}

static int add_if_directory(void *listing, const struct entry *entry, struct error *err)
{
    return S_ISDIR(entry->mode) && !(entry->flags & ENTRY_DENIED) ? listing_add(listing, entry, err)
                                                                  : 0;
}

static int receive_directory(void *context, struct line *line, const struct entry *entry,
                             struct error *err)
{
    const struct build *build = context;
    AUTO_BUFFER xattrs = {0};
    int got = stream_receive(line, build->mover, -1, entry, &xattrs, err);
    return got > 0 && dress_directory(build, entry, &xattrs, err) < 0 ? -1 : got;
}

static int finish_directories(struct build *build, int built, struct error *err)
{
    if (!build->pull->gateway)
        return listing_read_parallel(built,
                                     mover_threads(build->mover, build->source->root, build->data),
                                     finish_directory, build, err);
    AUTO(listing) directories = listing_create(-1, err);
    if (!directories || listing_read(built, add_if_directory, directories, err) < 0)
        return -1;
    return pull_files(build->pull, &directories, receive_directory, build, err);
}

static int index_local(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    struct index_row row = {.source = *entry, .local = {.path = "", .target = entry->target}};
    AUTO_FD int fd = dir_open_below(build->data, entry->path, O_PATH);
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &row.local) < 0)
        return error_sys(err, "cannot examine %s in the cache", entry->path);
    if (S_ISDIR(entry->mode) && !(entry->flags & ENTRY_DENIED) &&
        index_hash_xattrs(fd, &row.xattrs_hash, err) < 0)
        return -1;
    return index_put(build->index, entry->path, &row, err);
}

/* Write-back runs as the user, and keeps its journal in the index. */
static int hand_over_state(const struct tree *tree, struct error *err)
{
    const char *const parts[] = {"state", "state/" INDEX_FILE, "state/" INDEX_FILE "-journal"};
    for (size_t i = 0; geteuid() == 0 && i < COUNT_OF(parts); i++)
        if (fchownat(tree->dir, parts[i], (uid_t)tree->uid, (gid_t)-1, AT_SYMLINK_NOFOLLOW) < 0 &&
            errno != ENOENT)
            return error_sys(err, "cannot hand the index to uid %d", (int)tree->uid);
    return 0;
}

static int make_durable(struct build *build, enum tree_state state, struct error *err)
{
    if (index_commit(build->index, err) < 0)
        return -1;
    db_close(TAKE(build->index));
    if (is_private(build->tree) && hand_over_state(build->tree, err) < 0)
        return -1;
    if (io_sync_filesystem(build->tree->dir) < 0)
        return error_sys(err, "cannot make the cache durable");
    build->tree->state = state;
    return 0;
}

int build_finish(struct build *build, struct error *err)
{
    struct tree *tree = build->tree;
    int built = listing_flush(build->built, err);
    if (built < 0 || finish_directories(build, built, err) < 0)
        return -1;
    if (is_private(tree)) {
        /* The job's first change must fall in a later tick than the times that are recorded. */
        struct entry now = {
            .ctime = {clock_wall_ns() / NS_PER_SECOND, clock_wall_ns() % NS_PER_SECOND}};
        if (listing_read(built, index_local, build, err) < 0)
            return -1;
        entry_settle(&now);
    }
    struct listing_totals totals = listing_totals(build->built);
    tree->files = totals.files;
    tree->denied = totals.denied;
    tree->data_bytes = totals.bytes;
    if (text_replace(&tree->digest, totals.digest, err) < 0 ||
        make_durable(build, TREE_READY, err) < 0)
        return -1;
    unlinkat(tree->dir, BUILT_FILE, 0);
    return 0;
}

static int salvage_entry(void *context, const struct entry *entry, struct error *err)
{
    struct build *build = context;
    build->tree->bytes += index_footprint(entry);
    if (!S_ISREG(entry->mode))
        return 0;
    build->tree->files++;
    return is_private(build->tree) ? index_local(build, entry, err)
                                   : index_source(build->index, entry, err);
}

int build_salvage(struct tree *tree, struct error *err)
{
    AUTO_BUILD build = {.tree = tree};
    AUTO_FREE char *boot_id = tree_boot_id(err);
    if (!boot_id || open_parts(&build, err) < 0)
        return -1;
    if (!tree->boot_id || strcmp(tree->boot_id, boot_id) != 0)
        return error_set(err, ESTALE, "its files may not have reached the disk before a restart");
    if ((build.built_file = openat(tree->dir, BUILT_FILE, O_RDONLY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot open its list of files");
    tree->bytes = tree->files = 0;
    if (listing_read(build.built_file, salvage_entry, &build, err) < 0 && err->code != ENODATA)
        return -1;
    if (tree->charge > tree->bytes)
        tree->charge = tree->bytes;
    return make_durable(&build, TREE_PARTIAL, err);
}
