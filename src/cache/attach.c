#include "cache/attach.h"

#include <string.h>

#include "base/text.h"
#include "cache/attachments.h"
#include "cache/detach.h"
#include "move/listing.h"

struct attaching {
    const struct cache *cache;
    const struct dataset_order *order;
    struct source source;
    struct attachments *attachments;
    _Atomic int64_t copied_files;
    _Atomic int64_t copied_bytes;
};

static int run_attach(struct actor_call *call, struct error *err)
{
    int64_t roid;
    struct stat file;
    if (!text_to_number(buffer_text(&call->request), UINT32_MAX, &roid))
        return error_set(err, EPROTO, "a malformed request");
    /* A file that is being written or removed is read from Lustre, as it would be a moment on. */
    if (pcc_attach(call->fds[0], roid, err) == 0 || err->code == ESTALE ||
        fstat(call->fds[0], &file) < 0 || file.st_nlink == 0)
        return 0;
    if (err->code == EPERM && file.st_uid != geteuid())
        return error_set(err, EPERM,
                         "only its owner may attach it, unless the node has "
                         "llite.*.pcc_mode=0444");
    if (err->code == ENOENT || err->code == ENOTTY)
        return error_set(err, EOPNOTSUPP,
                         "its mount has no such read-only PCC backend, which "
                         "takes Lustre 2.16 and lctl pcc add");
    return -1;
}

const struct actor_op attach_op = {"attach", run_attach};

/* What the user may not read is left to Lustre to refuse. */
static int pass_over(const struct entry *entry, struct error *err)
{
    return err->code == ENOENT || source_denied(err) ? 0 : error_wrap(err, "%s", entry->path);
}

static int note_file(void *context, const struct entry *entry, struct error *err)
{
    const struct attaching *attaching = context;
    struct mover *mover = attaching->order->mover;
    struct attachment file;
    if (mover_check_cancelled(mover, err) < 0)
        return -1;
    AUTO_FD int fd = attachment_open(&attaching->source, entry, O_PATH, &file, err);
    if (fd < 0)
        return pass_over(entry, err);
    mover->files_found++;
    mover->bytes_found += (int64_t)entry->size;
    return attachments_put(attaching->attachments, &file, err);
}

static int copy_file(struct attaching *attaching, int fd, size_t size, struct error *err)
{
    AUTO_ACTOR_CALL call = {.fds = {fd}, .fd_count = 1, .reply_fd = -1};
    buffer_printf(&call.request, "%lld", (long long)attaching->attachments->backend.roid);
    if (mover_pace(attaching->order->mover, size, err) < 0 ||
        actor_call(attaching->source.actor, &attach_op, &call, err) < 0)
        return -1;
    attaching->copied_files++;
    attaching->copied_bytes += (int64_t)size;
    return 0;
}

static int attach_file(void *context, const struct entry *entry, struct error *err)
{
    struct attaching *attaching = context;
    struct mover *mover = attaching->order->mover;
    struct attachment file;
    if (mover_check_cancelled(mover, err) < 0)
        return -1;
    /* Opening it attaches a copy that is still current. */
    AUTO_FD int fd = attachment_open(&attaching->source, entry, O_RDONLY, &file, err);
    if (fd < 0)
        return pass_over(entry, err);
    int is_noted = attachments_has(attaching->attachments, file.fid, err);
    int kind = is_noted <= 0 ? -1 : pcc_state(fd, err);
    if (is_noted == 0)
        return 0;
    if (kind < 0 || (kind == PCC_NONE && copy_file(attaching, fd, entry->size, err) < 0))
        return error_wrap(err, "%s", entry->path);
    mover->files_moved++;
    mover->bytes_moved += (int64_t)entry->size;
    return 0;
}

/* Another job may have named other files in the same directory, or may still have one open. */
static bool is_only_user(const struct tree *tree, const struct job *job)
{
    return tree->pins.count == 0 ||
           (tree->pins.count == 1 && strcmp(tree->pins.items[0], job->key) == 0);
}

static bool serves_another_path(const struct tree *tree, const struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (job->paths[i].tree && strcmp(job->paths[i].tree, tree->id) == 0)
            return true;
    return false;
}

static int fill(struct attaching *attaching, struct tree *tree, struct error *err)
{
    const struct dataset_order *order = attaching->order;
    const struct survey *survey = &order->path->survey;
    struct attachments *attachments = attaching->attachments;
    int threads = mover_threads(order->mover, attaching->source.root, tree->dir);
    bool may_prune = is_only_user(tree, order->job) && !serves_another_path(tree, order->job);
    tree->state = TREE_BUILDING;
    tree->files = survey->files;
    if (tree_save(tree, FILE_ATOMIC, err) < 0 || attachments_open(attachments, tree, err) < 0 ||
        listing_read_parallel(order->listing, threads, note_file, attaching, err) < 0 ||
        (may_prune && detach_unlisted(attaching->cache, tree, attachments, err) < 0) ||
        attachments_charge(attachments, attaching->cache, tree, order->job->wish, err) < 0)
        return -1;
    return listing_read_parallel(order->listing, threads, attach_file, attaching, err);
}

static bool is_on(const struct tree *tree, const struct pcc_backend *backend)
{
    AUTO_ATTACHMENTS known = {0};
    if (attachments_open_to_read(&known, tree, &(struct error){0}) < 0)
        return false;
    json_auto_t *before = fields_to_json(pcc_backend_fields, &known.backend);
    json_auto_t *now = fields_to_json(pcc_backend_fields, backend);
    return json_equal(before, now);
}

static int pin_known(const struct cache *cache, const struct dataset_order *order,
                     const char *dataset, const struct pcc_backend *backend, struct tree **found,
                     struct error *err)
{
    AUTO_TREES trees = {0};
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 || cache_list(cache, dataset, &trees, err) < 0)
        return -1;
    for (size_t i = 0; i < trees.count; i++) {
        const struct tree *tree = trees.items[i];
        if (tree->kind == TREE_ATTACHED && tree->root &&
            strcmp(tree->root, order->path->survey.root) == 0 && is_on(tree, backend)) {
            *found = TAKE(trees.items[i]);
            return tree_pin(tree, order->job->key, err);
        }
    }
    return 0;
}

/* What was attached before time ran out, or for an earlier job, is worth keeping. */
static void give_up(const struct cache *cache, const struct dataset_order *order, struct tree *tree,
                    bool is_new)
{
    struct error ignored;
    tree->state = TREE_PARTIAL;
    tree_save(tree, FILE_ATOMIC, &ignored);
    if (!serves_another_path(tree, order->job))
        tree_unpin(tree, order->job->key);
    if (is_new && !order->mover->cancelled)
        cache_evict_tree(cache, tree->id, &ignored);
}

static int refresh(const struct cache *cache, const struct dataset_order *order, struct tree *tree,
                   struct error *err)
{
    if (order->path->request.assume_unchanged && tree->state == TREE_READY &&
        order->path->survey.members.count == 0)
        return 0;
    AUTO_FD int root = survey_open_root(order->actor, &order->path->survey, err);
    struct attaching attaching = {cache, order, .source = {order->actor, root, false}};
    AUTO_ATTACHMENTS attachments = {0};
    attaching.attachments = &attachments;
    int result = root < 0 ? -1 : fill(&attaching, tree, err);
    order->path->copied_files += attaching.copied_files;
    order->path->copied_bytes += attaching.copied_bytes;
    tree->state = TREE_READY;
    return result < 0 ? -1 : tree_save(tree, FILE_ATOMIC, err);
}

int attach_path(const struct cache *cache, const struct dataset_order *order, struct error *err)
{
    const struct survey *survey = &order->path->survey;
    AUTO_PCC_BACKEND backend = {0};
    AUTO(tree) tree = NULL;
    /* A name of its own keeps it apart from the trees that hold copies of the same path. */
    struct token dataset = token_from(~strtoull(dataset_name(survey).text, NULL, 16));
    if (attachments_find_backend(cache->config, survey->root, PCC_READ_ONLY, &backend, err) < 0)
        return -1;
    AUTO_FD int lock = dataset_take_turn(cache, order, dataset.text, err);
    if (lock < 0 || pin_known(cache, order, dataset.text, &backend, &tree, err) < 0)
        return -1;
    bool is_new = !tree;
    if (is_new &&
        !(tree = attachments_make_tree(cache, order, TREE_ATTACHED, dataset.text, &backend, err)))
        return -1;
    if (refresh(cache, order, tree, err) < 0 || dataset_place(cache, order, tree, err) < 0) {
        give_up(cache, order, tree, is_new);
        return -1;
    }
    order->path->attached = true;
    return 0;
}
