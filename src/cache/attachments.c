#include "cache/attachments.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"

#define BACKEND_FILE "backend.json"
#define ROWS_FILE "attachments"

extern const char attachments_sql[];

enum { FORMAT = 1, DISK_BLOCK = 4096, BATCH = 256 };

void attachments_close(struct attachments *attachments)
{
    cleanup_db(&attachments->db);
    cleanup_lustre(&attachments->lustre);
    pcc_backend_free(&attachments->backend);
}

int attachments_find_backend(const struct config *config, const char *path, enum pcc_kind kind,
                             struct pcc_backend *backend, struct error *err)
{
    int64_t id = kind == PCC_READ_ONLY ? config->pcc.roid : config->pcc.rwid;
    if (id == 0 && !(config->pcc.directory && kind == PCC_READ_ONLY))
        return error_set(err, ENOENT, "this node has no %s, in pcc { } or in lfsccm.conf",
                         kind == PCC_READ_ONLY ? "roid" : "rwid");
    AUTO(lustre) lustre = lustre_open(path, err);
    if (!lustre)
        return -1;
    if (geteuid() == 0)
        return pcc_find_backend(lustre, kind, id, config->pcc.directory, backend, err);
    backend->roid = config->pcc.roid;
    return text_replace(&backend->mount_point, lustre_mount_point(lustre), err);
}

struct tree *attachments_make_tree(const struct cache *cache, const struct dataset_order *order,
                                   enum tree_kind kind, const char *dataset,
                                   const struct pcc_backend *backend, struct error *err)
{
    AUTO(tree) tree = tree_new(kind, order->job->uid, order->path->survey.root, err);
    if (!tree || cache_admit(cache, tree, dataset, order->job->key, order->job->wish, err) < 0)
        return NULL;
    json_auto_t *record = fields_to_json(pcc_backend_fields, backend);
    AUTO_FD int state = dir_ensure(tree->dir, "state", 0700, err);
    return state < 0 || json_write(state, BACKEND_FILE, record, FILE_DURABLE, err) < 0 ? NULL
                                                                                       : TAKE(tree);
}

static int open_with(struct attachments *attachments, const struct tree *tree,
                     __typeof__(db_open) *open_db, struct error *err)
{
    AUTO_FD int state = tree_open_part(tree, "state", err);
    json_auto_t *record = state < 0 ? NULL : json_read(state, BACKEND_FILE, err);
    if (!record || fields_from_json(pcc_backend_fields, record, &attachments->backend, err) < 0 ||
        !(attachments->db = open_db(state, ROWS_FILE, attachments_sql, FORMAT, err)))
        return -1;
    if (!attachments->backend.mount_point)
        return error_set(err, EINVAL, "cached tree %s names no mount", tree->id);
    return 0;
}

int attachments_open(struct attachments *attachments, const struct tree *tree, struct error *err)
{
    if (open_with(attachments, tree, db_open, err) < 0)
        return -1;
    attachments->pass = clock_wall_ns();
    attachments->lustre = lustre_open(attachments->backend.mount_point, &(struct error){0});
    return 0;
}

int attachments_open_to_read(struct attachments *attachments, const struct tree *tree,
                             struct error *err)
{
    return open_with(attachments, tree, db_open_to_read, err);
}

#define FID_ARGS(fid) db_int((int64_t)(fid).high), db_int((int64_t)(fid).low)

int attachments_put(const struct attachments *attachments, const struct attachment *file,
                    struct error *err)
{
    return db_run(attachments->db, "put",
                  DB_ARGS(FID_ARGS(file->fid), db_text(file->path), db_int(file->bytes),
                          db_int(file->home_id), db_int(file->is_lent), db_int(attachments->pass)),
                  NULL, NULL, err);
}

int attachments_drop(const struct attachments *attachments, struct fs_id fid, struct error *err)
{
    return db_run(attachments->db, "drop", DB_ARGS(FID_ARGS(fid)), NULL, NULL, err);
}

int attachments_drop_others(const struct attachments *attachments, struct error *err)
{
    return db_run(attachments->db, "drop_others", DB_ARGS(db_int(attachments->pass)), NULL, NULL,
                  err);
}

int attachments_commit(const struct attachments *attachments, struct error *err)
{
    return db_script(attachments->db, "commit", err);
}

int attachments_has(const struct attachments *attachments, struct fs_id fid, struct error *err)
{
    return db_run(attachments->db, "has", DB_ARGS(FID_ARGS(fid)), NULL, NULL, err);
}

int attachments_charge(const struct attachments *attachments, const struct cache *cache,
                       struct tree *tree, const char *wish, struct error *err)
{
    int64_t bytes = 0;
    if (db_run(attachments->db, "bytes", NULL, db_take_int, &bytes, err) < 0 ||
        attachments_commit(attachments, err) < 0)
        return -1;
    return cache_recharge(cache, tree, bytes, wish, err);
}

struct batch {
    attachment_visitor *visit;
    void *context;
    struct attachment files[BATCH];
    struct strings paths;
    struct first_error failure;
};

static int take_row(void *context, struct db_row *row, struct error *err)
{
    struct batch *batch = context;
    size_t i = batch->paths.count;
    size_t length;
    const char *path = db_row_bytes(row, 2, &length);
    if (strings_addf(&batch->paths, err, "%.*s", (int)length, path) < 0)
        return -1;
    batch->files[i] =
        (struct attachment){{(uint64_t)db_row_int(row, 0), (uint64_t)db_row_int(row, 1)},
                            batch->paths.items[i],
                            db_row_int(row, 3),
                            db_row_int(row, 4),
                            db_row_int(row, 5)};
    return 0;
}

static void visit_one(void *context, size_t i)
{
    struct batch *batch = context;
    struct error err;
    if (!batch->failure.claimed && batch->visit(batch->context, &batch->files[i], &err) < 0) {
        error_wrap(&err, "%s", batch->files[i].path);
        first_error_keep(&batch->failure, &err);
    }
}

int attachments_each(const struct attachments *attachments, int threads, attachment_visitor *visit,
                     void *context, struct error *err)
{
    struct batch batch = {.visit = visit, .context = context};
    for (struct fs_id last = {(uint64_t)INT64_MIN, 0};; last = batch.files[BATCH - 1].fid) {
        int count = db_run(attachments->db, "next",
                           DB_ARGS(FID_ARGS(last), db_int(attachments->pass), db_int(BATCH)),
                           take_row, &batch, err);
        if (count > 0)
            pool_for((size_t)count, threads, visit_one, &batch);
        strings_free(&batch.paths);
        if (count < 0 || first_error_get(&batch.failure, err) < 0)
            return -1;
        if (count < BATCH)
            return 0;
    }
}

int attachments_lock_file(const struct cache *cache, struct fs_id fid, struct error *err)
{
    struct token name = token_from(XXH3_64bits(&fid, sizeof(fid)));
    for (int64_t pause = 1;; clock_back_off(&pause, 100)) {
        int lock = cache_lock_dataset(cache, name.text, err);
        if (lock >= 0 || err->code != EAGAIN)
            return lock;
    }
}

int attachments_remove_copy(const struct attachments *attachments, struct fs_id fid,
                            struct error *err)
{
    AUTO_FREE char *copy = pcc_copy_path(&attachments->backend, fid, err);
    if (!copy)
        return -1;
    /* Should this fail, the space comes back when the client forgets the file. */
    if (attachments->lustre)
        pcc_detach(attachments->lustre, fid, err);
    return io_unlink(AT_FDCWD, copy, 0) < 0 && errno != ENOENT
               ? error_sys(err, "cannot remove %s", copy)
               : 0;
}

/* The request is the flags, and then the listed entry. */
static int run_open(struct actor_call *call, struct error *err)
{
    struct entry listed, found;
    int flags;
    if (call->request.length < sizeof(flags))
        return error_set(err, EPROTO, "a malformed request");
    memcpy(&flags, call->request.data, sizeof(flags));
    if (entry_decode(call->request.data + sizeof(flags), call->request.length - sizeof(flags),
                     &listed, err) < 0)
        return -1;
    AUTO_FD int place = dir_open_below(call->fds[0], listed.path, O_PATH);
    if (place < 0 || entry_stat(place, "", ENTRY_CACHED, &found) < 0)
        return dir_is_absent(errno) || errno == ESTALE ? error_set(err, ENOENT, "it is gone")
                                                       : error_sys(err, "cannot open it");
    if (!S_ISREG(found.mode) || found.ino != listed.ino)
        return error_set(err, ENOENT, "it has been replaced");
    call->reply_fd = flags == O_PATH ? take_fd(&place)
                                     : open(path_of_fd(place).text, flags | O_NONBLOCK | O_CLOEXEC);
    if (call->reply_fd < 0)
        return errno == ESTALE ? error_set(err, ENOENT, "it is gone")
                               : error_sys(err, "cannot open it");
    return 0;
}

const struct actor_op attachments_op_open = {"open to attach", run_open};

int attachment_open(const struct source *source, const struct entry *listed, int flags,
                    struct attachment *file, struct error *err)
{
    AUTO_ACTOR_CALL call = {.fds = {source->root}, .fd_count = 1, .reply_fd = -1};
    if (!S_ISREG(listed->mode) || listed->size == 0)
        return error_set(err, ENOENT, "it has no data");
    buffer_add(&call.request, &flags, sizeof(flags));
    entry_encode(listed, &call.request);
    if (actor_call(source->actor, &attachments_op_open, &call, err) < 0)
        return -1;
    /* A copy has no holes. */
    *file = (struct attachment){.path = listed->path,
                                .bytes = roundup((int64_t)listed->size, DISK_BLOCK)};
    return lustre_fid_at(call.reply_fd, "", &file->fid) < 0 ? error_sys(err, "cannot get its FID")
                                                            : take_fd(&call.reply_fd);
}
