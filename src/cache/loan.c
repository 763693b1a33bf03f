#include "cache/loan.h"

#include <string.h>

#include "base/host.h"
#include "base/io.h"
#include "base/pool.h"
#include "base/text.h"
#include "cache/attachments.h"
#include "fs/lustre/archive_ids.h"
#include "fs/lustre/marker.h"
#include "fs/lustre/pcc_loan.h"
#include "move/listing.h"

struct lending {
    const struct cache *cache;
    const struct dataset_order *order;
    struct source source;
    int threads;
    struct attachments attachments;
    struct pcc_loan terms;
    _Atomic int64_t chosen;
    _Atomic int64_t lent_files;
    _Atomic int64_t lent_bytes;
    _Atomic int64_t refused;
    struct first_error refusal;
};

static void lending_free(struct lending *lending)
{
    attachments_close(&lending->attachments);
    close_fd(&lending->source.root);
}

/* Any other id may be that of another node's cache. */
static int is_in_known_archive(const struct lending *lending, int fd, struct fs_id fid, uint32_t id,
                               struct error *err)
{
    struct fs_marker marker;
    if (id == lending->terms.rwid)
        return 0;
    if (archive_id_is_foreign(lending->cache->config, id))
        return 1;
    int found = lustre_marker_read(fd, fid, &marker, err);
    return found <= 0 ? found : marker.archive_id == id;
}

/* Sets `home_id`. */
static int require_durable(const struct lending *lending, int fd, struct attachment *file,
                           struct error *err)
{
    struct lustre_state state;
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (state.flags & LUSTRE_RELEASED)
        return error_set(err, EBUSY, "it is released, or attached already");
    /* Attaching is a release that asks nobody, and it clears these flags. */
    if (state.flags & (LUSTRE_NO_RELEASE | LUSTRE_NO_ARCHIVE))
        return error_set(err, EPERM, "it is marked norelease or noarchive");
    int is_durable = lustre_state_is_clean(state)
                         ? is_in_known_archive(lending, fd, file->fid, state.archive_id, err)
                         : 0;
    file->home_id = state.archive_id;
    return is_durable == 0  ? error_set(err, ENODATA, "it has no current copy in an archive")
           : is_durable < 0 ? -1
                            : 0;
}

static int refuse(struct lending *lending, const struct entry *entry, struct error *err)
{
    if (err->code != ENOENT) {
        lending->refused++;
        error_wrap(err, "%s", entry->path);
        first_error_keep(&lending->refusal, err);
    }
    return 0;
}

static int choose_file(void *context, const struct entry *entry, struct error *err)
{
    struct lending *lending = context;
    struct attachment file;
    if (mover_check_cancelled(lending->order->mover, err) < 0)
        return -1;
    AUTO_FD int fd = attachment_open(&lending->source, entry, O_RDWR, &file, err);
    if (fd < 0 || require_durable(lending, fd, &file, err) < 0)
        return refuse(lending, entry, err);
    /* Lustre would not put a writable copy in its place. */
    if (pcc_uncache(fd, err) < 0)
        return refuse(lending, entry, err);
    lending->chosen++;
    lending->order->mover->files_found++;
    lending->order->mover->bytes_found += (int64_t)entry->size;
    return attachments_put(&lending->attachments, &file, err);
}

static int lend(const struct lending *lending, int fd, struct attachment *file, struct error *err)
{
    struct pcc_loan loan = lending->terms;
    AUTO_FD int lock = attachments_lock_file(lending->cache, file->fid, err);
    if (lock < 0 || pcc_lease(fd, err) < 0 || require_durable(lending, fd, file, err) < 0)
        return -1;
    loan.home_id = (uint32_t)file->home_id;
    if (pcc_loan_begin(fd, &loan, err) < 0)
        return -1;
    file->is_lent = true;
    return attachments_put(&lending->attachments, file, err);
}

/* This goes by the rows and not by the listing, so that a file with two names is opened once. */
static int lend_file(void *context, const struct attachment *noted, struct error *err)
{
    struct lending *lending = context;
    struct mover *mover = lending->order->mover;
    struct entry entry;
    struct attachment file;
    if (mover_pace(mover, (size_t)noted->bytes, err) < 0)
        return -1;
    AUTO_FD int place = source_locate_below(&lending->source, noted->path, err);
    if (place < 0 || entry_stat(place, "", ENTRY_CACHED, &entry) < 0)
        return 0;
    entry.path = noted->path;
    entry.target = "";
    AUTO_FD int fd = attachment_open(&lending->source, &entry, O_RDWR, &file, err);
    if (fd >= 0 && !fs_id_equal(file.fid, noted->fid))
        return 0;
    if (fd < 0 || lend(lending, fd, &file, err) < 0)
        return refuse(lending, &entry, err);
    /* Before 2.16 the copy has the time of attaching, which would pass for that of a write. */
    AUTO_FREE char *copy = pcc_copy_path(&lending->attachments.backend, file.fid, err);
    if (copy)
        utimensat(AT_FDCWD, copy, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, entry.mtime}, 0);
    lending->lent_files++;
    lending->lent_bytes += (int64_t)entry.size;
    mover->files_moved++;
    mover->bytes_moved += (int64_t)entry.size;
    return 0;
}

static int require_copytool(const struct cache *cache, const struct pcc_backend *backend,
                            struct error *err)
{
    const char *managed = cache->config->filesystem.path;
    AUTO(lustre) lustre = managed ? lustre_open(managed, err) : NULL;
    if (!lustre || strcmp(lustre_mount_point(lustre), backend->mount_point) != 0)
        return error_set(err, EXDEV, "it is not on the same mount as filesystem { path }");
    return file_is_locked(cache->root, LOAN_COPYTOOL_LOCK)
               ? 0
               : error_set(err, ENOTCONN, "no node daemon is the copytool of this node's PCC");
}

static int choose(struct lending *lending, struct tree *tree, struct error *err)
{
    const struct dataset_order *order = lending->order;
    lending->threads = mover_threads(order->mover, lending->source.root, tree->dir);
    if (attachments_open(&lending->attachments, tree, err) < 0 ||
        listing_read_parallel(order->listing, lending->threads, choose_file, lending, err) < 0)
        return -1;
    if (lending->chosen == 0 || order->path->request.strict) {
        if (first_error_get(&lending->refusal, err) < 0)
            return -1;
        if (lending->chosen == 0)
            return error_set(err, ENODATA, "its files are empty");
    }
    tree->files = lending->chosen;
    tree->state = TREE_READY;
    if (attachments_charge(&lending->attachments, lending->cache, tree, NULL, err) < 0 ||
        dataset_place(lending->cache, order, tree, err) < 0)
        return -1;
    order->path->attached = true;
    return job_save(order->job, err);
}

/* From here on the path works whatever fails: what is not lent is used where it is. */
static void lend_all(struct lending *lending)
{
    const struct dataset_order *order = lending->order;
    struct error err;
    lending->attachments.pass++;
    int result =
        attachments_each(&lending->attachments, lending->threads, lend_file, lending, &err);
    /* Lustre has freed the files' objects, and has not synced the copies. */
    AUTO_FD int disk = open(lending->attachments.backend.directory, O_RDONLY | O_CLOEXEC);
    if (disk < 0 || io_sync_filesystem(disk) < 0)
        result = error_sys(&err, "cannot sync %s", lending->attachments.backend.directory);
    if (attachments_commit(&lending->attachments, &err) < 0 || result < 0)
        job_warn(order->job, "%s is attached only in part: %s", order->path->request.path,
                 err.text);
    else if (first_error_get(&lending->refusal, &err) < 0)
        job_warn(order->job,
                 "%s: some of its files are not attached, and stay on Lustre (%lld, "
                 "such as %s)",
                 order->path->request.path, (long long)lending->refused, err.text);
    order->path->copied_files += lending->lent_files;
    order->path->copied_bytes += lending->lent_bytes;
}

int loan_path(const struct cache *cache, const struct dataset_order *order, struct error *err)
{
    struct job_path *path = order->path;
    AUTO_PCC_BACKEND backend = {0};
    __attribute__((cleanup(lending_free))) struct lending lending = {cache, order,
                                                                     .source = {order->actor, -1}};
    if (geteuid() != 0)
        return error_set(err, EPERM, "native rw needs root, or a job under Slurm");
    if (attachments_find_backend(cache->config, path->survey.root, PCC_READ_WRITE, &backend, err) <
            0 ||
        require_copytool(cache, &backend, err) < 0 ||
        (lending.source.root = survey_open_root(order->actor, &path->survey, err)) < 0)
        return -1;
    lending.terms.rwid = (uint32_t)backend.rwid;
    snprintf(lending.terms.host, sizeof(lending.terms.host), "%.*s", HOST_NAME_MAX,
             host_own().name);
    AUTO(tree)
    tree = attachments_make_tree(cache, order, TREE_LENT, token_random().text, &backend, err);
    if (!tree)
        return -1;
    if (choose(&lending, tree, err) == 0) {
        lend_all(&lending);
        return 0;
    }
    path->attached = false;
    path->placement = PLACED_NOWHERE;
    free(TAKE(path->tree));
    tree_unpin(tree, order->job->key);
    cache_evict_tree(cache, tree->id, &(struct error){0});
    return -1;
}
