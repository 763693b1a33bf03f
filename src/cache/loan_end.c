/* Ends a job's loans on its own node. */
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "cache/attachments.h"
#include "cache/loan.h"
#include "fs/lustre/pcc_loan.h"
#include "move/listing.h"

enum { LONGEST_PAUSE_MS = 200, DEFAULT_ARCHIVE_ID = 1, RESTORE_REQUESTS = 3, THREADS = 32 };

struct ending {
    const struct cache *cache;
    const struct job *job;
    struct job_path *path;
    bool drops_writes;
    struct source source;
    struct attachments attachments;
    _Atomic int64_t written_files;
    _Atomic int64_t written_bytes;
    _Atomic int64_t deleted_files;
    _Atomic int64_t conflicts;
    _Atomic int64_t failures;
    struct first_error failure;
};

static void ending_free(struct ending *ending)
{
    attachments_close(&ending->attachments);
    close_fd(&ending->source.root);
}

static int await_restore(const struct ending *ending, int fd, struct fs_id fid, struct error *err)
{
    struct lustre_state state;
    int requests = 0;
    for (int64_t pause = 5;; clock_back_off(&pause, LONGEST_PAUSE_MS)) {
        int pending = requests > 0 ? lustre_pending(fd, err) : 0;
        if (pending < 0 || lustre_state_get(fd, &state, err) < 0)
            return -1;
        if (!(state.flags & LUSTRE_RELEASED))
            return 0;
        if (!file_is_locked(ending->cache->root, LOAN_COPYTOOL_LOCK))
            return error_set(err, ENOTCONN,
                             "the node daemon, which is its copytool, is not running");
        if (pending)
            continue;
        /* Lustre drops a request while one that is about to fail is still listed. */
        if (requests++ == RESTORE_REQUESTS)
            return error_set(err, EIO, "its restore failed; the node daemon's log says why");
        if (lustre_request(ending->attachments.lustre, LUSTRE_RESTORE, 0, &fid, 1, err) < 0)
            return -1;
    }
}

/* The file was taken back while this node was away, and may have a history of its own since. */
static int keep_copy(struct ending *ending, const struct attachment *file, struct error *err)
{
    AUTO_FREE char *copy = pcc_copy_path(&ending->attachments.backend, file->fid, err);
    AUTO_FREE char *kept = copy
                               ? text_format(err, "%s/%s.%s", ending->attachments.backend.directory,
                                             path_name(copy), ending->job->key)
                               : NULL;
    if (!kept)
        return -1;
    pcc_detach(ending->attachments.lustre, file->fid, err);
    if (io_rename(AT_FDCWD, copy, AT_FDCWD, kept, 0) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot rename %s", copy);
    ending->conflicts++;
    job_warn(ending->job, "%s/%s was reclaimed from this node; the job's version is kept in %s",
             ending->path->survey.root, file->path, kept);
    return 0;
}

/* A restore gives the file the MDT's mtime, which writes to the copy have not moved. */
static int carry_mtime(const struct attachments *attachments, int fd, struct fs_id fid,
                       struct error *err)
{
    struct stat copy, file;
    AUTO_FREE char *path = pcc_copy_path(&attachments->backend, fid, err);
    if (!path)
        return -1;
    if (stat(path, &copy) < 0 || fstat(fd, &file) < 0)
        return io_is_mishap(errno) ? error_sys(err, "cannot examine it") : 0;
    if (copy.st_mtime <= file.st_mtime)
        return 0;
    return futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, copy.st_mtim}) < 0
               ? error_sys(err, "cannot set its mtime")
               : 0;
}

static int take_back(struct ending *ending, int fd, const struct attachment *file, uint32_t home_id,
                     struct error *err)
{
    struct stat restored;
    if (ending->drops_writes)
        return pcc_loan_void(fd, home_id, err);
    if (await_restore(ending, fd, file->fid, err) < 0 ||
        carry_mtime(&ending->attachments, fd, file->fid, err) < 0 ||
        pcc_loan_end(fd, home_id, err) < 0)
        return -1;
    ending->written_files++;
    ending->written_bytes += fstat(fd, &restored) == 0 ? restored.st_size : 0;
    return 0;
}

static int end_loan(struct ending *ending, const struct attachment *file, struct error *err)
{
    const struct attachments *attachments = &ending->attachments;
    struct lustre_state state;
    struct pcc_loan loan;
    AUTO_FD int lock = attachments_lock_file(ending->cache, file->fid, err);
    if (lock < 0)
        return -1;
    AUTO_FD int fd = lustre_open_fid(attachments->lustre, file->fid, O_RDONLY | O_NONBLOCK);
    if (fd < 0 && errno != ENOENT)
        return error_sys(err, "cannot open it");
    if (fd < 0) {
        ending->deleted_files++;
        return attachments_remove_copy(attachments, file->fid, err);
    }
    int is_noted = pcc_loan_read(fd, &loan, err);
    if (is_noted < 0 || lustre_state_get(fd, &state, err) < 0)
        return -1;
    is_noted = is_noted && loan.rwid == attachments->backend.rwid;
    bool is_here = state.archive_id == attachments->backend.rwid;
    if (!is_here && !is_noted)
        return file->is_lent && !ending->drops_writes
                   ? keep_copy(ending, file, err)
                   : attachments_remove_copy(attachments, file->fid, err);
    if (is_here &&
        take_back(ending, fd, file, is_noted ? loan.home_id : (uint32_t)file->home_id, err) < 0)
        return -1;
    return attachments_remove_copy(attachments, file->fid, err) < 0 ? -1 : pcc_loan_forget(fd, err);
}

/* One file's failure does not keep the others here. */
static int visit_loan(void *context, const struct attachment *file, struct error *err)
{
    struct ending *ending = context;
    if (end_loan(ending, file, err) == 0)
        return attachments_drop(&ending->attachments, file->fid, err);
    ending->failures++;
    error_wrap(err, "%s", file->path);
    first_error_keep(&ending->failure, err);
    return 0;
}

/* Returns 1 if the backend's rule made it in the cache. Another job's loan has an attribute. */
static int is_born_here(const struct attachments *attachments, struct fs_id fid, struct error *err)
{
    struct lustre_state state;
    struct pcc_loan loan;
    AUTO_FREE char *copy = pcc_copy_path(&attachments->backend, fid, err);
    if (!copy)
        return -1;
    if (!file_exists(AT_FDCWD, copy))
        return io_is_mishap(errno) ? error_sys(err, "cannot examine %s", copy) : 0;
    AUTO_FD int fd = lustre_open_fid(attachments->lustre, fid, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open it");
    int is_lent = pcc_loan_read(fd, &loan, err);
    if (is_lent < 0 || lustre_state_get(fd, &state, err) < 0)
        return -1;
    return !is_lent && state.archive_id == attachments->backend.rwid;
}

static int note_newborn(void *context, const struct entry *entry, struct error *err)
{
    const struct ending *ending = context;
    const struct archive_config *archive = ending->cache->config->archives;
    struct attachment file;
    /* An empty file can be there too. */
    struct entry any_size = *entry;
    any_size.size++;
    AUTO_FD int place = attachment_open(&ending->source, &any_size, O_PATH, &file, err);
    if (place < 0)
        return err->code == ENOENT || source_denied(err) ? 0 : -1;
    int is_new = is_born_here(&ending->attachments, file.fid, err);
    file.home_id = archive ? archive->id : DEFAULT_ARCHIVE_ID;
    return is_new <= 0 ? is_new : attachments_put(&ending->attachments, &file, err);
}

static int note_newborns(struct ending *ending, int threads, struct error *err)
{
    const struct survey *survey = &ending->path->survey;
    AUTO_SURVEY listed = {0};
    json_auto_t *copy = fields_to_json(survey_fields, survey);
    AUTO_FD int listing = file_scratch(err);
    if (listing < 0 || fields_from_json(survey_fields, copy, &listed, err) < 0 ||
        (ending->source.root = survey_open_root(ending->source.actor, survey, err)) < 0 ||
        survey_list(ending->source.actor, &listed, threads, listing, err) < 0)
        return -1;
    return listing_read_parallel(listing, threads, note_newborn, ending, err);
}

static int end_all(struct ending *ending, int threads, struct error *err)
{
    struct job_path *path = ending->path;
    struct attachments *attachments = &ending->attachments;
    AUTO(tree) tree = tree_load(ending->cache->trees, ending->cache->jobs, path->tree, err);
    if (!tree || attachments_open(attachments, tree, err) < 0)
        return -1;
    if (!attachments->lustre)
        return error_set(err, ENODEV, "%s is not mounted", attachments->backend.mount_point);
    /* The job may have moved or removed the directory. The copytool goes on serving those files. */
    if (ending->source.actor && path->survey.members.count == 0 &&
        note_newborns(ending, threads, err) < 0 && err->code != ENOENT)
        job_warn(ending->job, "%s: cannot look for new files that PCC holds: %s",
                 path->request.path, err->text);
    attachments->pass++;
    int result = attachments_commit(attachments, err) < 0
                     ? -1
                     : attachments_each(attachments, threads, visit_loan, ending, err);
    path->written_files += ending->written_files;
    path->written_bytes += ending->written_bytes;
    path->deleted_files += ending->deleted_files;
    path->conflicts += ending->conflicts;
    if (attachments_commit(attachments, err) < 0 || result < 0)
        return -1;
    return first_error_get(&ending->failure, err) < 0
               ? error_wrap(err, "%lld of its files failed", (long long)ending->failures)
               : 0;
}

int loan_flush(const struct finish *finish, const struct job *job, struct job_path *path,
               struct error *err)
{
    __attribute__((cleanup(ending_free))) struct ending ending = {finish->cache, job, path,
                                                                  .source = {finish->actor, -1}};
    return end_all(&ending, finish->threads ? finish->threads : THREADS, err);
}

int loan_cancel(const struct cache *cache, const struct job *job, struct job_path *path,
                struct error *err)
{
    __attribute__((cleanup(ending_free))) struct ending ending = {cache, job, path, true,
                                                                  .source = {NULL, -1}};
    return end_all(&ending, 1, err);
}
