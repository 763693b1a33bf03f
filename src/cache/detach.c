#include "cache/detach.h"

#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "cache/attachments.h"
#include "fs/lustre/hsm.h"

enum { THREADS = 8 };

struct sweep {
    const struct cache *cache;
    const struct attachments *own;
    int root;
    struct attachments *others;
    size_t other_count;
    int64_t rwid;
};

static void sweep_free(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->other_count; i++)
        attachments_close(&sweep->others[i]);
    free(sweep->others);
    close_fd(&sweep->root);
}

/* Without their rows, the worst is that a job reads some files from Lustre. */
static int open_others(struct sweep *sweep, const struct tree *tree, struct error *err)
{
    AUTO_TREES trees = {0};
    if (cache_list(sweep->cache, NULL, &trees, err) < 0)
        return -1;
    if (!(sweep->others = calloc(trees.count + 1, sizeof(*sweep->others))))
        return error_memory(err);
    for (size_t i = 0; i < trees.count; i++) {
        const struct tree *other = trees.items[i];
        if (other->kind != TREE_ATTACHED || !other->root || strcmp(other->id, tree->id) == 0 ||
            !(path_below(other->root, tree->root) || path_below(tree->root, other->root)))
            continue;
        if (attachments_open_to_read(&sweep->others[sweep->other_count], other, err) == 0)
            sweep->other_count++;
        else
            attachments_close(&sweep->others[sweep->other_count]);
    }
    return 0;
}

static bool is_shared(const struct sweep *sweep, struct fs_id fid)
{
    for (size_t i = 0; i < sweep->other_count; i++)
        if (attachments_has(&sweep->others[i], fid, &(struct error){0}) > 0)
            return true;
    return false;
}

static int remove_as_user(const struct sweep *sweep, const struct attachment *file)
{
    struct fs_id fid;
    AUTO_FD int fd = dir_open_below(sweep->root, file->path, O_RDONLY | O_NONBLOCK);
    if (fd >= 0 && lustre_fid_at(fd, "", &fid) == 0 && fs_id_equal(fid, file->fid))
        pcc_uncache(fd, &(struct error){0});
    return 0;
}

/* Both kinds of copy have the same name, and a writable one may be the only one. So where there can
 * be such, a copy stays unless Lustre says that the file does not depend on it. */
static int remove_as_root(const struct sweep *sweep, struct fs_id fid, struct error *err)
{
    const struct lustre *lustre = sweep->own->lustre;
    struct lustre_state state;
    if (sweep->rwid == 0)
        return attachments_remove_copy(sweep->own, fid, err);
    AUTO_FD int lock = attachments_lock_file(sweep->cache, fid, err);
    if (lock < 0)
        return -1;
    AUTO_FD int fd = lustre ? lustre_open_fid(lustre, fid, O_RDONLY | O_NONBLOCK) : -1;
    bool is_needless = fd < 0
                           ? lustre && errno == ENOENT
                           : lustre_state_get(fd, &state, err) == 0 &&
                                 !(state.archive_id == sweep->rwid && state.flags & LUSTRE_EXISTS);
    return is_needless ? attachments_remove_copy(sweep->own, fid, err) : 0;
}

static int visit(void *context, const struct attachment *file, struct error *err)
{
    const struct sweep *sweep = context;
    if (is_shared(sweep, file->fid))
        return 0;
    return sweep->own->backend.directory ? remove_as_root(sweep, file->fid, err)
                                         : remove_as_user(sweep, file);
}

/* The directory may have been given to Lustre anew since the tree was made. */
static int64_t writable_id(const struct attachments *own)
{
    AUTO_PCC_BACKEND now = {0};
    return own->lustre && own->backend.directory &&
                   pcc_find_backend(own->lustre, PCC_READ_WRITE, 0, own->backend.directory, &now,
                                    &(struct error){0}) == 0
               ? now.rwid
               : own->backend.rwid;
}

static int detach(const struct cache *cache, const struct tree *tree, const struct attachments *own,
                  struct error *err)
{
    __attribute__((cleanup(sweep_free))) struct sweep sweep = {
        cache, own, dir_open_canonical(tree->root, O_PATH), .rwid = writable_id(own)};
    return open_others(&sweep, tree, err) < 0 ? -1
                                              : attachments_each(own, THREADS, visit, &sweep, err);
}

int detach_evicted(const struct cache *cache, const struct tree *tree, struct error *err)
{
    AUTO_ATTACHMENTS own = {0};
    /* Its rows may be damaged, or another process may be removing them: neither must keep the cache
     * from making room. */
    if (!tree->root || attachments_open(&own, tree, err) < 0)
        return 0;
    return detach(cache, tree, &own, err);
}

int detach_unlisted(const struct cache *cache, const struct tree *tree,
                    const struct attachments *attachments, struct error *err)
{
    /* Another tree's sweep may be waiting to read these rows, while this one reads its. */
    if (attachments_commit(attachments, err) < 0 || detach(cache, tree, attachments, err) < 0)
        return -1;
    return attachments_drop_others(attachments, err);
}
