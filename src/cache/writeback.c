#include "cache/writeback.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/mounts.h"
#include "base/path.h"
#include "cache/closes.h"
#include "cache/pass.h"

static const struct field order_fields[] = {
    FIELD(writeback, root, TEXT),        FIELD(writeback, filesystem_type, INT),
    FIELD(writeback, key, TEXT),         FIELD(writeback, label, TEXT),
    FIELD(writeback, is_upper, BOOL),    FIELD(writeback, yields, BOOL),
    FIELD(writeback, only_adds, BOOL),   FIELD(writeback, is_interim, BOOL),
    FIELD(writeback, mount_point, TEXT), FIELD(writeback, sync_every_ms, INT),
    FIELD(writeback, threads, INT),      {0},
};

static const struct field result_fields[] = {
    FIELD(writeback, written, INT),    FIELD(writeback, bytes, INT),
    FIELD(writeback, deleted, INT),    FIELD(writeback, conflicts, INT),
    FIELD(writeback, failed, INT),     FIELD(writeback, files_held, INT),
    FIELD(writeback, bytes_held, INT), {0},
};

static void write_notice(void *fd, const char *text)
{
    io_write(*(int *)fd, text, strlen(text) + 1);
}

/* Somebody may have removed the directory. But if its file system is not mounted, writing to the
 * bare mount point would look like success and lose everything. */
static int open_shared(const struct writeback *order, const char *path, bool *is_new,
                       struct error *err)
{
    AUTO_FD int fd = dir_open_canonical(path, O_PATH | O_DIRECTORY);
    if (fd < 0 && errno == ENOENT) {
        AUTO_FREE char *above = path_parent(path, err);
        AUTO_FD int parent = above ? open_shared(order, above, is_new, err) : -1;
        if (parent < 0)
            return -1;
        *is_new = true;
        /* The root gets its permissions from the job's copy. */
        fd = dir_ensure(parent, path_name(path), path == order->root ? 0700 : 0777, err);
        if (fd >= 0 && merge_sync_directory(parent, "") < 0)
            return error_sys(err, "cannot make %s durable", path);
        return take_fd(&fd);
    }
    if (fd < 0)
        return errno == ELOOP || errno == ENOTDIR
                   ? error_set(err, errno, "%s is no longer a directory, or lies behind a symlink",
                               path)
                   : error_sys(err, "cannot open %s", path);
    AUTO_FREE char *mount_point = mounts_point_of(path, err);
    if (!mount_point)
        return -1;
    if (dir_filesystem_type(fd) != order->filesystem_type ||
        !path_below(order->mount_point, mount_point))
        return error_set(err, ENODEV, "its file system is not mounted or does not answer at %s",
                         order->mount_point);
    return take_fd(&fd);
}

static int run_pass(struct merge *merge, const struct writeback *order, struct closes *closes,
                    struct error *err)
{
    bool is_new = false;
    AUTO_FD int shared = open_shared(order, order->root, &is_new, err);
    merge->shared = shared;
    if (shared < 0)
        return -1;
    if (is_new) {
        merge_notice(
            merge, "",
            "it was removed or renamed meanwhile, and is made anew with only what the job changed");
        if (index_drop(merge->index, "", err) < 0 || index_commit(merge->index, err) < 0)
            return -1;
    }
    if (pass_run(merge, closes, err) == 0)
        return 0;
    /* What was not committed may not be durable on the shared file system either. */
    index_roll_back(merge->index);
    return -1;
}

/* Returns false once the job has ended. */
static bool wait_until(int control, int64_t due)
{
    struct pollfd waited = {control, POLLIN, 0};
    for (int64_t left; (left = due - clock_steady_ms()) > 0;)
        if (poll(&waited, 1, (int)MIN(left, INT_MAX)) > 0)
            return false;
    return poll(&waited, 1, 0) <= 0;
}

static int follow(struct merge *merge, const struct writeback *order, int control,
                  struct error *err)
{
    AUTO(closes) closes = closes_start(merge->index, merge->local, err);
    if (!closes)
        return -1;
    send(control, "", 1, MSG_NOSIGNAL);
    merge->job_is_running = true;
    bool was_failing = false;
    for (int64_t start = clock_steady_ms(); wait_until(control, start + order->sync_every_ms);) {
        start = clock_steady_ms();
        /* The same failure in pass after pass is told once. */
        merge->noticed = was_failing ? LIMIT_NOTICES_PER_PASS + 1 : 0;
        int result = run_pass(merge, order, closes, err);
        if (result < 0)
            merge_notice(merge, "", err->text);
        was_failing = result < 0 || merge->failed > 0;
    }
    closes_stop(TAKE(closes));
    return index_commit(merge->index, err);
}

static int write_back(struct writeback *order, struct actor_call *call, struct error *err)
{
    AUTO_FD int lock = file_lock(call->fds[1], "lock", LOCK_EX, err);
    AUTO(db) index = lock < 0 ? NULL : index_open(call->fds[1], err);
    if (!index || index_begin_write_back(index, err) < 0)
        return -1;
    struct merge merge = {
        .index = index,
        .local = call->fds[0],
        .root = order->root,
        .key = order->key,
        .label = order->label,
        .is_upper = order->is_upper,
        .yields = order->yields,
        .only_adds = order->only_adds,
        .is_interim = order->is_interim,
        .in_order = order->sync_every_ms > 0,
        .mover = {.threads = (int)order->threads},
        .notices = {write_notice, &call->fds[2]},
    };
    bool follows = call->fd_count > 3;
    if (follows ? follow(&merge, order, call->fds[3], err) < 0
                : run_pass(&merge, order, NULL, err) < 0 ||
                      index_measure(index, &order->files_held, &order->bytes_held, err) < 0)
        return -1;
    order->written = merge.written;
    order->bytes = merge.mover.bytes_moved;
    order->deleted = merge.deleted;
    order->conflicts = merge.conflicts;
    order->failed = merge.failed;
    fields_append(&call->reply, result_fields, order);
    return 0;
}

static int run_op(struct actor_call *call, struct error *err)
{
    struct writeback order = {0};
    int result = fields_parse(&call->request, order_fields, &order, err) < 0
                     ? -1
                     : write_back(&order, call, err);
    fields_free(order_fields, &order);
    return result;
}

const struct actor_op writeback_op = {"write-back", run_op};

static int call_actor(struct actor *actor, struct writeback *writeback,
                      const struct writeback_fds *fds, size_t fd_count, struct error *err)
{
    AUTO_ACTOR_CALL call = {.fds = {fds->data, fds->state, fds->notices, fds->control},
                            .fd_count = fd_count,
                            .reply_fd = -1};
    fields_append(&call.request, order_fields, writeback);
    if (actor_call(actor, &writeback_op, &call, err) < 0)
        return -1;
    return fields_parse(&call.reply, result_fields, writeback, err);
}

int writeback_finish(struct actor *actor, struct writeback *writeback,
                     const struct writeback_fds *fds, struct error *err)
{
    return call_actor(actor, writeback, fds, 3, err);
}

int writeback_follow(struct actor *actor, struct writeback *writeback,
                     const struct writeback_fds *fds, struct error *err)
{
    return call_actor(actor, writeback, fds, 4, err);
}
