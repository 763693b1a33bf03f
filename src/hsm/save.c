#include "hsm/save.h"

#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "hsm/commit.h"
#include "hsm/names.h"
#include "hsm/save_entry.h"
#include "hsm/sight.h"
#include "move/links.h"

enum { SWEEP_BATCH = 256, SWEEP_THREADS = 16 };

struct saving {
    struct saver saver;
    struct hsm *hsm;
    bool is_local;
    struct links *links;
    const char *start;
    int64_t start_parent;
    pthread_mutex_t lock;
    char *last_way; /* the directory of the last saving_add_one(), and its node */
    int64_t last_parent;
    struct buffer nodes; /* of the directories that the walk has open, by descriptor */
};

struct saving *saving_begin(struct hsm *hsm, const struct copies *copies,
                            struct save_totals *totals, struct error *err)
{
    AUTO(saving) saving = malloc(sizeof(*saving));
    if (!saving) {
        error_memory(err);
        return NULL;
    }
    *saving = (struct saving){.saver = {hsm, copies, totals, .ids = version_ids_begin()},
                              .hsm = hsm,
                              .is_local = dir_is_local(fs_root(hsm->fs))};
    pthread_mutex_init(&saving->lock, NULL);
    saving->saver.packer = packer_create(hsm->archive, save_stored, &saving->saver, err);
    return saving->saver.packer && (saving->links = links_create(err)) ? TAKE(saving) : NULL;
}

struct saving *saving_begin_by_proxy(struct hsm *hsm, const struct save_proxy *proxy,
                                     struct save_totals *totals, struct error *err)
{
    struct saving *saving = saving_begin(hsm, NULL, totals, err);
    if (saving)
        saving->saver.proxy = proxy;
    return saving;
}

void saving_close(struct saving *saving)
{
    free(saving->last_way);
    cleanup_packer(&saving->saver.packer);
    cleanup_links(&saving->links);
    buffer_free(&saving->nodes);
    free(saving);
}

static bool has_stopped(const struct saving *saving)
{
    return packer_has_failed(saving->saver.packer) || saving->hsm->archive->broken.claimed;
}

static void fail(void *context, const char *path, const struct error *err)
{
    struct saving *saving = context;
    if (!has_stopped(saving))
        hsm_fail(saving->hsm, path, err);
}

/* Returns 1 if the name stood. */
static int end_name(struct saving *saving, int64_t parent, const char *name, struct error *err)
{
    HOLD(&saving->hsm->archive->lock);
    int stood = names_end(saving->hsm->archive, parent, name, err);
    saving->saver.totals->deleted += stood > 0;
    return stood;
}

/* Asks the file system about each name that the archive has in one directory. */
struct sweep {
    struct saving *saving;
    int dir;
    int64_t node;
    struct strings names;
    bool is_gone[SWEEP_BATCH];
};

static void look_for(void *context, size_t i)
{
    struct sweep *sweep = context;
    struct entry entry;
    sweep->is_gone[i] =
        entry_stat(sweep->dir, sweep->names.items[i], ENTRY_CACHED, &entry) < 0 && errno == ENOENT;
}

static int sweep_batch(struct sweep *sweep, struct error *err)
{
    pool_for(sweep->names.count, sweep->saving->is_local ? 1 : SWEEP_THREADS, look_for, sweep);
    for (size_t i = 0; i < sweep->names.count; i++)
        if (sweep->is_gone[i] &&
            end_name(sweep->saving, sweep->node, sweep->names.items[i], err) < 0)
            return -1;
    strings_free(&sweep->names);
    sweep->names = (struct strings){0};
    return commit_if_due(sweep->saving->hsm->archive, err);
}

static int sweep_name(void *context, const struct db_value *columns, struct error *err)
{
    struct sweep *sweep = context;
    if (strings_add(&sweep->names, name_from(columns).text, err) < 0)
        return -1;
    return sweep->names.count == SWEEP_BATCH ? sweep_batch(sweep, err) : 0;
}

static int sweep_directory(struct saving *saving, int dir, int64_t node, struct error *err)
{
    struct sweep sweep = {.saving = saving, .dir = dir, .node = node};
    int result = rows_each(saving->hsm->archive->index, "live_names_in", DB_ARGS(db_int(node)),
                           sweep_name, &sweep, err);
    result = result < 0 ? -1 : sweep_batch(&sweep, err);
    strings_free(&sweep.names);
    return result;
}

/* Returns 1 if it is recorded, and 0 if it is not the tree's or has vanished. */
static int save(struct saving *saving, struct sighting *seen, int64_t *node, struct error *err)
{
    struct hsm *hsm = saving->hsm;
    for (int attempt = 1;; attempt++) {
        int belongs = sight_identify(hsm, seen->dir, seen->name, seen->entry.path, &seen->id,
                                     &hsm->notices, err);
        if (belongs <= 0)
            return belongs;
        if (save_entry(&saving->saver, seen, node, err) == 0)
            return !saver_only_looks(&saving->saver) && commit_if_due(hsm->archive, err) < 0 ? -1
                                                                                             : 1;
        if (has_stopped(saving))
            return error_set(err, ECANCELED, "it was stopped");
        if (err->code == ENOENT)
            return 0;
        /* The walk has the old directory open, so what took its place must wait for the next run.
         */
        if (err->code != EAGAIN || attempt == MOVER_ATTEMPTS || S_ISDIR(seen->entry.mode))
            return -1;
        if (entry_stat(seen->dir, seen->name, ENTRY_FRESH, &seen->entry) < 0)
            return errno == ENOENT ? 0 : error_sys(err, "cannot examine it");
    }
}

static int64_t *node_slot(struct saving *saving, int fd)
{
    size_t needed = ((size_t)fd + 1) * sizeof(int64_t);
    if (needed > saving->nodes.length &&
        !buffer_extend(&saving->nodes, needed - saving->nodes.length))
        return NULL;
    return (int64_t *)saving->nodes.data + fd;
}

static int keep_node(struct saving *saving, int fd, int64_t node, struct error *err)
{
    HOLD(&saving->lock);
    int64_t *slot = node_slot(saving, fd);
    if (!slot)
        return error_memory(err);
    *slot = node;
    return 0;
}

static int64_t parent_of(struct saving *saving, const struct walk_item *item)
{
    HOLD(&saving->lock);
    return strcmp(item->entry.path, saving->start) == 0 ? saving->start_parent
                                                        : *node_slot(saving, item->dir);
}

static int admit(const struct saving *saving, const struct walk_item *item, struct error *err)
{
    const struct save_proxy *proxy = saving->saver.proxy;
    return proxy && proxy->admit ? proxy->admit(proxy->context, item, err) : WALK_ENTER;
}

static int visit(void *context, struct walk_item *item, struct error *err)
{
    struct saving *saving = context;
    bool is_directory = S_ISDIR(item->entry.mode);
    if (has_stopped(saving))
        return error_set(err, ECANCELED, "it was stopped");
    int admitted = admit(saving, item, err);
    if (admitted != WALK_ENTER)
        return admitted;
    if (!is_directory && item->entry.nlink > 1) {
        int is_first = links_claim(saving->links, &item->entry, err);
        if (is_first <= 0)
            return is_first < 0 ? -1 : WALK_SKIP;
    }
    struct sighting seen = {item->dir, item->name, parent_of(saving, item), .entry = item->entry};
    int64_t node;
    int saved = save(saving, &seen, &node, err);
    if (saved <= 0 || !is_directory)
        return saved < 0 ? -1 : WALK_SKIP;
    if (item->fd >= 0 && keep_node(saving, item->fd, node, err) < 0)
        return -1;
    if (saver_only_looks(&saving->saver))
        return saver_want(&saving->saver, &seen, NULL, err) < 0 ? -1 : WALK_ENTER;
    return item->fd >= 0 && sweep_directory(saving, item->fd, node, err) < 0 ? -1 : WALK_ENTER;
}

/* A path whose `name` is not there: what the archive has by that name is gone. */
static int save_absence(struct saving *saving, const char *path, int64_t parent, const char *name,
                        struct error *err)
{
    struct name last;
    int found = names_resolve(saving->hsm->archive, path, LATEST, &last, NULL, err);
    if (found == 0)
        return error_set(err, ENOENT, "it does not exist");
    if (found > 0 && saver_only_looks(&saving->saver))
        return saver_want(&saving->saver,
                          &(struct sighting){-1, "", .entry = {.path = path, .target = ""}}, NULL,
                          err);
    return found < 0 || (name && end_name(saving, parent, name, err) < 0) ? -1 : 0;
}

/* Saves the directories that lead to `path`, and sets *parent to the last. Returns 1 if `path`
 * exists. */
static int save_way(struct saving *saving, const char *path, int64_t *parent, struct error *err)
{
    *parent = 0;
    for (size_t length = 0;; length += strcspn(path + length + 1, "/") + 1) {
        AUTO_FREE char *above = text_format(err, "%.*s", (int)length, path);
        AUTO_FD int dir = above ? dir_open_parent(fs_root(saving->hsm->fs), above) : -1;
        if (dir < 0)
            return error_sys(err, "cannot open the directory that holds it");
        struct sighting seen = {dir, length ? path_name(above) : ".", *parent,
                                .entry = {.path = above, .target = ""}};
        if (entry_stat(dir, seen.name, ENTRY_FRESH, &seen.entry) < 0)
            return errno == ENOENT && length ? save_absence(saving, path, *parent, seen.name, err)
                                             : error_sys(err, "cannot examine it");
        if (!path[length])
            return 1;
        if (!S_ISDIR(seen.entry.mode))
            return save_absence(saving, path, *parent, NULL, err);
        int saved = save(saving, &seen, parent, err);
        if (saved <= 0)
            return saved < 0 ? -1 : error_set(err, EXDEV, "it is not part of the tree");
    }
}

void saving_add(struct saving *saving, const char *path)
{
    int root = fs_root(saving->hsm->fs);
    struct walk walk = {.threads = mover_threads(&saving->hsm->mover, root, root),
                        .freshness = ENTRY_FRESH,
                        .context = saving,
                        .visit = visit,
                        .failed = fail,
                        .opens_files = true};
    struct error err;
    saving->start = path;
    int exists = has_stopped(saving) ? 0 : save_way(saving, path, &saving->start_parent, &err);
    if (exists < 0 || (exists && walk_tree(&walk, root, path, -1, &err) < 0))
        fail(saving, path, &err);
}

/* Records it, and its names that have gone. Returns as save() does. */
static int save_directory(struct saving *saving, struct sighting *seen, struct error *err)
{
    int64_t node;
    AUTO_FD int fd = seen->dir < 0 ? -1 : fs_open_directory(seen->dir, seen->name);
    if (fd < 0 || entry_stat(fd, "", ENTRY_FRESH, &seen->entry) < 0)
        return dir_is_absent(errno) ? 0 : error_sys(err, "cannot open it");
    int saved = save(saving, seen, &node, err);
    return saved <= 0 ? saved : sweep_directory(saving, fd, node, err) < 0 ? -1 : 1;
}

static int save_alone(struct saving *saving, const char *path, struct error *err)
{
    int64_t parent;
    int exists = has_stopped(saving) ? 0 : save_way(saving, path, &parent, err);
    if (exists <= 0)
        return exists;
    AUTO_FD int dir = dir_open_parent(fs_root(saving->hsm->fs), path);
    struct sighting seen = {dir, *path ? path_name(path) : ".", parent,
                            .entry = {.path = path, .target = ""}};
    return save_directory(saving, &seen, err);
}

void saving_add_if_there(struct saving *saving, const char *path, bool enters)
{
    struct error err;
    AUTO_FD int fd = dir_open_below(fs_root(saving->hsm->fs), path, O_PATH);
    if (fd < 0 && dir_is_absent(errno))
        return;
    if (enters)
        saving_add(saving, path);
    else if (save_alone(saving, path, &err) < 0)
        fail(saving, path, &err);
}

/* Neighbours come together, so the way is seldom saved again. */
static int find_way(struct saving *saving, const char *path, int64_t *parent, struct error *err)
{
    struct save_totals *totals = saving->saver.totals;
    AUTO_FREE char *above = path_parent(path, err);
    if (!above)
        return -1;
    *parent = saving->last_parent;
    if (*path && saving->last_way && strcmp(saving->last_way, above) == 0)
        return 1;
    int64_t unchanged = totals->unchanged;
    int exists = save_way(saving, path, parent, err);
    totals->unchanged = unchanged;
    free(TAKE(saving->last_way));
    if (exists > 0 && *path)
        saving->last_way = TAKE(above);
    saving->last_parent = *parent;
    return exists;
}

int saving_add_one(struct saving *saving, const char *path, const struct delivery *delivery,
                   struct fs_id *id, struct error *err)
{
    int64_t parent, node;
    int exists = find_way(saving, path, &parent, err);
    if (exists <= 0)
        return exists < 0 && !dir_is_absent(err->code) ? -1 : 0;
    AUTO_FD int dir = dir_open_parent(fs_root(saving->hsm->fs), path);
    struct sighting seen = {dir, *path ? path_name(path) : ".", parent,
                            .entry = {.path = path, .target = ""}, .delivery = delivery};
    if (dir < 0 || entry_stat(dir, seen.name, ENTRY_FRESH, &seen.entry) < 0) {
        if (!dir_is_absent(errno))
            return error_sys(err, "cannot examine it");
        return dir >= 0 && end_name(saving, parent, seen.name, err) < 0 ? -1 : 0;
    }
    int admitted = admit(saving, &(struct walk_item){seen.entry, dir, seen.name, .fd = -1}, err);
    if (admitted != WALK_ENTER)
        return admitted < 0 ? -1 : 0;
    /* Recording a directory can give another its node. */
    if (S_ISDIR(seen.entry.mode))
        free(TAKE(saving->last_way));
    int saved = S_ISDIR(seen.entry.mode) ? save_directory(saving, &seen, err)
                                         : save(saving, &seen, &node, err);
    *id = seen.id;
    return saved;
}

/* Returns 1 if the name is recorded. */
static int save_later_name(struct saving *saving, const struct entry *entry, struct error *err)
{
    struct archive *archive = saving->hsm->archive;
    struct name parent;
    AUTO_FREE char *above = path_parent(entry->path, err);
    int found = above ? names_resolve(archive, above, LATEST, &parent, NULL, err) : -1;
    if (found <= 0)
        return found;
    AUTO_FD int dir = dir_open_parent(fs_root(saving->hsm->fs), entry->path);
    struct sighting seen = {dir, path_name(entry->path), parent.node, .entry = *entry};
    if (dir < 0 || entry_stat(dir, seen.name, ENTRY_FRESH, &seen.entry) < 0)
        return dir_is_absent(errno) ? 0 : error_sys(err, "cannot examine it");
    int64_t copied = saving->hsm->mover.files_found;
    int64_t node;
    int saved = save(saving, &seen, &node, err);
    /* The first name has failed, or the file has changed. The next name must find this version. */
    if (saved > 0 && saving->hsm->mover.files_found > copied)
        return packer_flush(saving->saver.packer, err);
    return saved;
}

static int want_later_name(struct saving *saving, const struct entry *entry, struct error *err)
{
    AUTO_FD int dir = dir_open_parent(fs_root(saving->hsm->fs), entry->path);
    struct sighting seen = {dir, path_name(entry->path), .entry = *entry};
    if (dir < 0)
        return dir_is_absent(errno) ? 0 : error_sys(err, "cannot examine it");
    int belongs = sight_identify(saving->hsm, dir, seen.name, entry->path, &seen.id, NULL, err);
    return belongs <= 0 ? belongs : saver_want(&saving->saver, &seen, NULL, err);
}

static int take_later_name(void *context, const struct entry *entry, const char *first,
                           struct error *err)
{
    struct saving *saving = context;
    if (!has_stopped(saving) &&
        (saver_only_looks(&saving->saver) ? want_later_name : save_later_name)(saving, entry, err) <
            0)
        fail(saving, entry->path, err);
    return 0;
}

int saving_finish(struct saving *saving, struct error *err)
{
    struct archive *archive = saving->hsm->archive;
    struct packer *packer = saving->saver.packer;
    if (saver_only_looks(&saving->saver))
        return links_each(saving->links, take_later_name, saving, err);
    if (packer_flush(packer, err) < 0 ||
        links_each(saving->links, take_later_name, saving, err) < 0 ||
        packer_flush(packer, err) < 0 || names_end_orphans(archive, err) < 0) {
        /* A manifest is small, and may fit where a pack did not. */
        struct error ignored;
        if (err->code != EHOSTUNREACH && commit_now(archive, &ignored) == 0)
            return -1;
        first_error_get(&archive->broken, err->code == ECANCELED ? err : &ignored);
        return -1;
    }
    return commit_now(archive, err);
}
