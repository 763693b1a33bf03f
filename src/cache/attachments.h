/* Which files a tree has, or may have, in Lustre's PCC. Such a tree holds no data, only
 *
 *     state/backend.json   where the copies are
 *     state/attachments    a row for each file, which is durable before the file is attached
 *
 * Safe to share between threads. One process at a time changes them. */
#pragma once

#include "base/db.h"
#include "cache/dataset.h"
#include "cache/source.h"
#include "fs/lustre/pcc.h"

struct attachment {
    struct fs_id fid;
    const char *path; /* below the tree's root, when it was last seen */
    int64_t bytes;
    int64_t home_id; /* of a loan: the archive id that the file gets back */
    bool is_lent;    /* its copy was seen to be attached, and so may hold output */
};

struct attachments {
    struct db *db;
    struct pcc_backend backend; /* without root it has no directory */
    struct lustre *lustre;      /* NULL while it is not mounted */
    int64_t pass;               /* marks the rows that are put through this opening */
};

void attachments_close(struct attachments *attachments);
#define AUTO_ATTACHMENTS __attribute__((cleanup(attachments_close))) struct attachments

/* Finds the configured backend of the mount that `path` is on. */
int attachments_find_backend(const struct config *config, const char *path, enum pcc_kind kind,
                             struct pcc_backend *backend, struct error *err);
/* Makes an empty tree for the path, pinned for its job. */
struct tree *attachments_make_tree(const struct cache *cache, const struct dataset_order *order,
                                   enum tree_kind kind, const char *dataset,
                                   const struct pcc_backend *backend, struct error *err);

int attachments_open(struct attachments *attachments, const struct tree *tree, struct error *err);
/* It does not touch Lustre. Fails with ENOENT if the tree never had any. */
int attachments_open_to_read(struct attachments *attachments, const struct tree *tree,
                             struct error *err);

/* Changes count only once they are committed. */
int attachments_put(const struct attachments *attachments, const struct attachment *file,
                    struct error *err);
int attachments_drop(const struct attachments *attachments, struct fs_id fid, struct error *err);
/* Drops those that were not put through this opening. */
int attachments_drop_others(const struct attachments *attachments, struct error *err);
int attachments_commit(const struct attachments *attachments, struct error *err);
/* Returns 1 or 0. */
int attachments_has(const struct attachments *attachments, struct fs_id fid, struct error *err);
/* Commits, and charges the tree for them all. */
int attachments_charge(const struct attachments *attachments, const struct cache *cache,
                       struct tree *tree, const char *wish, struct error *err);

/* Visits, on up to `threads` threads, each file that was not put through this opening. Stops soon
 * after the first error. */
typedef int attachment_visitor(void *context, const struct attachment *file, struct error *err);
int attachments_each(const struct attachments *attachments, int threads, attachment_visitor *visit,
                     void *context, struct error *err);

/* To be held from a look at the file's state until its copy is made writable, or removed. Closing
 * the result unlocks. */
int attachments_lock_file(const struct cache *cache, struct fs_id fid, struct error *err);
/* Detaches the file and removes its copy, whatever that holds. It needs root. */
int attachments_remove_copy(const struct attachments *attachments, struct fs_id fid,
                            struct error *err);

/* Opens a listed file as the user, with O_PATH, O_RDONLY or O_RDWR, and describes it. Fails with
 * ENOENT if there is nothing to attach: it is no regular file, is empty, or is gone. */
int attachment_open(const struct source *source, const struct entry *listed, int flags,
                    struct attachment *file, struct error *err);

extern const struct actor_op attachments_op_open;
