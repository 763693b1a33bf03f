#include "hsm/layout.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/io.h"

enum { PROBE_BYTES = 1 << 20 };

void layout_free(struct layout *layout)
{
    free(layout->extents);
    *layout = (struct layout){0};
}

bool layout_has_holes(const struct layout *layout)
{
    return layout->stream_bytes < layout->size;
}

/* Joins it to the last extent if the hole between them is at most `gap`. */
static int add_extent(struct layout *layout, int64_t from, int64_t to, int64_t gap,
                      struct error *err)
{
    struct extent *last = layout->count > 0 ? &layout->extents[layout->count - 1] : NULL;
    if (last && from - (last->offset + last->length) <= gap) {
        last->length = to - last->offset;
        layout->stream_bytes = last->in_stream + last->length;
        return 0;
    }
    if (!last || powerof2(layout->count)) {
        void *grown = reallocarray(layout->extents, MAX(2 * layout->count, 1), sizeof(*last));
        if (!grown)
            return error_memory(err);
        layout->extents = grown;
    }
    layout->extents[layout->count++] = (struct extent){from, to - from, layout->stream_bytes};
    layout->stream_bytes += to - from;
    return 0;
}

int layout_whole(int64_t size, struct layout *layout, struct error *err)
{
    layout->size = size;
    return size > 0 ? add_extent(layout, 0, size, 0, err) : 0;
}

/* Adds it in whole blocks. Past the limit on extents, the smallest holes count as data. */
static int add_data(struct layout *layout, int64_t from, int64_t to, int64_t *gap,
                    struct error *err)
{
    while (layout->count == LIMIT_FILE_EXTENTS) {
        AUTO_LAYOUT finer = *layout;
        *layout = (struct layout){.size = finer.size, .is_sparse = finer.is_sparse};
        *gap = 2 * *gap + CHECKSUM_BLOCK;
        for (const struct extent *at = finer.extents; at < finer.extents + finer.count; at++)
            if (add_extent(layout, at->offset, at->offset + at->length, *gap, err) < 0)
                return -1;
    }
    int64_t rest = -to & (CHECKSUM_BLOCK - 1);
    return add_extent(layout, from - from % CHECKSUM_BLOCK, to + MIN(rest, layout->size - to), *gap,
                      err);
}

/* For file systems that have holes but do not say where. */
static int find_by_reading(int fd, struct layout *layout, struct error *err)
{
    AUTO_FREE char *bytes = malloc(PROBE_BYTES);
    int64_t gap = 0;
    if (!bytes)
        return error_memory(err);
    for (int64_t start = 0; start < layout->size; start += PROBE_BYTES) {
        ssize_t got = io_read_at(fd, bytes, (size_t)MIN(layout->size - start, PROBE_BYTES), start);
        if (got < 0)
            return error_sys(err, "cannot read it");
        for (int64_t at = 0; at < got; at += CHECKSUM_BLOCK) {
            int64_t end = MIN(at + CHECKSUM_BLOCK, got);
            if (!mover_is_zero(bytes + at, (size_t)(end - at)) &&
                add_data(layout, start + at, start + end, &gap, err) < 0)
                return -1;
        }
    }
    return 0;
}

int layout_find(int fd, const struct entry *entry, struct layout *layout, struct error *err)
{
    int64_t size = (int64_t)entry->size;
    bool looks_sparse = size > CHECKSUM_BLOCK && entry->blocks * 512 < entry->size;
    /* Preallocated blocks can make a file with holes look full, so large ones are always asked. */
    if (!looks_sparse && size <= PROBE_BYTES)
        return layout_whole(size, layout, err);
    /* A file that an HSM has released is one big hole until somebody reads it. */
    char probe;
    if (looks_sparse && io_read_at(fd, &probe, 1, 0) < 0)
        return error_sys(err, "cannot read it");
    layout->size = size;
    int64_t gap = 0;
    for (off_t at = 0, hole; (at = mover_next_data(fd, at, size)) < size; at = hole) {
        hole = mover_next_hole(fd, at, size);
        if (add_data(layout, at, hole, &gap, err) < 0)
            return -1;
    }
    if (looks_sparse && !layout_has_holes(layout) && !dir_is_local(fd)) {
        layout_free(layout);
        layout->size = size;
        if (find_by_reading(fd, layout, err) < 0)
            return -1;
    }
    layout->is_sparse = looks_sparse && layout_has_holes(layout);
    return 0;
}

void layout_format(const struct layout *layout, struct buffer *out)
{
    if (layout_has_holes(layout) && layout->count == 0)
        buffer_add_text(out, "-");
    for (size_t i = 0; layout_has_holes(layout) && i < layout->count; i++)
        buffer_printf(out, "%s%" PRId64 "+%" PRId64, i ? "," : "", layout->extents[i].offset,
                      layout->extents[i].length);
}

int layout_parse(const struct version *version, struct layout *layout, struct error *err)
{
    *layout = (struct layout){.size = version->size, .is_sparse = version->is_sparse};
    if (!*version->extents)
        return layout_whole(version->size, layout, err);
    int64_t end = 0;
    for (char *at = (char *)version->extents; strcmp(version->extents, "-") != 0; at++) {
        int64_t offset = strtoll(at, &at, 10);
        int64_t length = *at == '+' ? strtoll(at + 1, &at, 10) : 0;
        if (offset < end || offset % CHECKSUM_BLOCK || length <= 0 ||
            length > version->size - offset || (*at && *at != ',') ||
            (length % CHECKSUM_BLOCK && offset + length != version->size) ||
            layout->count == LIMIT_FILE_EXTENTS)
            return error_set(err, EBADMSG, "the record of its extents is not valid");
        if (add_extent(layout, offset, end = offset + length, 0, err) < 0)
            return -1;
        if (!*at)
            break;
    }
    return 0;
}

size_t layout_count_parts(const struct layout *layout, int64_t part_bytes)
{
    return (size_t)(layout->stream_bytes / part_bytes + (layout->stream_bytes % part_bytes > 0));
}

struct part layout_part(const struct layout *layout, int64_t part_bytes, size_t number)
{
    int64_t at = (int64_t)number * part_bytes;
    return (struct part){at, (size_t)MIN(layout->stream_bytes - at, part_bytes), NULL};
}

/* Cuts off the start of `part` that lies in one extent. Its `at` is then an offset in the file. */
static struct part next_piece(const struct layout *layout, struct part *part)
{
    const struct extent *extent = layout->extents;
    for (size_t count = layout->count; count > 1; count -= count / 2)
        extent += extent[count / 2].in_stream <= part->at ? count / 2 : 0;
    int64_t within = part->at - extent->in_stream;
    size_t length = MIN(part->length, (size_t)(extent->length - within));
    struct part piece = {extent->offset + within, length, part->bytes};
    *part = (struct part){part->at + (int64_t)length, part->length - length, part->bytes + length};
    return piece;
}

int layout_read(const struct layout *layout, int fd, struct part part, struct checksum *checksum,
                struct error *err)
{
    while (part.length > 0) {
        struct part piece = next_piece(layout, &part);
        ssize_t got = io_read_at(fd, piece.bytes, piece.length, piece.at);
        if (got < 0)
            return error_sys(err, "cannot read it");
        if ((size_t)got < piece.length)
            return error_set(err, EAGAIN, "it kept changing while it was being read");
        checksum_add(checksum, piece.bytes, piece.length, piece.at);
    }
    return 0;
}

int layout_write(const struct layout *layout, int fd, struct part part, struct checksum *checksum,
                 struct error *err)
{
    while (part.length > 0) {
        struct part piece = next_piece(layout, &part);
        checksum_add(checksum, piece.bytes, piece.length, piece.at);
        if (fd >= 0 && (layout->is_sparse ? mover_write_nonzero : io_write_at)(
                           fd, piece.bytes, piece.length, piece.at) < 0)
            return error_sys(err, "cannot write it");
        /* The disk can start now, rather than at the final sync. */
        if (fd >= 0 && piece.length >= PROBE_BYTES)
            sync_file_range(fd, piece.at, (off_t)piece.length, SYNC_FILE_RANGE_WRITE);
    }
    return 0;
}

struct version version_of_plain(struct hex128 id, const char *source, const char *key, int64_t size)
{
    return (struct version){.id = id,
                            .size = size,
                            .codec = CODEC_PLAIN,
                            .source = source,
                            .key = key,
                            .end = size,
                            .part = PART_BYTES,
                            .extents = "",
                            .frames = ""};
}
