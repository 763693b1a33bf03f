#include "hsm/checksum.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>
#if MILLRACE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "move/mover.h"

static XXH128_hash_t hash_three(uint64_t high, uint64_t low, int64_t number)
{
    const uint64_t words[] = {htobe64(high), htobe64(low), htobe64((uint64_t)number)};
    return XXH3_128bits(words, sizeof(words));
}

static struct hex128 to_text(XXH128_hash_t hash)
{
    struct hex128 shown;
    snprintf(shown.text, sizeof(shown.text), "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return shown;
}

void checksum_add(struct checksum *checksum, const char *bytes, size_t length, int64_t offset)
{
    uint64_t high = 0;
    uint64_t low = 0;
    for (size_t at = 0; at < length; at += CHECKSUM_BLOCK) {
        size_t block = MIN(CHECKSUM_BLOCK, length - at);
        if (mover_is_zero(bytes + at, block))
            continue;
        XXH128_hash_t hash = XXH3_128bits(bytes + at, block);
        hash = hash_three(hash.high64, hash.low64, offset + (int64_t)at);
        high += hash.high64;
        low += hash.low64;
    }
    checksum->high += high;
    checksum->low += low;
}

struct hex128 checksum_finish(const struct checksum *checksum, int64_t size)
{
    return to_text(hash_three(checksum->high, checksum->low, size));
}

struct hex128 checksum_of_bytes(const void *bytes, size_t length)
{
    return to_text(XXH3_128bits(bytes, length));
}

int64_t checksum_of_wrapping(const void *header, size_t header_bytes, const void *padding,
                             size_t padding_bytes)
{
    return (int64_t)(XXH3_64bits(header, header_bytes) ^ XXH3_64bits(padding, padding_bytes));
}
