#include "cache/cache.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "cache/detach.h"

/* An empty file whose name gives the format's version. */
#define FORMAT_PREFIX "millrace-cache-"
#define FORMAT_MARK FORMAT_PREFIX "1"

enum { DEFAULT_PERCENT = 80 };

void cache_close(struct cache *cache)
{
    int *const fds[] = {&cache->root,    &cache->trees,   &cache->jobs,
                        &cache->current, &cache->history, &cache->trash};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close_fd(fds[i]);
    free(cache->path);
    free(cache);
}

/* A slip in the configuration must not make somebody's directory private and fill it. */
static int check_format(const char *path, struct error *err)
{
    AUTO_STRINGS names = {0};
    AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || dir_list(dir, &names, err) < 0)
        return 0;
    const char *stranger = NULL;
    for (size_t i = 0; i < names.count; i++) {
        if (text_starts_with(names.items[i], FORMAT_PREFIX) &&
            strcmp(names.items[i], FORMAT_MARK) != 0)
            return error_set(err, EPROTO,
                             "a newer millrace wrote the cache in %s; upgrade this one", path);
        if (strcmp(names.items[i], "lost+found") != 0)
            stranger = names.items[i];
    }
    if (stranger && !file_exists(dir, FORMAT_MARK))
        return error_set(err, EEXIST,
                         "%s holds %s and is no millrace cache; name an empty directory", path,
                         stranger);
    return 0;
}

static int open_parts(struct cache *cache, const struct config *config, struct error *err)
{
    const char *path = config->cache.directory;
    struct statvfs disk;
    if (check_format(path, err) < 0 || (cache->root = dir_open_private(path, err)) < 0)
        return -1;
    if (!(cache->path = realpath(path, NULL)) || fstatvfs(cache->root, &disk) < 0)
        return error_sys(err, "%s", path);
    cache->limit = config->cache.size
                       ? config->cache.size
                       : (int64_t)(disk.f_blocks * disk.f_frsize / 100 * DEFAULT_PERCENT);
    if (!file_exists(cache->root, FORMAT_MARK) &&
        (file_touch(cache->root, FORMAT_MARK, err) < 0 || io_sync(cache->root) < 0))
        return error_sys(err, "cannot write to %s", path);
    if ((cache->trees = dir_ensure(cache->root, "trees", 0700, err)) < 0 ||
        (cache->jobs = dir_ensure(cache->root, "jobs", 0700, err)) < 0 ||
        (cache->current = dir_ensure(cache->root, "current", 0700, err)) < 0 ||
        (cache->history = dir_ensure(cache->root, "history", 0700, err)) < 0 ||
        (cache->trash = dir_ensure(cache->root, "trash", 0700, err)) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

struct cache *cache_open(const struct config *config, struct error *err)
{
    AUTO(cache) cache = malloc(sizeof(*cache));
    if (!cache) {
        error_memory(err);
        return NULL;
    }
    *cache = (struct cache){config, NULL, 0, -1, -1, -1, -1, -1, -1};
    return open_parts(cache, config, err) < 0 ? NULL : TAKE(cache);
}

int cache_lock(const struct cache *cache, struct error *err)
{
    return file_lock(cache->root, "lock", LOCK_EX, err);
}

int cache_lock_dataset(const struct cache *cache, const char *dataset, struct error *err)
{
    /* Each dataset is one byte of one file, so that no lock files pile up. */
    struct flock byte = {
        .l_type = F_WRLCK, .l_start = (off_t)(strtoull(dataset, NULL, 16) >> 2), .l_len = 1};
    AUTO_FD int fd = openat(cache->root, "datasets.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || fcntl(fd, F_OFD_SETLK, &byte) < 0 ? error_sys(err, "cannot lock the cache")
                                                       : take_fd(&fd);
}

static int compare_use(const void *a, const void *b)
{
    const struct tree *first = *(struct tree *const *)a;
    const struct tree *second = *(struct tree *const *)b;
    return (first->used_at_ns > second->used_at_ns) - (first->used_at_ns < second->used_at_ns);
}

int cache_list(const struct cache *cache, const char *dataset, struct trees *trees,
               struct error *err)
{
    AUTO_STRINGS ids = {0};
    if (dir_list(cache->trees, &ids, err) < 0)
        return -1;
    if (!(trees->items = calloc(ids.count + 1, sizeof(struct tree *))))
        return error_memory(err);
    for (size_t i = 0; i < ids.count; i++) {
        if (dataset && strncmp(ids.items[i], dataset, strcspn(dataset, "-")) != 0)
            continue;
        struct tree *tree = tree_load(cache->trees, cache->jobs, ids.items[i], err);
        if (tree)
            trees->items[trees->count++] = tree;
        else if (err->code != ENOENT)
            return -1;
    }
    qsort(trees->items, trees->count, sizeof(struct tree *), compare_use);
    return 0;
}

/* Takes trees->items[i] out of the accounts. Files that it shares with other sealed trees of its
 * dataset stay on disk, so those inherit its charge. Returns the bytes that are surely freed. */
static int64_t write_off(struct trees *trees, size_t i)
{
    struct tree *leaving = trees->items[i];
    int64_t left = leaving->charge;
    leaving->charge = leaving->bytes = 0;
    for (size_t j = trees->count; leaving->kind == TREE_SEALED && left > 0 && j-- > 0;) {
        struct tree *heir = trees->items[j];
        if (heir->kind != TREE_SEALED || !tree_is_of(heir, leaving->id))
            continue;
        int64_t share = MAX(MIN(left, heir->bytes - heir->charge), 0);
        heir->charge += share;
        left -= share;
    }
    return left;
}

/* Its builder may be saving the same record, so only a change is written. */
static int save_charge(const struct cache *cache, const struct tree *tree, struct error *err)
{
    AUTO(tree) stored = tree_load(cache->trees, cache->jobs, tree->id, err);
    if (!stored)
        return -1;
    if (stored->charge == tree->charge)
        return 0;
    stored->charge = tree->charge;
    return tree_save(stored, FILE_DURABLE, err);
}

/* Moves the trees that are marked in `doomed` to the trash. */
static int discard(const struct cache *cache, const struct trees *trees, const bool *doomed,
                   struct error *err)
{
    int count = 0;
    for (size_t i = 0; i < trees->count; i++) {
        if (!doomed[i])
            continue;
        const char *id = trees->items[i]->id;
        if (io_rename(cache->trees, id, cache->trash, id, 0) < 0)
            return error_sys(err, "cannot evict %s", id);
        count++;
        /* Its heirs have a new charge. A full disk must not keep space from being freed. */
        for (size_t j = 0; j < trees->count; j++)
            if (!doomed[j] && tree_is_of(trees->items[j], id))
                save_charge(cache, trees->items[j], err);
    }
    /* Else a power cut could bring back a tree that has lost some of its files. */
    if (count > 0 && io_sync(cache->trees) < 0)
        return error_sys(err, "cannot evict from %s", cache->path);
    return count;
}

/* This is the slow part of an eviction, so it runs without the cache's lock. */
static int empty_trash(const struct cache *cache, struct error *err)
{
    AUTO_STRINGS names = {0};
    if (dir_list(cache->trash, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO(tree) tree = tree_load(cache->trash, cache->jobs, names.items[i], err);
        if ((tree && tree->kind == TREE_ATTACHED && detach_evicted(cache, tree, err) < 0) ||
            dir_remove_tree(cache->trash, names.items[i], err) < 0)
            return error_wrap(err, "cannot empty %s/trash", cache->path);
    }
    return 0;
}

/* What may be added before the limit, or the disk's real end, is reached. */
static int64_t room_left(const struct cache *cache, const struct trees *trees)
{
    int64_t room = cache->limit;
    for (size_t i = 0; i < trees->count; i++)
        room -= trees->items[i]->charge;
    struct statvfs disk;
    if (fstatvfs(cache->root, &disk) == 0 && disk.f_blocks > 0)
        room = MIN(room, (int64_t)(disk.f_bavail * disk.f_frsize));
    return room;
}

/* Trees without a hold come first, and then those that are needed last. */
static int compare_worth(const void *a, const void *b, void *agenda)
{
    size_t first = agenda_rank(agenda, &(*(struct tree *const *)a)->holds);
    size_t second = agenda_rank(agenda, &(*(struct tree *const *)b)->holds);
    return first == second ? compare_use(a, b) : first > second ? -1 : 1;
}

static bool may_evict(const struct agenda *agenda, const struct tree *tree, const char *wish)
{
    size_t rank = agenda_rank(agenda, &tree->holds);
    struct strings own = {(char *[]){(char *)wish, NULL}, 1};
    return tree->pins.count == 0 && (!wish || rank == SIZE_MAX || rank > agenda_rank(agenda, &own));
}

/* With `required`, evicts nothing unless that makes enough room. */
static int make_room(const struct cache *cache, int64_t needed, bool required, const char *wish,
                     struct error *err)
{
    AUTO_TREES trees = {0};
    AUTO_AGENDA agenda = {0};
    if (cache_list(cache, NULL, &trees, err) < 0)
        return -1;
    agenda_load(cache->root, &agenda);
    qsort_r(trees.items, trees.count, sizeof(struct tree *), compare_worth, &agenda);
    AUTO_FREE bool *doomed = calloc(trees.count + 1, sizeof(*doomed));
    if (!doomed)
        return error_memory(err);
    int64_t room = room_left(cache, &trees);
    size_t remaining = trees.count;
    for (size_t i = 0; i < trees.count && (room < needed || remaining > LIMIT_CACHE_TREES); i++) {
        doomed[i] = may_evict(&agenda, trees.items[i], wish);
        if (doomed[i]) {
            room += write_off(&trees, i);
            remaining--;
        }
    }
    if (required && room < needed)
        return error_set(err, ENOSPC, "it needs %s, but the cache has only %s free of its %s",
                         units_size(needed).text, units_size(MAX(room, 0)).text,
                         units_size(cache->limit).text);
    return discard(cache, &trees, doomed, err);
}

int cache_admit(const struct cache *cache, struct tree *tree, const char *dataset, const char *pin,
                const char *wish, struct error *err)
{
    if (empty_trash(cache, err) < 0)
        return -1;
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 || make_room(cache, tree->charge, tree->charge > 0, wish, err) < 0 ||
        tree_create(tree, cache->trees, dataset, err) < 0 || tree_pin(tree, pin, err) < 0)
        return -1;
    close_fd(&lock);
    return empty_trash(cache, err);
}

int cache_recharge(const struct cache *cache, struct tree *tree, int64_t charge, const char *wish,
                   struct error *err)
{
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 ||
        (charge > tree->charge && make_room(cache, charge - tree->charge, true, wish, err) < 0))
        return -1;
    tree->bytes = tree->charge = charge;
    if (tree_save(tree, FILE_DURABLE, err) < 0)
        return -1;
    close_fd(&lock);
    return empty_trash(cache, err);
}

json_t *cache_take_agenda(const struct cache *cache, const struct agenda *agenda, struct error *err)
{
    AUTO_TREES trees = {0};
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 || agenda_save(cache->root, agenda, err) < 0)
        return NULL;
    close_fd(&lock);
    if (cache_list(cache, NULL, &trees, err) < 0)
        return NULL;
    json_t *held = json_object();
    for (size_t i = 0; i < agenda->wishes.count; i++) {
        json_int_t count = 0;
        /* A writable tree passes into the next job's, and is not lost by that. */
        for (size_t j = 0; j < trees.count; j++)
            count +=
                (trees.items[j]->kind == TREE_SEALED || trees.items[j]->kind == TREE_ATTACHED) &&
                strings_contain(&trees.items[j]->holds, agenda->wishes.items[i]);
        json_object_set_new(held, agenda->wishes.items[i], json_integer(count));
    }
    json_t *reply = json_pack("{so}", "held", held);
    if (!reply)
        error_memory(err);
    return reply;
}

int cache_trim(const struct cache *cache, struct error *err)
{
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 || make_room(cache, 0, false, NULL, err) < 0)
        return -1;
    close_fd(&lock);
    return empty_trash(cache, err);
}

int cache_evict(const struct cache *cache, const char *dataset,
                bool (*choose)(const void *context, const struct tree *tree), const void *context,
                struct error *err)
{
    AUTO_TREES trees = {0};
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 || cache_list(cache, dataset, &trees, err) < 0)
        return -1;
    AUTO_FREE bool *doomed = calloc(trees.count + 1, sizeof(*doomed));
    if (!doomed)
        return error_memory(err);
    for (size_t i = 0; i < trees.count; i++) {
        doomed[i] = trees.items[i]->pins.count == 0 && choose(context, trees.items[i]);
        if (doomed[i])
            write_off(&trees, i);
    }
    int count = discard(cache, &trees, doomed, err);
    close_fd(&lock);
    return count < 0 || empty_trash(cache, err) < 0 ? -1 : count;
}

static bool has_id(const void *id, const struct tree *tree)
{
    return strcmp(tree->id, id) == 0;
}

int cache_evict_tree(const struct cache *cache, const char *id, struct error *err)
{
    return cache_evict(cache, id, has_id, id, err) < 0 ? -1 : 0;
}
