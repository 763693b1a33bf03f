/* Where a file has data. Its extents, end to end, are its *stream*, which is what a pack holds and
 * what is cut into parts. */
#pragma once

#include "hsm/checksum.h"
#include "move/mover.h"

enum { PART_BYTES = 8 << 20 };

struct extent {
    int64_t offset;
    int64_t length;
    int64_t in_stream;
};

struct layout {
    int64_t size;
    int64_t stream_bytes;
    bool is_sparse; /* blocks of zeros are to become holes, also within extents */
    size_t count;
    struct extent *extents;
};

void layout_free(struct layout *layout);
#define AUTO_LAYOUT __attribute__((cleanup(layout_free))) struct layout

/* One extent that is the whole file. */
int layout_whole(int64_t size, struct layout *layout, struct error *err);
/* Of the open file that `entry` describes. */
int layout_find(int fd, const struct entry *entry, struct layout *layout, struct error *err);
/* Fails with EBADMSG. */
int layout_parse(const struct version *version, struct layout *layout, struct error *err);
/* Appends nothing for a file that has no holes. */
void layout_format(const struct layout *layout, struct buffer *out);
bool layout_has_holes(const struct layout *layout);

/* A stretch of the stream, in memory. */
struct part {
    int64_t at;
    size_t length;
    char *bytes;
};

/* Its place and length, with no bytes yet. */
struct part layout_part(const struct layout *layout, int64_t part_bytes, size_t number);
size_t layout_count_parts(const struct layout *layout, int64_t part_bytes);

/* Both add the part to `checksum`. The first fails with EAGAIN if the file has shrunk, and the
 * second writes nothing if `fd` is -1. */
int layout_read(const struct layout *layout, int fd, struct part part, struct checksum *checksum,
                struct error *err);
int layout_write(const struct layout *layout, int fd, struct part part, struct checksum *checksum,
                 struct error *err);

/* The version that a whole plain object is, but for its checksum. */
struct version version_of_plain(struct hex128 id, const char *source, const char *key,
                                int64_t size);
