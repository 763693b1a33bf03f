#include "hsm/intake.h"

#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/token.h"
#include "hsm/commit.h"
#include "hsm/hollow.h"
#include "hsm/layout.h"
#include "hsm/names.h"
#include "hsm/placer.h"
#include "hsm/released.h"
#include "hsm/unpack.h"
#include "move/attrs.h"
#include "move/draft.h"
#include "move/links.h"
#include "move/listing.h"
#include "move/walk.h"

struct intake {
    struct hsm *hsm;
    const struct copies *copies;
    const char *own;
    struct entry stand_in; /* a directory, for stores whose objects have no attributes */
    struct listing *listing;
    struct links *links;
    struct placer *placer;
    struct pool *pool;
    struct version_ids ids;
    struct first_error failure;
    _Atomic int64_t released;
};

/* One entry to make. Its path is its key. */
struct task {
    struct intake *intake;
    struct entry *entry;
    char *path;
    char *work;
};

static bool is_archives_own(const struct intake *intake, const char *key)
{
    const char *rest = intake->own ? path_below(intake->own, key) : NULL;
    return draft_name_is_ours(path_name(key)) ||
           (rest && (path_below(PACK_FOLDER, rest) || path_below(MANIFEST_FOLDER, rest) ||
                     strcmp(rest, ARCHIVE_LABEL) == 0));
}

static void fail_key(void *context, const char *key, const struct error *err)
{
    const struct intake *intake = context;
    intake->hsm->failed++;
    report(&intake->hsm->problems, "%s/%s: %s", store_url(intake->copies->store), key, err->text);
}

static int list_file(void *context, struct walk_item *item, struct error *err)
{
    struct intake *intake = context;
    if (is_archives_own(intake, item->entry.path))
        return WALK_SKIP;
    return listing_add(intake->listing, &item->entry, err) < 0 ? -1 : WALK_ENTER;
}

static int list_object(void *context, const struct store_object *object, struct error *err)
{
    struct intake *intake = context;
    struct entry entry = intake->stand_in;
    size_t length = strlen(object->key);
    /* Such a key is how a bucket shows an empty folder. */
    bool is_folder = length > 0 && object->key[length - 1] == '/';
    AUTO_FREE char *key = text_format(err, "%.*s", (int)(length - is_folder), object->key);
    if (!key || is_archives_own(intake, key))
        return key ? 0 : -1;
    if (!*key || !path_is_plain(key) || path_depth(key) > LIMIT_TREE_DEPTH) {
        error_set(err, EINVAL, "a file cannot have that name");
        fail_key(intake, object->key, err);
        return 0;
    }
    entry.path = key;
    entry.mode = is_folder ? entry.mode : S_IFREG | (entry.mode & 0666);
    entry.size = (uint64_t)object->size;
    entry.mtime = object->mtime ? (struct timespec){object->mtime, 0} : entry.mtime;
    return listing_add(intake->listing, &entry, err);
}

static int list_all(struct intake *intake, struct error *err)
{
    int dir = intake->copies->dir;
    if (dir < 0)
        return store_list(intake->copies->store, "", "", list_object, intake, err);
    struct walk walk = {.threads = mover_threads(&intake->hsm->mover, dir, dir),
                        .freshness = ENTRY_FRESH,
                        .context = intake,
                        .visit = list_file,
                        .failed = fail_key};
    return walk_tree(&walk, dir, "", -1, err);
}

/* Opens the original, if there is one to open, and reads its attributes. */
static int open_original(const struct intake *intake, struct entry *entry, int *fd,
                         struct buffer *xattrs, struct error *err)
{
    int dir = intake->copies->dir;
    if (dir < 0)
        return 0;
    if (S_ISREG(entry->mode))
        *fd = mover_open(dir, entry->path, entry, err);
    else if ((*fd = dir_open_below(dir, entry->path, O_PATH)) < 0)
        error_sys(err, "cannot open it");
    return *fd < 0 ? -1 : attrs_read(*fd, attrs_own_scope(), xattrs, err);
}

static int fill(const struct intake *intake, const struct entry *entry, int from, int to,
                struct error *err)
{
    struct hsm *hsm = intake->hsm;
    struct hex128 checksum;
    if (from >= 0)
        return mover_copy(&hsm->mover, &(struct transfer){from, to, .entry = entry}, err);
    struct store_object object = {.key = entry->path, .size = (int64_t)entry->size};
    if (fetch_plain(hsm, intake->copies->store, &object, to, &checksum, err) < 0)
        return -1;
    return db_run(hsm->archive->index, "note_fetched",
                  DB_ARGS(db_text(entry->path), db_text(checksum.text)), NULL, NULL, err);
}

static int record_version(struct archive *archive, const struct version *version, struct error *err)
{
    HOLD(&archive->lock);
    return commit_add_version(archive, version, err);
}

/* The original is read all the same, as no restore goes unchecked. */
static int create_released(const struct task *task, int holder, struct error *err)
{
    struct intake *intake = task->intake;
    const struct copies *copies = intake->copies;
    const struct entry *entry = task->entry;
    const struct store_object object = {.key = entry->path, .size = (int64_t)entry->size};
    AUTO_FREE char *key = path_join(copies->folder, entry->path, err);
    struct version version =
        version_of_plain(version_ids_next(&intake->ids), copies->source, key, object.size);
    version.is_sparse = copies->dir >= 0 && entry_data_bytes(entry) < object.size;
    if (!key || fetch_plain(intake->hsm, copies->store, &object, -1, &version.checksum, err) < 0 ||
        record_version(intake->hsm->archive, &version, err) < 0 ||
        commit_if_due(intake->hsm->archive, err) < 0)
        return -1;
    return hollow_create(intake->hsm, holder, path_name(task->work), &version, err);
}

/* Returns -1 only for what ends the whole import. */
static int make(const struct task *task, struct error *err)
{
    struct intake *intake = task->intake;
    struct entry *entry = task->entry;
    AUTO_BUFFER xattrs = {0};
    AUTO_FD int from = -1;
    AUTO_FD int to = -1;
    AUTO_FD int holder = placer_open_holder(intake->placer, task->work, err);
    if (holder < 0)
        return -1;
    bool is_hollow = intake->copies->are_released && S_ISREG(entry->mode) && entry->size > 0;
    if (open_original(intake, entry, &from, &xattrs, err) == 0)
        to = is_hollow ? create_released(task, holder, err)
                       : placer_create(intake->placer, holder, task->work, entry, err);
    bool is_whole =
        to >= 0 && (is_hollow || !S_ISREG(entry->mode) || fill(intake, entry, from, to, err) >= 0);
    intake->hsm->mover.files_moved++;
    if (is_whole && placer_complete(intake->placer, to, entry, &xattrs, err) == 0) {
        intake->released += is_hollow;
        return 0;
    }
    if (fetch_is_fatal(err))
        return error_wrap(err, "%s/%s", intake->hsm->shown_root, task->path);
    hsm_fail(intake->hsm, task->path, err);
    /* The name may be too long, or a directory's: a bucket can have both a and a/b. */
    if (to < 0 && !is_hollow && placer_can_go_on(err))
        return 0;
    close_fd(&to);
    return is_whole && err->code == EOPNOTSUPP ? 0 : placer_discard(holder, task->work, err);
}

static void run_task(void *context)
{
    AUTO_FREE struct task *task = context;
    struct error err;
    if (!task->entry || !task->path || !task->work) {
        error_memory(&err);
        first_error_keep(&task->intake->failure, &err);
    } else if (!task->intake->failure.claimed && make(task, &err) < 0) {
        first_error_keep(&task->intake->failure, &err);
    }
    free(task->entry);
    free(task->path);
    free(task->work);
}

static int start(struct intake *intake, const struct entry *entry, const char *path,
                 struct spot *spot, struct error *err)
{
    struct task *task = malloc(sizeof(*task));
    if (!task)
        return error_memory(err);
    *task = (struct task){intake, entry_copy(entry, err), strdup(path), strdup(spot->work.data)};
    intake->hsm->mover.files_found++;
    pool_submit(intake->pool, run_task, task);
    return 0;
}

static int add_directory(struct intake *intake, const char *path, const struct entry *entry,
                         const struct buffer *xattrs, struct error *err)
{
    AUTO_SPOT spot = {0};
    AUTO_FREE char *parent = path_parent(path, err);
    int is_added = parent ? placer_has_directory(intake->placer, path, err) : -1;
    if (is_added != 0)
        return is_added;
    if (add_directory(intake, parent, &intake->stand_in, &(struct buffer){0}, err) < 0 ||
        placer_find(intake->placer, path, &spot, err) < 0)
        return -1;
    return placer_add_directory(intake->placer, path, &spot, entry, xattrs, err);
}

/* Gives the version of the file at `path`, and returns 1, if it is archived as it is. */
static int find_archived(struct hsm *hsm, const char *path, const struct entry *live,
                         struct row *version, struct error *err)
{
    struct fs_file file;
    AUTO_KNOWN known = {0};
    AUTO_FD int dir = dir_open_parent(fs_root(hsm->fs), path);
    if (dir < 0 || fs_examine(hsm->fs, dir, path_name(path), &file) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot examine it");
    struct fs_marker marker;
    int found = released_find(hsm->fs, dir, path_name(path), live, &marker, err);
    if (found != 0)
        return found < 0 ? -1 : names_version(hsm->archive, marker.version, version, err);
    found = names_node_of(hsm->archive, file.id, &known, err);
    if (found <= 0 || known.is_damaged || !node_is_current(&known.node, file.id, live))
        return found < 0 ? -1 : 0;
    return names_version(hsm->archive, known.node.version.text, version, err);
}

/* Tying compares the files that it adopts, but passes over these. Whoever imports must hear of each
 * original that is not in the tree, before they delete it. */
static int check_taker(struct intake *intake, const struct entry *entry, const char *path,
                       const struct entry *taker, struct error *err)
{
    const struct copies *copies = intake->copies;
    AUTO_ROW row = {0};
    bool differs = (taker->mode & S_IFMT) != (entry->mode & S_IFMT) ||
                   strcmp(taker->target, entry->target) != 0;
    int is_archived =
        differs || !S_ISREG(entry->mode) ? 0 : find_archived(intake->hsm, path, taker, &row, err);
    if (is_archived < 0)
        return -1;
    if (is_archived) {
        struct version version = version_from(row.at);
        struct store_object object = {.key = entry->path, .size = (int64_t)entry->size};
        struct hex128 checksum = {0};
        const char *key = path_below(copies->folder, version.key);
        if (strcmp(version.source, copies->source) == 0 && key && strcmp(key, entry->path) == 0 &&
            entry_looks_same(taker, entry))
            return 0;
        if (version.size == object.size &&
            fetch_plain(intake->hsm, copies->store, &object, -1, &checksum, err) < 0)
            return -1;
        differs = strcmp(checksum.text, version.checksum.text) != 0;
    }
    return differs ? error_set(err, EEXIST, "another file is in its place, and is kept") : 0;
}

static int place_entry(struct intake *intake, const struct entry *entry, const char *path,
                       struct error *err)
{
    AUTO_SPOT spot = {0};
    AUTO_BUFFER xattrs = {0};
    AUTO_FD int original = -1;
    AUTO_FREE char *parent = path_parent(path, err);
    struct entry own = *entry;
    if (S_ISDIR(entry->mode))
        return open_original(intake, &own, &original, &xattrs, err) < 0
                   ? -1
                   : add_directory(intake, path, entry, &xattrs, err);
    if (!parent || add_directory(intake, parent, &intake->stand_in, &xattrs, err) < 0 ||
        placer_find(intake->placer, path, &spot, err) < 0)
        return -1;
    if (spot.is_taken)
        return check_taker(intake, entry, path, &spot.taker, err);
    int is_first = entry_is_linked(entry) ? links_claim(intake->links, entry, err) : 1;
    return is_first <= 0 ? is_first : start(intake, entry, path, &spot, err);
}

static int take_entry(void *context, const struct entry *entry, struct error *err)
{
    struct intake *intake = context;
    AUTO_FREE char *path = path_join(intake->copies->path, entry->path, err);
    if (!path || intake->failure.claimed || place_entry(intake, entry, path, err) >= 0)
        return path ? 0 : -1;
    if (!placer_can_go_on(err))
        return -1;
    hsm_fail(intake->hsm, path, err);
    return 0;
}

static int open_holder_of(const struct intake *intake, const char *key, struct error *err)
{
    AUTO_SPOT spot = {0};
    AUTO_FREE char *path = path_join(intake->copies->path, key, err);
    if (!path || placer_find(intake->placer, path, &spot, err) < 0)
        return -1;
    return spot.is_taken ? error_set(err, EEXIST, "another file has taken the place of %s", path)
                         : placer_open_holder(intake->placer, spot.work.data, err);
}

static int link_name(void *context, const struct entry *entry, const char *first, struct error *err)
{
    struct intake *intake = context;
    AUTO_FD int from = open_holder_of(intake, first, err);
    AUTO_FD int to = from < 0 ? -1 : open_holder_of(intake, entry->path, err);
    if (to < 0)
        return -1;
    if (io_link(from, path_name(first), to, path_name(entry->path)) < 0) {
        error_sys(err, "cannot link it to its other name");
        fail_key(intake, entry->path, err);
    }
    return 0;
}

static int fetch_listed(struct intake *intake, struct error *err)
{
    int root = fs_root(intake->hsm->fs);
    AUTO(pool) pool = intake->pool = pool_create(mover_threads(&intake->hsm->mover, -1, root), err);
    if (!pool)
        return -1;
    int result = listing_replay(intake->listing, take_entry, intake, err);
    pool_drain(pool);
    if (result < 0 || first_error_get(&intake->failure, err) < 0 ||
        links_each(intake->links, link_name, intake, err) < 0 ||
        (intake->copies->are_released && commit_now(intake->hsm->archive, err) < 0))
        return -1;
    return placer_finish(intake->placer, hsm_fail, intake->hsm, err);
}

int64_t intake_fetch(struct hsm *hsm, const struct copies *copies, const char *own,
                     struct error *err)
{
    mode_t mask = umask(0);
    umask(mask);
    struct timespec now = {hsm->archive->now / NS_PER_SECOND, 0};
    struct intake intake = {hsm, copies, own, .ids = version_ids_begin(),
                            .stand_in = {.target = "",
                                         .mode = S_IFDIR | (0777 & ~mask),
                                         .uid = geteuid(),
                                         .gid = getegid(),
                                         .nlink = 1,
                                         .atime = now,
                                         .mtime = now}};
    AUTO(listing) listing = intake.listing = listing_create(-1, err);
    AUTO(links) links = intake.links = listing ? links_create(err) : NULL;
    if (!links || list_all(&intake, err) < 0)
        return -1;
    /* A request of its own each time: the source may have changed since an interrupted run. */
    AUTO_FD int turn = file_lock(hsm->archive->dir, "placing.lock", LOCK_EX, err);
    AUTO(placer) placer = intake.placer =
        turn < 0 ? NULL : placer_open(fs_root(hsm->fs), token_random().text, err);
    return !placer || fetch_listed(&intake, err) < 0 ? -1 : intake.released;
}
