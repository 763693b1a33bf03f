#include "move/walk.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/pool.h"

/* A directory's reader visits files itself while that is quick, which is cheaper than waking a
 * thread and keeps the kernel fetching attributes along with names. After a slow visit it hands
 * the next ones to the pool, so one huge directory is served by all threads. */
enum { SLOW_VISIT_NS = 200 * 1000, HANDED_OFF = 128, READERS = 12 };

struct walker {
    const struct walk *walk;
    struct pool *files;
    struct pool *directories;
    atomic_int handed_off;
    struct first_error failure;
};

/* An open directory, which lives while it is being read or a child waits in the pool. */
struct folder {
    struct walker *walker;
    atomic_int references;
    int fd;
    int twin;
    int depth;
    int to_hand_off;
    char *path;
};

struct child {
    struct folder *folder;
    char name[];
};

static void folder_release(struct folder *folder)
{
    if (--folder->references > 0)
        return;
    close_fd(&folder->fd);
    close_fd(&folder->twin);
    free(folder->path);
    free(folder);
}

DEFINE_AUTO(folder, folder_release)

static void fail(struct walker *walker, const char *path, struct error *err)
{
    if (walker->walk->failed && err->code != ECANCELED) {
        walker->walk->failed(walker->walk->context, path, err);
        return;
    }
    if (*path && err->code != ECANCELED)
        error_wrap(err, "%s", path);
    first_error_keep(&walker->failure, err);
}

static void visit_child(struct folder *folder, const char *name);

static void run_child(void *task)
{
    AUTO_FREE struct child *child = task;
    AUTO(folder) folder = child->folder;
    visit_child(folder, child->name);
    folder->walker->handed_off--;
}

static int take_name(void *context, const char *name, unsigned char type, struct error *err)
{
    struct folder *folder = context;
    if (folder->walker->failure.claimed)
        return 1;
    bool is_inline =
        folder->to_hand_off == 0 && folder->walker->files == folder->walker->directories;
    if (type != DT_DIR && is_inline) {
        int64_t start = clock_steady_ns();
        visit_child(folder, name);
        if (clock_steady_ns() - start > SLOW_VISIT_NS)
            folder->to_hand_off = HANDED_OFF;
        return 0;
    }
    struct child *child = malloc(sizeof(*child) + strlen(name) + 1);
    if (!child)
        return error_memory(err);
    child->folder = folder;
    memcpy(child->name, name, strlen(name) + 1);
    folder->references++;
    folder->to_hand_off -= type != DT_DIR && folder->to_hand_off > 0;
    folder->walker->handed_off++;
    pool_submit(type == DT_DIR ? folder->walker->directories : folder->walker->files, run_child,
                child);
    return 0;
}

static int enter(const struct folder *parent, struct walk_item *item, struct error *err)
{
    errno = item->open_error;
    if (item->fd < 0)
        return error_sys(err, "cannot open the directory");
    if (parent->depth >= LIMIT_TREE_DEPTH)
        return error_set(err, ENAMETOOLONG, "it is more than %d directories deep",
                         LIMIT_TREE_DEPTH);
    AUTO(folder) folder = malloc(sizeof(*folder));
    if (!folder)
        return error_memory(err);
    *folder = (struct folder){
        .walker = parent->walker,
        .references = 1,
        .fd = take_fd(&item->fd),
        .twin = take_fd(&item->child_twin),
        .depth = parent->depth + 1,
        .path = strdup(item->entry.path),
    };
    if (!folder->path)
        return error_memory(err);
    if (dir_each(folder->fd, take_name, folder, err) < 0 && err->code != ENOENT)
        return -1;
    return 0;
}

static int describe(const struct walk *walk, struct walk_item *item, struct buffer *target)
{
    if (entry_stat(item->dir, item->name, walk->freshness, &item->entry) < 0 ||
        entry_read_target(item->dir, item->name, &item->entry, target) < 0)
        return -1;
    if (!S_ISDIR(item->entry.mode))
        return 0;
    item->fd = openat(item->dir, item->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (item->fd < 0) {
        item->open_error = errno;
        return errno == ENOENT ? -1 : 0;
    }
    /* The name may lead elsewhere by now: describe what was opened. */
    return entry_stat(item->fd, "", ENTRY_CACHED, &item->entry);
}

static int visit_path(struct folder *folder, const char *name, const char *path, struct error *err)
{
    const struct walk *walk = folder->walker->walk;
    AUTO_BUFFER target = {0};
    struct walk_item item = {
        .entry = {.path = path, .target = ""},
        .dir = folder->fd,
        .name = name,
        .twin = folder->twin,
        .fd = -1,
        .child_twin = -1,
    };
    int result;
    if (describe(walk, &item, &target) < 0)
        result = errno == ENOENT && *path ? WALK_SKIP : error_sys(err, "cannot examine it");
    else
        result = walk->visit(walk->context, &item, err);
    if (result == WALK_ENTER && S_ISDIR(item.entry.mode))
        result = enter(folder, &item, err);
    close_fd(&item.fd);
    close_fd(&item.child_twin);
    return result;
}

static void visit_child(struct folder *folder, const char *name)
{
    struct error err;
    if (folder->walker->failure.claimed)
        return;
    AUTO_FREE char *path = path_join(folder->path, name, &err);
    if (!path || visit_path(folder, name, path, &err) < 0)
        fail(folder->walker, path ? path : name, &err);
}

int walk_tree(const struct walk *walk, int root, const char *start, int twin, struct error *err)
{
    AUTO_FD int holder = dir_open_parent(root, start);
    if (holder < 0)
        return error_sys(err, "cannot open %s", *start ? start : "the directory");
    bool has_readers = walk->opens_files && walk->threads > READERS;
    AUTO(pool) pool = pool_create(walk->threads, err);
    AUTO(pool) readers = has_readers ? pool_create(READERS, err) : NULL;
    struct walker walker = {
        .walk = walk, .files = pool, .directories = has_readers ? readers : pool};
    if (!walker.files || !walker.directories)
        return -1;
    struct folder top = {.walker = &walker, .fd = holder, .twin = twin};
    if (visit_path(&top, *start ? path_name(start) : ".", start, err) < 0)
        fail(&walker, start, err);
    do {
        pool_drain(walker.directories);
        pool_drain(walker.files);
    } while (walker.handed_off > 0);
    return first_error_get(&walker.failure, err);
}

int walk_threads_for(int fd)
{
    /* On few cores, more threads than this only switch among themselves. */
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return (int)(dir_is_local(fd) ? MIN(MAX(2 * cores, 8), 32) : MIN(MAX(16 * cores, 32), 64));
}
