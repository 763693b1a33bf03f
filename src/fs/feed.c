/* Where the source has a queue, which is short, a thread empties that while the caller works. */
#include "fs/feed.h"

#include <poll.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/pool.h"
#include "fs/feed_backend.h"
#include "fs/lustre/files.h"

enum { IDLE_MS = 100, GATHER_MS = 4, READER_NICENESS = -10 };
/* Where each look is a round trip to a server. */
enum { MOST_LOGGED_CHANGES = 16384, LOGGED_THREADS = 16 };

struct fs_feed {
    const struct feed_backend *backend;
    struct fs_feed_options options;
    void *state;
    pthread_t reader;
    bool has_reader;
    atomic_bool is_closing;

    pthread_mutex_t lock;
    struct backlog arriving;
    struct first_error failure;

    struct backlog batch;
    bool is_due;
};

/* Holds the lock. Returns 1 if it had no room for all that waits at the source. */
static int gather(struct fs_feed *feed)
{
    struct error err;
    int more = 1;
    while (more > 0 && feed->arriving.bytes < LIMIT_FEED_BYTES && !feed->failure.claimed)
        more = feed->backend->read(feed->state, &feed->arriving, &err);
    if (more < 0)
        first_error_keep(&feed->failure, &err);
    return more > 0;
}

static void *read_on(void *context)
{
    struct fs_feed *feed = context;
    struct pollfd source = {feed->backend->descriptor(feed->state), POLLIN, 0};
    /* For this thread alone. Whoever makes the changes must not keep it from a processor. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), READER_NICENESS);
    while (!feed->is_closing) {
        poll(&source, 1, IDLE_MS);
        pthread_mutex_lock(&feed->lock);
        bool is_stuck = gather(feed);
        pthread_mutex_unlock(&feed->lock);
        clock_sleep_ms(is_stuck ? IDLE_MS : GATHER_MS);
    }
    return NULL;
}

static int start(struct fs_feed *feed, const struct fs *fs, struct error *err)
{
    feed->backend = fs_lustre(fs) ? &feed_changelog : &feed_fanotify;
    if (!(feed->state = feed->backend->open(fs, &feed->options, err)))
        return -1;
    if (feed->backend->read && (errno = pthread_create(&feed->reader, NULL, read_on, feed)) != 0)
        return error_sys(err, "cannot start a thread");
    feed->has_reader = feed->backend->read != NULL;
    return 0;
}

struct fs_feed *fs_feed_open(const struct fs *fs, const struct fs_feed_options *options,
                             struct error *err)
{
    AUTO(fs_feed) feed = calloc(1, sizeof(*feed));
    if (!feed) {
        error_memory(err);
        return NULL;
    }
    pthread_mutex_init(&feed->lock, NULL);
    feed->options = *options;
    return start(feed, fs, err) < 0 ? NULL : TAKE(feed);
}

void fs_feed_close(struct fs_feed *feed)
{
    feed->is_closing = true;
    if (feed->has_reader)
        pthread_join(feed->reader, NULL);
    if (feed->state)
        feed->backend->close(feed->state);
    backlog_free(&feed->arriving);
    backlog_free(&feed->batch);
    free(feed);
}

const char *fs_feed_source(const struct fs_feed *feed)
{
    return feed->backend->name;
}

const struct fs_place *fs_feed_place(const struct fs_feed *feed, size_t index)
{
    return feed->backend->place ? feed->backend->place(feed->state, index) : NULL;
}

struct tour {
    const struct fs_feed *feed;
    const struct fs *fs;
    fs_feed_visitor *visit;
    void *context;
    dev_t device;
};

static int visit_handle(void *context, const char *handle, const char *const *names, size_t count,
                        struct error *err)
{
    const struct tour *tour = context;
    struct stat file;
    AUTO_FD int fd = tour->feed->backend->open_file(tour->fs, handle);
    if (fd < 0 || fstat(fd, &file) < 0)
        return errno == ESTALE || errno == ENOENT
                   ? 0
                   : error_sys(err, "cannot open a file that has changed");
    /* The files of a btrfs snapshot have the ids of their originals, on another device. */
    if (file.st_nlink == 0 || file.st_dev != tour->device)
        return 0;
    return tour->visit(tour->context, fd, names, count, err);
}

/* A file that never opens must not hold its log up for ever, so the visitor decides. */
static int visit_logged(void *context, const char *handle, const char *const *names, size_t count,
                        struct error *err)
{
    const struct tour *tour = context;
    AUTO_FD int fd = tour->feed->backend->open_file(tour->fs, handle);
    if (fd < 0 && (errno == ESTALE || errno == ENOENT))
        return 0;
    return tour->visit(tour->context, fd, names, count, err);
}

static int tour_changes(struct tour tour, const struct backlog *changes, struct error *err)
{
    struct stat root;
    if (fstat(fs_root(tour.fs), &root) < 0)
        return error_sys(err, "cannot examine %s", fs_path(tour.fs));
    tour.device = root.st_dev;
    return backlog_each(changes, visit_handle, &tour, err);
}

int fs_feed_each(struct fs_feed *feed, const struct fs *fs, fs_feed_visitor *visit, void *context,
                 struct error *err)
{
    struct tour tour = {feed, fs, visit, context, 0};
    return feed->backend->fetch
               ? backlog_each_at_once(&feed->batch, LOGGED_THREADS, visit_logged, &tour, err)
               : tour_changes(tour, &feed->batch, err);
}

/* Whether `path`, which it cuts up, is in the tree and not left out of it. */
static bool is_managed(const struct fs *fs, char *path)
{
    const char *below = path_below(fs_path(fs), path);
    for (char *slash; below && *below; *slash = '\0') {
        if (fs_excludes(fs, "", below))
            return false;
        if (!(slash = strrchr(path + (below - path), '/')))
            break;
    }
    return below != NULL;
}

/* Returns 1 unless the change is surely none of the catalog's business. */
static int may_matter(void *context, int fd, const char *const *names, size_t count,
                      struct error *err)
{
    const struct fs *fs = context;
    char path[LIMIT_PATH_BYTES + 2];
    struct stat file;
    ssize_t length = readlink(path_of_fd(fd).text, path, sizeof(path) - 1);
    if (length <= 0 || length > LIMIT_PATH_BYTES || fstat(fd, &file) < 0)
        return 1;
    path[length] = '\0';
    /* The kernel knows a directory's path. Of a file it may know none, a former one, or one of
     * several. */
    if (!S_ISDIR(file.st_mode) && (file.st_nlink > 1 || length == 1 || strstr(path, " (deleted)")))
        return 1;
    const char *below = path_below(fs_path(fs), path);
    bool has_other = count == 0;
    for (size_t i = 0; below && i < count && !has_other; i++)
        has_other = !fs_excludes(fs, below, names[i]);
    return has_other && is_managed(fs, path);
}

/* Returns 1 if more waits at the source. */
static int take_queued(struct fs_feed *feed, const struct fs *fs, bool is_full,
                       struct backlog *arrived, struct error *err)
{
    bool is_partial = is_full;
    if (!is_full) {
        HOLD(&feed->lock);
        is_partial = gather(feed);
        *arrived = feed->arriving;
        feed->arriving = (struct backlog){0};
    }
    if (first_error_get(&feed->failure, err) < 0 || feed->backend->check(feed->state, err) < 0)
        return -1;
    if (!feed->is_due) {
        struct tour tour = {feed, fs, may_matter, (void *)fs, 0};
        int is_due = arrived->has_gap || is_partial ? 1 : tour_changes(tour, arrived, err);
        if (is_due < 0)
            return -1;
        feed->is_due = is_due;
    }
    return is_partial;
}

/* Every record is due, as its server must keep it until it is acknowledged. */
static int take_logged(struct fs_feed *feed, const struct fs *fs, bool is_full,
                       struct backlog *arrived, struct error *err)
{
    return is_full || feed->batch.set.count >= MOST_LOGGED_CHANGES
               ? 1
               : feed->backend->fetch(feed->state, fs, &feed->options, arrived, &feed->is_due, err);
}

int fs_feed_take(struct fs_feed *feed, const struct fs *fs, struct fs_batch *batch,
                 struct error *err)
{
    __attribute__((cleanup(backlog_free))) struct backlog arrived = {0};
    bool is_full = feed->batch.bytes >= LIMIT_FEED_BYTES / 2;
    int is_partial =
        (feed->backend->fetch ? take_logged : take_queued)(feed, fs, is_full, &arrived, err);
    if (is_partial < 0 || backlog_merge(&feed->batch, &arrived, err) < 0)
        return -1;
    feed->is_due = feed->is_due || feed->batch.has_gap || is_partial;
    *batch = (struct fs_batch){feed->is_due, feed->batch.has_gap, is_partial, feed->batch.set.count,
                               feed->batch.loss};
    return 0;
}

void fs_feed_acknowledge(struct fs_feed *feed)
{
    backlog_free(&feed->batch);
    feed->is_due = false;
    if (feed->backend->acknowledge)
        feed->backend->acknowledge(feed->state);
}
