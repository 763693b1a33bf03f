/* A file's checksum. It is a sum over blocks, so threads can add parts in any order, and blocks of
 * zeros add nothing, so holes need not be read. docs/archive-format.md specifies it. */
#pragma once

#include <stdatomic.h>

#include "hsm/record.h"

enum { CHECKSUM_BLOCK = 4096 };

/* Safe to share between threads. A zeroed one has no data yet. */
struct checksum {
    _Atomic uint64_t high;
    _Atomic uint64_t low;
};

/* `offset` is at the start of a block, and the bytes end with a block or with the file. */
void checksum_add(struct checksum *checksum, const char *bytes, size_t length, int64_t offset);
struct hex128 checksum_finish(const struct checksum *checksum, int64_t size);

/* Plain XXH3-128. */
struct hex128 checksum_of_bytes(const void *bytes, size_t length);
/* Of a member's header and padding. */
int64_t checksum_of_wrapping(const void *header, size_t header_bytes, const void *padding,
                             size_t padding_bytes);
