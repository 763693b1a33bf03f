#include "cache/dataset.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "cache/agenda.h"
#include "cache/build.h"
#include "cache/primer.h"

enum { MOST_GRANTS = 1000 };

struct staging {
    const struct cache *cache;
    const struct dataset_order *order;
    struct token dataset;
    struct source source;
    const char *grant;
    bool is_refused; /* the user may not read all of the listing, so no other's tree will do */
};

struct token dataset_name(const struct survey *survey)
{
    uint64_t hash = XXH3_64bits(survey->root, strlen(survey->root));
    /* Files that are named one by one are each a dataset. Patterns in a directory share one. */
    const char *part = survey->members.count == 1 ? survey->members.items[0] : "*";
    return token_from(survey->members.count ? XXH3_64bits_withSeed(part, strlen(part), hash)
                                            : hash);
}

char *dataset_credentials(const struct user *user, struct error *err)
{
    struct buffer text = {0};
    buffer_printf(&text, "%u:%u", user->uid, user->gid);
    for (size_t i = 0; i < user->group_count; i++)
        buffer_printf(&text, ",%u", user->groups[i]);
    return buffer_take(&text, err);
}

/* Evictions pass charges on, so the record is read again under the lock. */
static int save_tree(const struct cache *cache, struct tree *tree, struct error *err)
{
    AUTO_FD int lock = cache_lock(cache, err);
    AUTO(tree) stored = lock < 0 ? NULL : tree_load(cache->trees, cache->jobs, tree->id, err);
    if (!stored)
        return -1;
    bool is_sealed = tree->kind == TREE_SEALED;
    tree->charge = is_sealed && stored->charge < tree->bytes ? stored->charge : tree->bytes;
    return tree_save(tree, FILE_DURABLE, err);
}

static void salvage_or_drop(const struct cache *cache, struct tree *tree)
{
    struct error ignored;
    bool is_kept = tree->kind != TREE_UPPER && build_salvage(tree, &ignored) == 0 &&
                   tree->files > 0 && save_tree(cache, tree, &ignored) == 0;
    if (!is_kept)
        cache_evict_tree(cache, tree->id, &ignored);
}

/* The caller holds the dataset's lock, so whoever was building these is gone. */
static int salvage_abandoned(const struct staging *staging, struct error *err)
{
    AUTO_TREES trees = {0};
    if (cache_list(staging->cache, staging->dataset.text, &trees, err) < 0)
        return -1;
    for (size_t i = 0; i < trees.count; i++) {
        struct tree *tree = trees.items[i];
        if (tree->state != TREE_BUILDING)
            continue;
        for (size_t pin = 0; pin < tree->pins.count; pin++)
            tree_unpin(tree, tree->pins.items[pin]);
        salvage_or_drop(staging->cache, tree);
    }
    return 0;
}

static bool is_current(const struct staging *staging, const struct tree *tree)
{
    const struct survey *survey = &staging->order->path->survey;
    return tree_has_digest(tree, survey->digest) && tree->root &&
           strcmp(tree->root, survey->root) == 0;
}

/* Pins a sealed tree with the listing's very content: the user's own, or else one that is whole. */
static int pin_current(const struct staging *staging, struct tree **found, struct error *err)
{
    AUTO_TREES trees = {0};
    AUTO_FD int lock = cache_lock(staging->cache, err);
    if (lock < 0 || cache_list(staging->cache, staging->dataset.text, &trees, err) < 0)
        return -1;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < trees.count; i++) {
            const struct tree *tree = trees.items[i];
            bool suits =
                round == 0 ? strings_contain(&tree->grants, staging->grant) : tree->denied == 0;
            if (!suits || !is_current(staging, tree))
                continue;
            *found = TAKE(trees.items[i]);
            return tree_pin(tree, staging->order->job->key, err);
        }
    }
    return 0;
}

static int check_entry(void *context, const struct entry *entry, struct error *err)
{
    const struct staging *staging = context;
    if (mover_check_cancelled(staging->order->mover, err) < 0)
        return -1;
    if ((entry->flags & ENTRY_DENIED) ||
        (S_ISREG(entry->mode) && source_may_read(&staging->source, entry, err) <= 0))
        return error_set(err, EACCES, "the user may not read all of it");
    return 0;
}

static int grant(struct staging *staging, struct tree *tree, struct error *err)
{
    const struct dataset_order *order = staging->order;
    if (strings_contain(&tree->grants, staging->grant))
        return 0;
    if (order->listing < 0 || staging->is_refused)
        return -1;
    int threads = mover_threads(order->mover, staging->source.root, tree->dir);
    if (primer_read(&staging->source, order->listing, threads, check_entry, staging, err) < 0) {
        staging->is_refused = true;
        return -1;
    }
    if (tree->grants.count >= MOST_GRANTS)
        strings_free(&tree->grants);
    if (strings_add(&tree->grants, staging->grant, err) < 0)
        return -1;
    return save_tree(staging->cache, tree, err);
}

/* A new tree outdates the idle ones that the same user would have used. */
static bool is_outdated_by(const void *context, const struct tree *tree)
{
    const struct tree *heir = context;
    if (tree->kind != heir->kind || tree->state == TREE_BUILDING)
        return false;
    return tree->state == TREE_PARTIAL || tree->uid == heir->uid ||
           (tree->kind == TREE_SEALED && strings_contain(&tree->grants, heir->grants.items[0]));
}

/* If the old copy and the new do not fit together, the old one has to go. */
static int admit(const struct staging *staging, struct build *build, struct donors *donors,
                 struct error *err)
{
    const struct dataset_order *order = staging->order;
    for (;;) {
        order->mover->files_found = order->mover->files_moved;
        order->mover->bytes_found = order->mover->bytes_moved;
        if (build_estimate(build, err) < 0)
            return -1;
        if (cache_admit(staging->cache, build->tree, staging->dataset.text, order->job->key,
                        order->job->wish, err) == 0)
            return 0;
        if (err->code != ENOSPC || donors->count == 0 || build->tree->id)
            return -1;
        donors_release(donors);
    }
}

static void flush_cache(void *cache)
{
    syncfs(((const struct cache *)cache)->root);
}

static int recheck(const struct staging *staging, struct build *build, struct error *err)
{
    const struct dataset_order *order = staging->order;
    /* The disk can work while the network does, which leaves little for the sync that counts. */
    AUTO(pool) background = pool_create(1, err);
    if (!background)
        return -1;
    pool_submit(background, flush_cache, (void *)staging->cache);
    AUTO_FREE char *digest =
        survey_digest_now(order->actor, &order->path->survey, order->mover->threads, err);
    if (!digest)
        return -1;
    if (strcmp(digest, listing_totals(build->built).digest) != 0)
        return error_set(err, ESTALE, "it kept changing while it was being staged");
    return 0;
}

static int fill(const struct staging *staging, struct tree *tree, struct error *err)
{
    const struct dataset_order *order = staging->order;
    const struct dataset_gateway *gateway = order->gateway;
    const char *dataset = staging->dataset.text;
    json_auto_t *request = json_pack("{ss ss so ss ss}", "do", "pull", "dataset", dataset, "root",
                                     json_bytes(tree->root), "digest", order->path->survey.digest,
                                     "credentials", staging->grant);
    struct pull pull = {staging->cache->config,
                        &order->path->peers,
                        gateway ? gateway->line : NULL,
                        gateway ? gateway->request : request,
                        &staging->source,
                        order->mover};
    AUTO_DONORS donors = {0};
    AUTO_BUILD build = {.tree = tree,
                        .source = &staging->source,
                        .donors = &donors,
                        .pull = &pull,
                        .mover = order->mover,
                        .listing = order->listing};
    if (donors_gather(&donors, staging->cache, dataset, tree, order->job->key, err) < 0 ||
        admit(staging, &build, &donors, err) < 0)
        return -1;
    int result = build_fill(&build, err);
    if (result == 0 && build.needs_recheck)
        result = recheck(staging, &build, err);
    order->path->copied_files += build.fetched_files + build.pulled_files;
    order->path->copied_bytes += build.fetched_bytes + build.pulled_bytes;
    order->path->peer_files += build.pulled_files;
    order->path->peer_bytes += build.pulled_bytes;
    donors_release(&donors);
    /* This comes before the job can write, as a private donor shares its inodes. */
    if (result < 0 || cache_evict(staging->cache, dataset, is_outdated_by, tree, err) < 0 ||
        build_finish(&build, err) < 0)
        return -1;
    return save_tree(staging->cache, tree, err);
}

static struct tree *build_anew(const struct staging *staging, struct error *err)
{
    const struct survey *survey = &staging->order->path->survey;
    uid_t uid = actor_user(staging->source.actor)->uid;
    AUTO(tree) tree = tree_new(staging->order->kind, uid, survey->root, err);
    if (!tree)
        return NULL;
    tree->has_hollows = survey->hollow.count > 0;
    if (strings_add(&tree->grants, staging->grant, err) == 0 && fill(staging, tree, err) == 0)
        return TAKE(tree);
    if (tree->dir >= 0) {
        tree_unpin(tree, staging->order->job->key);
        salvage_or_drop(staging->cache, tree);
    }
    return NULL;
}

/* Whoever is building the dataset here is no longer ahead of time. */
static void hurry_builders(const struct cache *cache, const char *dataset)
{
    AUTO_TREES trees = {0};
    struct error ignored;
    cache_list(cache, dataset, &trees, &ignored);
    for (size_t i = 0; i < trees.count; i++)
        for (size_t j = 0; trees.items[i]->state == TREE_BUILDING && j < trees.items[i]->pins.count;
             j++)
            job_hurry(cache, trees.items[i]->pins.items[j]);
}

int dataset_take_turn(const struct cache *cache, const struct dataset_order *order,
                      const char *dataset, struct error *err)
{
    for (int64_t pause = 1;; clock_back_off(&pause, 50)) {
        int lock = cache_lock_dataset(cache, dataset, err);
        if (lock >= 0 || err->code != EAGAIN)
            return lock;
        if (mover_check_cancelled(order->mover, err) < 0)
            return -1;
        if (job_is_urgent(order->job))
            hurry_builders(cache, dataset);
    }
}

/* Sets *tree, unless it would have to be built and `may_build` is false. */
static int find_or_build(struct staging *staging, bool may_build, struct tree **tree,
                         struct error *err)
{
    const struct dataset_order *order = staging->order;
    AUTO(tree) current = NULL;
    AUTO_FD int lock = dataset_take_turn(staging->cache, order, staging->dataset.text, err);
    if (lock < 0 || salvage_abandoned(staging, err) < 0 ||
        (order->kind == TREE_SEALED && pin_current(staging, &current, err) < 0))
        return -1;
    if (current && grant(staging, current, err) == 0) {
        *tree = TAKE(current);
        return 0;
    }
    if (current)
        tree_unpin(current, order->job->key);
    if (order->listing < 0)
        return error_set(err, ESTALE, "its copy was evicted");
    return may_build && !(*tree = build_anew(staging, err)) ? -1 : 0;
}

int dataset_place(const struct cache *cache, const struct dataset_order *order,
                  const struct tree *tree, struct error *err)
{
    AUTO_AGENDA agenda = {0};
    const char *wish = order->job->wish;
    struct job_path *path = order->path;
    if (wish)
        agenda_load(cache->root, &agenda);
    if ((wish && tree_hold(tree, wish, &agenda.wishes, err) < 0) ||
        text_replace(&path->tree, tree->id, err) < 0)
        return -1;
    path->placement = PLACED_LOCAL;
    return 0;
}

struct tree *dataset_stage(const struct cache *cache, const struct dataset_order *order,
                           struct error *err)
{
    const struct survey *survey = &order->path->survey;
    const struct dataset_gateway *gateway = order->gateway;
    AUTO_FREE char *credentials = dataset_credentials(actor_user(order->actor), err);
    AUTO_FD int root = credentials && !gateway ? survey_open_root(order->actor, survey, err) : -1;
    struct staging staging = {.cache = cache,
                              .order = order,
                              .dataset = dataset_name(survey),
                              .source = {order->actor, root, !gateway && survey->lists_attributes},
                              .grant = gateway ? gateway->credentials : credentials};
    AUTO(tree) tree = NULL;
    struct strings *peers = &order->path->peers;
    bool awaits_peers = order->kind == TREE_SEALED && peers->count > 0;
    if ((root < 0 && !gateway) || find_or_build(&staging, !awaits_peers, &tree, err) < 0)
        return NULL;
    if (!tree) {
        peers_await(cache, order->job, peers, staging.dataset.text, survey->digest, order->mover);
        if (find_or_build(&staging, true, &tree, err) < 0)
            return NULL;
    }
    return !tree || dataset_place(cache, order, tree, err) < 0 ? NULL : TAKE(tree);
}

/* Returns 1 if the tree was made from this very version of the root directory. */
static int adopt_listing(const struct tree *tree, const struct entry *root, int fd,
                         struct error *err)
{
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    AUTO(db) index = index_open_tree(tree, err);
    if (!index || index_get(index, "", &row, err) <= 0 || !entry_same_version(&row.source, root))
        return 0;
    AUTO(listing) listing = fd < 0 ? NULL : listing_create(fd, err);
    if (fd >= 0 &&
        (!listing || index_list(index, listing, err) < 0 || listing_flush(listing, err) < 0))
        return -1;
    return 1;
}

int dataset_assume_unchanged(const struct cache *cache, struct actor *actor, struct survey *survey,
                             int listing, struct error *err)
{
    AUTO_TREES trees = {0};
    struct entry now = ENTRY_NONE;
    const struct tree *newest = NULL;
    AUTO_FREE char *credentials = dataset_credentials(actor_user(actor), err);
    AUTO_FD int root = credentials ? survey_open_root(actor, survey, err) : -1;
    if (root < 0 || cache_list(cache, dataset_name(survey).text, &trees, err) < 0)
        return -1;
    for (size_t i = 0; i < trees.count; i++) {
        const struct tree *tree = trees.items[i];
        if (tree->kind == TREE_SEALED && tree->state == TREE_READY && tree->root &&
            strcmp(tree->root, survey->root) == 0 && strings_contain(&tree->grants, credentials) &&
            (!newest || tree->created_at > newest->created_at))
            newest = tree;
    }
    int found = newest && !newest->has_hollows && source_stat_root(actor, root, &now, err) == 0
                    ? adopt_listing(newest, &now, listing, err)
                    : 0;
    if (found <= 0)
        return found;
    survey->files = newest->files;
    survey->bytes = newest->data_bytes;
    return text_replace(&survey->digest, newest->digest, err) < 0 ? -1 : 1;
}
