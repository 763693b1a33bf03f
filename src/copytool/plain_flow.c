/* One thread writes a chunk while another reads the next. Both go in order, as the gateway to a
 * tape library may require. */
#include "copytool/plain_flow.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/pool.h"
#include "hsm/checksum.h"
#include "move/mover.h"

enum {
    USUAL_CHUNK_BYTES = 1 << 20,
    USUAL_PROGRESS_MS = 5000,
    CHUNKS_FOR_TWO_THREADS = 4,
    /* A restore that is given back fails its reader, so it gets this long to end by itself. */
    RESTORE_GRACE_MS = 10000,
    NAP_MS = 50,
};

struct flow {
    const struct plain_archive *archive;
    struct lustre_action *action;
    int from;
    int to;
    off_t size;
    off_t chunk;
    bool looks_sparse;
    struct checksum checksum;
    struct first_error failure;
    pthread_mutex_t writing;

    pthread_mutex_t reading; /* for all below */
    off_t next;
    off_t data_end;
    int64_t bytes_read;
    int64_t began_ms;
    int64_t reported_ms;
    int64_t stopped_ms;
};

static int check_in(struct flow *flow, struct error *err)
{
    const struct plain_archive *archive = flow->archive;
    int64_t now = clock_steady_ms();
    if (archive->stop && *archive->stop) {
        flow->stopped_ms = flow->stopped_ms ? flow->stopped_ms : now;
        if (flow->action->verb != LUSTRE_RESTORE || now - flow->stopped_ms > RESTORE_GRACE_MS)
            return error_set(err, ECANCELED, "the copytool is stopping");
    }
    int64_t each_ms = archive->progress_each_ms ? archive->progress_each_ms : USUAL_PROGRESS_MS;
    if (now - flow->reported_ms < each_ms && !lustre_action_is_cancelled(flow->action))
        return 0;
    flow->reported_ms = now;
    return lustre_action_progress(flow->action, flow->next, flow->size, err);
}

static int keep_pace(struct flow *flow, struct error *err)
{
    double rate = (double)flow->archive->bytes_a_second;
    int64_t due_ms =
        rate > 0 ? flow->began_ms + (int64_t)(1e3 * (double)flow->bytes_read / rate) : 0;
    while (check_in(flow, err) == 0) {
        int64_t left_ms = due_ms - clock_steady_ms();
        if (left_ms <= 0)
            return 0;
        clock_sleep_ms(MIN(left_ms, NAP_MS));
    }
    return -1;
}

/* The checksum wants whole blocks. */
static void skip_hole(struct flow *flow)
{
    off_t data = mover_next_data(flow->from, flow->next, flow->size);
    off_t hole = data < flow->size ? mover_next_hole(flow->from, data, flow->size) : data;
    flow->next = data < flow->size ? data - data % CHECKSUM_BLOCK : data;
    flow->data_end = MIN(howmany(hole, CHECKSUM_BLOCK) * CHECKSUM_BLOCK, flow->size);
}

/* Returns its length, which is 0 at the end. */
static ssize_t read_chunk(struct flow *flow, char *bytes, off_t *at, struct error *err)
{
    if (flow->failure.claimed)
        return 0;
    if (keep_pace(flow, err) < 0)
        return -1;
    if (flow->next == flow->data_end && flow->next < flow->size)
        skip_hole(flow);
    *at = flow->next;
    off_t length = MIN(flow->data_end - *at, flow->chunk);
    ssize_t got = length > 0 ? io_read_at(flow->from, bytes, (size_t)length, *at) : 0;
    if (got < 0)
        return error_sys(err, "cannot read at byte %lld", (long long)*at);
    if (got < length)
        return error_set(err, EBUSY, "it shrank while it was being read");
    flow->next += got;
    flow->bytes_read += got;
    return got;
}

static int write_chunk(struct flow *flow, const char *bytes, size_t length, off_t at,
                       struct error *err)
{
    checksum_add(&flow->checksum, bytes, length, at);
    if ((flow->looks_sparse ? mover_write_nonzero : io_write_at)(flow->to, bytes, length, at) < 0)
        return error_sys(err, "cannot write at byte %lld", (long long)at);
    return 0;
}

static void carry(void *context, size_t unused)
{
    struct flow *flow = context;
    struct error err;
    AUTO_FREE char *bytes = malloc((size_t)MIN(flow->chunk, flow->size) + 1);
    ssize_t length = bytes ? 1 : error_memory(&err);
    while (length > 0) {
        off_t at = 0;
        pthread_mutex_lock(&flow->reading);
        length = read_chunk(flow, bytes, &at, &err);
        HOLD(&flow->writing);
        pthread_mutex_unlock(&flow->reading);
        if (length > 0 && write_chunk(flow, bytes, (size_t)length, at, &err) < 0)
            length = -1;
    }
    if (length < 0)
        first_error_keep(&flow->failure, &err);
}

int plain_flow(const struct plain_archive *archive, struct lustre_action *action, int from,
               const struct entry *entry, int to, struct hex128 *checksum, struct error *err)
{
    off_t chunk = archive->chunk_bytes ? (off_t)archive->chunk_bytes : USUAL_CHUNK_BYTES;
    struct flow flow = {archive,
                        action,
                        from,
                        to,
                        (off_t)entry->size,
                        .chunk = howmany(chunk, CHECKSUM_BLOCK) * CHECKSUM_BLOCK,
                        .writing = PTHREAD_MUTEX_INITIALIZER,
                        .reading = PTHREAD_MUTEX_INITIALIZER};
    flow.looks_sparse = flow.size > USUAL_CHUNK_BYTES && entry->blocks * 512 < entry->size;
    flow.data_end = flow.looks_sparse ? 0 : flow.size;
    flow.began_ms = flow.reported_ms = clock_steady_ms();
    if (archive->reports_at_once && lustre_action_progress(action, 0, flow.size, err) < 0)
        return -1;
    /* A tape gateway's file may be one big hole until somebody reads it. */
    char probe;
    if (flow.looks_sparse && io_read_at(from, &probe, 1, 0) < 0)
        return error_sys(err, "cannot read at byte 0");

    int threads = flow.size / flow.chunk >= CHUNKS_FOR_TWO_THREADS ? 2 : 1;
    pool_for((size_t)threads, threads, carry, &flow);
    if (first_error_get(&flow.failure, err) < 0)
        return -1;
    if (flow.looks_sparse && ftruncate(to, flow.size) < 0)
        return error_sys(err, "cannot set the size");
    *checksum = checksum_finish(&flow.checksum, flow.size);
    return 0;
}
