#include "cache/closes.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/pool.h"
#include "move/walk.h"

struct closes {
    struct db *index;
    int root;
    int events;
    int stop;
    pthread_mutex_t lock;
    pthread_t thread;
    bool has_thread;
    int64_t latest;
};

static int64_t next_moment(struct closes *closes)
{
    return closes->latest = MAX(clock_wall_ns(), closes->latest + 1);
}

static int watch_directory(void *context, struct walk_item *item, struct error *err)
{
    struct closes *closes = context;
    if (item->fd < 0)
        return WALK_SKIP;
    int watch = inotify_add_watch(closes->events, path_of_fd(item->fd).text,
                                  IN_CLOSE_WRITE | IN_CREATE | IN_MOVE | IN_DELETE);
    if (watch < 0)
        return WALK_SKIP;
    const struct db_value *row = DB_ARGS(db_int((int64_t)item->entry.ino), db_int(watch),
                                         db_text(item->entry.path), db_int(closes->latest));
    return db_run(closes->index, "watch", row, NULL, NULL, err);
}

static void ignore_failure(void *context, const char *path, const struct error *err)
{
}

static void watch_tree(struct closes *closes, const char *path)
{
    struct error ignored;
    next_moment(closes);
    struct walk walk = {0, ENTRY_CACHED, closes, watch_directory, ignore_failure, false};
    walk_tree(&walk, closes->root, path, -1, &ignored);
}

static void note(struct closes *closes, const struct inotify_event *event)
{
    struct error ignored;
    struct db_value watch = db_int(event->wd);
    if (event->len == 0)
        return;
    if (event->mask & (IN_DELETE | IN_MOVED_FROM)) {
        db_run(closes->index, "unlinked", DB_ARGS(watch, db_text(event->name)), NULL, NULL,
               &ignored);
    } else if (event->mask & IN_ISDIR) {
        AUTO_BUFFER parent = {0};
        if (db_run(closes->index, "watched_path", DB_ARGS(watch), db_take_bytes, &parent,
                   &ignored) <= 0)
            return;
        AUTO_FREE char *path = path_join(buffer_text(&parent), event->name, &ignored);
        if (path)
            watch_tree(closes, path);
    } else {
        db_run(closes->index, "closed",
               DB_ARGS(watch, db_text(event->name), db_int(next_moment(closes))), NULL, NULL,
               &ignored);
    }
}

int64_t closes_catch_up(struct closes *closes)
{
    /* As many events as the kernel's queue holds by default: a busy job cannot keep us here. */
    enum { MOST_EVENTS = 16384 };
    _Alignas(struct inotify_event) char events[16 << 10];
    HOLD(&closes->lock);
    ssize_t length;
    for (int count = 0;
         count < MOST_EVENTS && (length = read(closes->events, events, sizeof(events))) > 0;) {
        for (ssize_t at = 0; at < length; count++) {
            const struct inotify_event *event = (const void *)(events + at);
            at += (ssize_t)(sizeof(*event) + event->len);
            note(closes, event);
        }
    }
    return next_moment(closes);
}

static void *follow(void *context)
{
    struct closes *closes = context;
    struct pollfd waited[] = {{closes->events, POLLIN, 0}, {closes->stop, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(waited, 2, -1)) > 0 && !waited[1].revents)
        closes_catch_up(closes);
    return NULL;
}

struct closes *closes_start(struct db *index, int root, struct error *err)
{
    AUTO(closes) closes = malloc(sizeof(*closes));
    if (!closes) {
        error_memory(err);
        return NULL;
    }
    *closes = (struct closes){
        .index = index,
        .root = root,
        .events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .stop = eventfd(0, EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (db_script(index, "forget_watches", err) < 0)
        return NULL;
    if (closes->events >= 0 && closes->stop >= 0) {
        watch_tree(closes, "");
        closes->has_thread = pthread_create(&closes->thread, NULL, follow, closes) == 0;
    }
    return TAKE(closes);
}

void closes_stop(struct closes *closes)
{
    if (closes->has_thread) {
        eventfd_write(closes->stop, 1);
        pthread_join(closes->thread, NULL);
        closes_catch_up(closes);
    }
    close_fd(&closes->events);
    close_fd(&closes->stop);
    free(closes);
}
