/* The file is MAGIC, then for each entry its length as 32 bits, low byte first, and its encoding.
 */
#include "move/listing.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/io.h"
#include "base/pool.h"

static const char MAGIC[] = "millrace listing 1\n";
enum { BUFFER_BYTES = 64 << 10, LONGEST_ENTRY = 1 << 20 };

struct listing {
    int fd;
    pthread_mutex_t lock;
    struct buffer pending;
    off_t written;
    struct listing_totals totals;
    XXH128_hash_t sum;
};

struct listing *listing_create(int fd, struct error *err)
{
    AUTO_FD int own = fd < 0 ? file_scratch(err) : fcntl(fd, F_DUPFD_CLOEXEC, 3);
    struct listing *listing = own < 0 ? NULL : calloc(1, sizeof(*listing));
    if (!listing) {
        if (own >= 0 || fd >= 0)
            error_sys(err, "cannot start a listing");
        return NULL;
    }
    listing->fd = take_fd(&own);
    pthread_mutex_init(&listing->lock, NULL);
    buffer_add_text(&listing->pending, MAGIC);
    return listing;
}

void listing_close(struct listing *listing)
{
    close_fd(&listing->fd);
    buffer_free(&listing->pending);
    free(listing);
}

static XXH128_hash_t hash_version(const struct entry *entry, struct buffer *scratch)
{
    struct entry version = *entry;
    version.flags = version.dev = version.blocks = version.nlink = 0;
    version.atime = (struct timespec){0};
    entry_encode(&version, scratch);
    XXH128_hash_t hash = XXH3_128bits(scratch->data, scratch->length);
    buffer_truncate(scratch, 0);
    return hash;
}

static int write_pending(struct listing *listing, struct error *err)
{
    if (buffer_check(&listing->pending, err) < 0)
        return -1;
    if (io_write_at(listing->fd, listing->pending.data, listing->pending.length, listing->written) <
        0)
        return error_sys(err, "cannot write a listing");
    listing->written += (off_t)listing->pending.length;
    buffer_truncate(&listing->pending, 0);
    return 0;
}

int listing_add(struct listing *listing, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER record = {0};
    XXH128_hash_t hash = hash_version(entry, &record);
    entry_encode(entry, &record);
    if (buffer_check(&record, err) < 0)
        return -1;
    uint32_t length = htole32((uint32_t)record.length);

    HOLD(&listing->lock);
    buffer_add(&listing->pending, &length, sizeof(length));
    buffer_add(&listing->pending, record.data, record.length);
    listing->sum.high64 += hash.high64;
    listing->sum.low64 += hash.low64;
    listing->totals.entries++;
    if (entry->flags & ENTRY_DENIED) {
        listing->totals.denied++;
    } else {
        listing->totals.files += S_ISREG(entry->mode);
        listing->totals.bytes += entry_data_bytes(entry);
    }
    return listing->pending.length < BUFFER_BYTES ? 0 : write_pending(listing, err);
}

int listing_flush(struct listing *listing, struct error *err)
{
    HOLD(&listing->lock);
    return write_pending(listing, err) < 0 ? -1 : listing->fd;
}

struct listing_totals listing_totals(struct listing *listing)
{
    HOLD(&listing->lock);
    struct listing_totals totals = listing->totals;
    snprintf(totals.digest, sizeof(totals.digest), "%016" PRIx64 "%016" PRIx64, listing->sum.high64,
             listing->sum.low64);
    return totals;
}

struct reader {
    int fd;
    off_t offset;
    struct buffer window;
    size_t used;
};

static void reader_free(struct reader *reader)
{
    buffer_free(&reader->window);
}

/* Points *bytes at the next `length` bytes. Returns 0 if the file ends right here. */
static int read_bytes(struct reader *reader, size_t length, const char **bytes, struct error *err)
{
    if (!reader->window.data || reader->window.length - reader->used < length) {
        reader->offset += (off_t)reader->used;
        reader->used = 0;
        buffer_truncate(&reader->window, 0);
        char *space = buffer_extend(&reader->window, length + BUFFER_BYTES);
        ssize_t got =
            space ? io_read_at(reader->fd, space, length + BUFFER_BYTES, reader->offset) : -1;
        if (got < 0)
            return error_sys(err, "cannot read a listing");
        buffer_truncate(&reader->window, (size_t)got);
        if ((size_t)got < length)
            return got == 0 ? 0 : error_set(err, ENODATA, "a listing is cut short");
    }
    *bytes = reader->window.data + reader->used;
    reader->used += length;
    return 1;
}

static int read_required(struct reader *reader, size_t length, const char **bytes,
                         struct error *err)
{
    int result = read_bytes(reader, length, bytes, err);
    return result == 0 ? error_set(err, ENODATA, "a listing is cut short") : result;
}

int listing_read(int fd, listing_visitor *visit, void *context, struct error *err)
{
    __attribute__((cleanup(reader_free))) struct reader reader = {.fd = fd};
    const char *bytes;
    if (read_required(&reader, strlen(MAGIC), &bytes, err) < 0)
        return -1;
    if (memcmp(bytes, MAGIC, strlen(MAGIC)) != 0)
        return error_set(err, EPROTO, "a listing is in a format that this millrace does not know");

    uint32_t length;
    int more;
    while ((more = read_bytes(&reader, sizeof(length), &bytes, err)) > 0) {
        struct entry entry;
        memcpy(&length, bytes, sizeof(length));
        length = le32toh(length);
        if (length > LONGEST_ENTRY)
            return error_set(err, EBADMSG, "a listing is damaged");
        if (read_required(&reader, length, &bytes, err) < 0 ||
            entry_decode(bytes, length, &entry, err) < 0 || visit(context, &entry, err) < 0)
            return -1;
    }
    return more;
}

int listing_replay(struct listing *listing, listing_visitor *visit, void *context,
                   struct error *err)
{
    int fd = listing_flush(listing, err);
    return fd < 0 ? -1 : listing_read(fd, visit, context, err);
}

struct fan {
    struct pool *pool;
    const struct listing_fan *plan;
    struct first_error failure;
};

struct fan_task {
    struct fan *fan;
    struct entry *entry;
};

static void run_task(void *context)
{
    AUTO_FREE struct fan_task *task = context;
    AUTO(entry) entry = task->entry;
    struct error err;
    if (!task->fan->failure.claimed &&
        task->fan->plan->visit(task->fan->plan->context, entry, &err) < 0)
        first_error_keep(&task->fan->failure, &err);
}

static int submit_entry(void *context, const struct entry *entry, struct error *err)
{
    struct fan *fan = context;
    if (fan->failure.claimed)
        return error_set(err, ECANCELED, "stopped");
    if (fan->plan->preview && fan->plan->preview(fan->plan->preview_context, entry, err) < 0)
        return -1;
    AUTO_FREE struct fan_task *task = malloc(sizeof(*task));
    if (!task || !(task->entry = entry_copy(entry, err)))
        return error_memory(err);
    task->fan = fan;
    pool_submit(fan->pool, run_task, TAKE(task));
    return 0;
}

int listing_read_parallel(int fd, int threads, listing_visitor *visit, void *context,
                          struct error *err)
{
    return listing_fan_out(fd, &(struct listing_fan){threads, visit, context, NULL, NULL}, err);
}

int listing_fan_out(int fd, const struct listing_fan *plan, struct error *err)
{
    struct fan fan = {.pool = pool_create(plan->threads, err), .plan = plan};
    if (!fan.pool)
        return -1;
    if (listing_read(fd, submit_entry, &fan, err) < 0)
        first_error_keep(&fan.failure, err);
    pool_destroy(fan.pool);
    return first_error_get(&fan.failure, err);
}
