/* A file is the number 1 (or 0, and nothing more); its attributes as a block; for each piece of
 * data its length, offset and bytes; a length of 0; whether it is whole; and the XXH3-128 of its
 * path, size, attributes, offsets and data. */
#include "move/stream.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/io.h"
#include "move/attrs.h"

enum { PIECE_BYTES = 128 << 10 };

static void sum_number(XXH3_state_t *sum, uint64_t number)
{
    number = htole64(number);
    XXH3_128bits_update(sum, &number, sizeof(number));
}

static uint64_t data_size(const struct entry *entry)
{
    return S_ISREG(entry->mode) ? entry->size : 0;
}

static void sum_begin(XXH3_state_t *sum, const struct entry *entry, const struct buffer *xattrs)
{
    XXH3_INITSTATE(sum);
    XXH3_128bits_reset(sum);
    XXH3_128bits_update(sum, entry->path, strlen(entry->path) + 1);
    sum_number(sum, data_size(entry));
    XXH3_128bits_update(sum, buffer_text(xattrs), xattrs->length);
}

static XXH128_canonical_t sum_end(const XXH3_state_t *sum)
{
    XXH128_canonical_t checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits_digest(sum));
    return checksum;
}

/* Moves *at to the next data, and returns where that ends. */
static off_t next_extent(int fd, const struct entry *entry, off_t *at)
{
    off_t size = (off_t)data_size(entry);
    if (size <= PIECE_BYTES && entry->blocks * 512 >= entry->size)
        return size;
    *at = mover_next_data(fd, *at, size);
    return mover_next_hole(fd, *at, size);
}

static int send_data(struct line *line, int fd, const struct entry *entry, XXH3_state_t *sum,
                     struct error *err)
{
    off_t size = (off_t)data_size(entry);
    AUTO_FREE char *piece = malloc((size_t)MIN(size, PIECE_BYTES) + 1);
    if (!piece)
        return error_memory(err);
    for (off_t at = 0; at < size;) {
        for (off_t end = next_extent(fd, entry, &at); at < end;) {
            size_t length = (size_t)MIN(end - at, PIECE_BYTES);
            if (io_read_at(fd, piece, length, at) != (ssize_t)length)
                return 0;
            sum_number(sum, (uint64_t)at);
            XXH3_128bits_update(sum, piece, length);
            if (line_write_number(line, length, err) < 0 ||
                line_write_number(line, (uint64_t)at, err) < 0 ||
                line_write(line, piece, length, err) < 0)
                return -1;
            at += (off_t)length;
        }
    }
    /* Not the ctime, which moves when a cached file is linked into a new tree. */
    struct entry after = *entry;
    return size == 0 ||
           (entry_stat(fd, "", ENTRY_CACHED, &after) == 0 && entry_same_file(entry, &after));
}

int stream_send(struct line *line, int fd, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    XXH3_state_t sum;
    bool has_attributes = S_ISREG(entry->mode) || S_ISDIR(entry->mode);
    if (fd < 0 || (has_attributes && attrs_read(fd, XATTRS_USER, &xattrs, err) < 0))
        return line_write_number(line, 0, err);
    if (line_write_number(line, 1, err) < 0 || line_write_block(line, &xattrs, err) < 0)
        return -1;
    sum_begin(&sum, entry, &xattrs);
    int is_whole = send_data(line, fd, entry, &sum, err);
    XXH128_canonical_t checksum = sum_end(&sum);
    if (is_whole < 0 || line_write_number(line, 0, err) < 0 ||
        line_write_number(line, (uint64_t)is_whole, err) < 0 ||
        line_write(line, &checksum, sizeof(checksum), err) < 0)
        return -1;
    return is_whole;
}

int stream_has_next(struct line *line, struct error *err)
{
    uint64_t follows;
    return line_read_number(line, &follows, err) < 0 ? -1 : follows != 0;
}

static int receive_data(struct line *line, struct mover *mover, int to, uint64_t size,
                        XXH3_state_t *sum, struct error *err)
{
    AUTO_FREE char *piece = malloc(MIN(size, PIECE_BYTES) + 1);
    uint64_t end = 0;
    if (!piece)
        return error_memory(err);
    for (uint64_t length, at;; end = at + length) {
        if (line_read_number(line, &length, err) < 0 ||
            (length > 0 && line_read_number(line, &at, err) < 0))
            return -1;
        if (length == 0)
            break;
        if (length > PIECE_BYTES || at < end || at > size || length > size - at)
            return error_set(err, EBADMSG, "the other node sent data that does not fit it");
        if (mover_pace(mover, length, err) < 0 || line_read(line, piece, length, err) < 0)
            return -1;
        sum_number(sum, at);
        XXH3_128bits_update(sum, piece, length);
        if (io_write_at(to, piece, length, (off_t)at) < 0)
            return error_sys(err, "cannot write its copy");
        mover->bytes_moved += (int64_t)length;
    }
    return end < size && ftruncate(to, (off_t)size) < 0 ? error_sys(err, "cannot size its copy")
                                                        : 0;
}

int stream_receive(struct line *line, struct mover *mover, int to, const struct entry *entry,
                   struct buffer *xattrs, struct error *err)
{
    XXH3_state_t sum;
    XXH128_canonical_t claimed;
    uint64_t is_whole;
    if (line_read_block(line, xattrs, err) < 0)
        return -1;
    sum_begin(&sum, entry, xattrs);
    if (receive_data(line, mover, to, data_size(entry), &sum, err) < 0 ||
        line_read_number(line, &is_whole, err) < 0 ||
        line_read(line, &claimed, sizeof(claimed), err) < 0)
        return -1;
    XXH128_canonical_t checksum = sum_end(&sum);
    if (memcmp(&checksum, &claimed, sizeof(checksum)) != 0)
        return error_set(err, EBADMSG, "it arrived with the wrong checksum");
    return is_whole != 0;
}

int stream_send_listing(struct line *line, struct listing *listing, struct error *err)
{
    struct entry file = ENTRY_NONE;
    int fd = listing_flush(listing, err);
    if (fd < 0)
        return -1;
    if (entry_stat(fd, "", ENTRY_CACHED, &file) < 0)
        return error_sys(err, "cannot examine a listing");
    int sent = line_write_number(line, file.size, err) < 0 ? -1 : stream_send(line, fd, &file, err);
    return sent == 0 ? error_set(err, EIO, "cannot read a listing") : MIN(sent, 0);
}

int stream_receive_listing(struct line *line, int to, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    struct entry file = {.path = "", .target = "", .mode = S_IFREG};
    int got = line_read_number(line, &file.size, err) < 0 ? -1 : stream_has_next(line, err);
    if (got > 0)
        got = stream_receive(line, &(struct mover){0}, to, &file, &xattrs, err);
    return got == 0 ? error_set(err, EIO, "the other node could not read a listing") : MIN(got, 0);
}
