#include "move/mover.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/pool.h"
#include "move/walk.h"

enum {
    BLOCK_BYTES = 4096,
    BUFFER_BYTES = 256 << 10,
    PART_BYTES = 8 << 20,
    PART_THREADS = 8,  /* for one file */
    MOST_HELPERS = 24, /* for all files, which bounds the memory in buffers */
    CHECKPOINT_MS = 2000,
};

struct flow {
    struct mover *mover;
    const struct transfer *transfer;
    bool looks_sparse;
    atomic_bool in_kernel;
    uint64_t round_start;
    struct first_error failure;
};

int mover_check_cancelled(const struct mover *mover, struct error *err)
{
    return mover->cancelled ? error_set(err, ECANCELED, "it was stopped") : 0;
}

int mover_threads(const struct mover *mover, int a, int b)
{
    return mover->threads ? mover->threads : walk_threads_for(dir_is_local(a) ? b : a);
}

/* Each piece books the next free stretch of time and waits for its end. */
int mover_pace(struct mover *mover, size_t length, struct error *err)
{
    for (int64_t rate; (rate = mover->bandwidth) > 0;) {
        int64_t cost = (int64_t)length * NS_PER_SECOND / rate;
        int64_t booked = mover->busy_until_ns;
        int64_t until;
        do
            until = MAX(booked, clock_steady_ns() - 20 * NS_PER_MS) + cost;
        while (!atomic_compare_exchange_weak(&mover->busy_until_ns, &booked, until));
        int64_t left;
        while ((left = until - clock_steady_ns()) > 0 && !mover->cancelled &&
               mover->bandwidth == rate)
            clock_sleep_ns(MIN(left, 50 * NS_PER_MS));
        if (left <= 0 || mover->cancelled)
            break;
    }
    return mover_check_cancelled(mover, err);
}

void mover_set_bandwidth(struct mover *mover, int64_t bandwidth)
{
    if (mover->bandwidth == bandwidth)
        return;
    mover->busy_until_ns = 0;
    mover->bandwidth = bandwidth;
}

static int changed(struct error *err)
{
    return error_set(err, EAGAIN, "it kept changing while it was being read");
}

/* A network client may go on serving old pages beside new attributes; GlusterFS does. Read from
 * there, old content would be taken for the new version for good. */
void mover_forget_pages(int fd, const struct entry *entry)
{
    /* Asking which file system it is would cost a small file a round trip. */
    if (major(entry->dev) == 0 && (entry->size <= BUFFER_BYTES || !dir_is_local(fd)))
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

bool mover_is_zero(const char *bytes, size_t length)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

/* For file systems that have holes but do not say where. */
int mover_write_nonzero(int fd, const void *data, size_t length, off_t offset)
{
    const char *bytes = data;
    size_t start = 0;
    for (size_t at = 0; at < length; at += BLOCK_BYTES) {
        size_t block = MIN(BLOCK_BYTES, length - at);
        if (!mover_is_zero(bytes + at, block))
            continue;
        if (at > start && io_write_at(fd, bytes + start, at - start, offset + (off_t)start) < 0)
            return -1;
        start = at + block;
    }
    return start < length ? io_write_at(fd, bytes + start, length - start, offset + (off_t)start)
                          : 0;
}

static int copy_through_memory(struct flow *flow, off_t at, off_t end, struct error *err)
{
    const struct transfer *transfer = flow->transfer;
    AUTO_FREE char *bytes = malloc((size_t)MIN(end - at, BUFFER_BYTES));
    if (!bytes)
        return error_memory(err);
    for (; at < end; at += BUFFER_BYTES) {
        size_t length = (size_t)MIN(end - at, BUFFER_BYTES);
        if (mover_pace(flow->mover, length, err) < 0)
            return -1;
        ssize_t got = io_read_at(transfer->from, bytes, length, at);
        if (got < 0)
            return error_sys(err, "cannot read it");
        if ((size_t)got < length)
            return changed(err);
        if ((flow->looks_sparse ? mover_write_nonzero : io_write_at)(transfer->to, bytes, length,
                                                                     at) < 0)
            return error_sys(err, "cannot write its copy");
        flow->mover->bytes_moved += got;
    }
    return 0;
}

static int copy_extent(struct flow *flow, off_t at, off_t end, struct error *err)
{
    while (at < end && flow->in_kernel) {
        if (mover_check_cancelled(flow->mover, err) < 0)
            return -1;
        ssize_t got =
            io_copy_range(flow->transfer->from, flow->transfer->to, at, (size_t)(end - at));
        if (got <= 0) {
            /* Whatever the trouble is, plain reads and writes will say which side has it. */
            flow->in_kernel = false;
            break;
        }
        at += got;
        flow->mover->bytes_moved += got;
    }
    return at < end ? copy_through_memory(flow, at, end, err) : 0;
}

/* Where data starts again at or after `at`, or `end`. */
off_t mover_next_data(int fd, off_t at, off_t end)
{
    off_t data = lseek(fd, at, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? end : at;
    return MIN(MAX(data, at), end);
}

/* Where the data at `at` stops, or `end`. */
off_t mover_next_hole(int fd, off_t at, off_t end)
{
    off_t hole = lseek(fd, at, SEEK_HOLE);
    return hole <= at ? end : MIN(hole, end);
}

static int copy_range(struct flow *flow, off_t at, off_t end, struct error *err)
{
    int from = flow->transfer->from;
    /* Preallocated blocks can make a file with holes look full, so large ones are always asked. */
    if (!flow->looks_sparse && flow->transfer->entry->size <= BUFFER_BYTES)
        return copy_extent(flow, at, end, err);
    while ((at = mover_next_data(from, at, end)) < end) {
        off_t hole = mover_next_hole(from, at, end);
        if (copy_extent(flow, at, hole, err) < 0)
            return -1;
        at = hole;
    }
    return 0;
}

static void copy_part(void *context, size_t i)
{
    struct flow *flow = context;
    struct error err;
    off_t at = (off_t)(flow->round_start + i * PART_BYTES);
    off_t end = MIN(at + PART_BYTES, (off_t)flow->transfer->entry->size);
    if (copy_range(flow, at, end, &err) < 0)
        first_error_keep(&flow->failure, &err);
    /* The disk can start now, rather than at the final sync. */
    sync_file_range(flow->transfer->to, at, end - at, SYNC_FILE_RANGE_WRITE);
}

static int copy_round(struct flow *flow, size_t parts, struct error *err)
{
    int wanted = MIN((int)parts, flow->mover->threads ? flow->mover->threads : PART_THREADS) - 1;
    bool granted = atomic_fetch_add(&flow->mover->helpers, wanted) + wanted <= MOST_HELPERS;
    if (!granted)
        flow->mover->helpers -= wanted;
    pool_for(parts, granted ? wanted + 1 : 1, copy_part, flow);
    if (granted)
        flow->mover->helpers -= wanted;
    return first_error_get(&flow->failure, err);
}

static int copy_large(struct flow *flow, struct error *err)
{
    const struct transfer *transfer = flow->transfer;
    off_t size = (off_t)transfer->entry->size;
    int64_t checkpointed = clock_steady_ms();
    for (off_t at = (off_t)transfer->offset;
         (at = mover_next_data(transfer->from, at, size)) < size;) {
        size_t parts = (size_t)MIN(howmany(size - at, PART_BYTES), PART_THREADS);
        flow->round_start = (uint64_t)at;
        if (copy_round(flow, parts, err) < 0)
            return -1;
        at = MIN(at + (off_t)parts * PART_BYTES, size);
        if (transfer->checkpoint && at < size && clock_steady_ms() - checkpointed > CHECKPOINT_MS) {
            if (transfer->checkpoint(transfer, (uint64_t)at, err) < 0)
                return -1;
            checkpointed = clock_steady_ms();
        }
    }
    return 0;
}

int mover_copy(struct mover *mover, const struct transfer *transfer, struct error *err)
{
    const struct entry *entry = transfer->entry;
    struct flow flow = {
        .mover = mover,
        .transfer = transfer,
        .looks_sparse = entry->size > BLOCK_BYTES && entry->blocks * 512 < entry->size,
        .in_kernel = entry->size > BUFFER_BYTES && mover->bandwidth == 0 &&
                     dir_is_local(transfer->from) && dir_is_local(transfer->to),
    };
    entry_settle(entry);
    mover_forget_pages(transfer->from, entry);

    /* A file that an HSM has released is one big hole until somebody reads it. */
    char probe;
    if (flow.looks_sparse && io_read_at(transfer->from, &probe, 1, 0) < 0)
        return error_sys(err, "cannot read it");
    if ((flow.looks_sparse || entry->size > BUFFER_BYTES) &&
        ftruncate(transfer->to, (off_t)entry->size) < 0)
        return error_sys(err, "cannot size its copy");
    if ((entry->size >= MOVER_LARGE_FILE ? copy_large(&flow, err)
                                         : copy_range(&flow, 0, (off_t)entry->size, err)) < 0)
        return -1;

    if (transfer->caller_rechecks)
        return 0;
    struct entry after = *entry;
    if (entry_stat(transfer->from, "", ENTRY_FRESH, &after) < 0)
        return errno == ESTALE || errno == ENOENT ? changed(err)
                                                  : error_sys(err, "cannot check it");
    return entry_same_version(entry, &after) ? 0 : changed(err);
}

int mover_compare(struct mover *mover, int a, int b, struct error *err)
{
    struct entry first;
    struct entry second;
    if (entry_stat(a, "", ENTRY_CACHED, &first) < 0 || entry_stat(b, "", ENTRY_CACHED, &second) < 0)
        return error_sys(err, "cannot compare it");
    if (first.size != second.size)
        return 0;
    mover_forget_pages(a, &first);
    mover_forget_pages(b, &second);
    off_t size = (off_t)first.size;
    size_t room = (size_t)MIN(size, BUFFER_BYTES / 2);
    AUTO_FREE char *bytes = malloc(2 * room + 1);
    if (!bytes)
        return error_memory(err);

    for (off_t at = 0; at < size;) {
        size_t length = (size_t)MIN(size - at, (off_t)room);
        if (mover_pace(mover, length, err) < 0)
            return -1;
        ssize_t got_a = io_read_at(a, bytes, length, at);
        ssize_t got_b = got_a < 0 ? -1 : io_read_at(b, bytes + room, length, at);
        if (got_b < 0)
            return error_sys(err, "cannot compare it");
        if ((size_t)got_a != length || got_a != got_b || memcmp(bytes, bytes + room, length) != 0)
            return 0;
        at += got_a;
        if (at < size && mover_is_zero(bytes, length))
            at = mover_next_data(b, at, mover_next_data(a, at, size));
    }
    return 1;
}

int mover_open(int root, const char *path, struct entry *entry, struct error *err)
{
    AUTO_FD int fd = dir_open_below(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    /* Somebody holds a lease, which the attempt has begun to break. */
    if (fd < 0 && errno == EWOULDBLOCK)
        fd = dir_open_below(root, path, O_RDONLY | O_NOCTTY);
    if (fd < 0)
        return errno == ELOOP || errno == ESTALE ? changed(err) : error_sys(err, "cannot open it");
    if (entry_stat(fd, "", ENTRY_CACHED, entry) < 0)
        return error_sys(err, "cannot examine it");
    if (!S_ISREG(entry->mode))
        return changed(err);
    /* Lustre fails a non-blocking read that would have to wait for a lock or a restore. */
    if (fcntl(fd, F_SETFL, 0) < 0)
        return error_sys(err, "cannot open it");
    return take_fd(&fd);
}
