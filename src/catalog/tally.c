#include "catalog/tally.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { RECENT_BITS = 15 };

static struct tally_row **recent_slot(const struct tally *tally, const struct tally_row *row)
{
    return &tally->recent[XXH3_64bits(row->key, sizeof(row->key)) >> (64 - RECENT_BITS)];
}

void tally_free(struct tally *tally)
{
    while (tally->count > 0)
        tally_pop(tally);
    free(tally->rows);
    free(tally->recent);
    *tally = (struct tally){0};
}

static int compare(const struct tally_row *a, const struct tally_row *b)
{
    for (size_t i = 0; i < TALLY_KEYS; i++)
        if (a->key[i] != b->key[i])
            return a->key[i] < b->key[i] ? -1 : 1;
    return 0;
}

static struct tally_row *insert(struct tally *tally, size_t at, const struct tally_row *row)
{
    if (tally->count == tally->capacity) {
        struct tally_row **grown = reallocarray(tally->rows, 2 * tally->count + 64, sizeof(*grown));
        if (!grown)
            return NULL;
        tally->rows = grown;
        tally->capacity = 2 * tally->count + 64;
    }
    struct tally_row *added = calloc(1, sizeof(*added));
    if (!added)
        return NULL;
    memcpy(added->key, row->key, sizeof(added->key));
    memmove(tally->rows + at + 1, tally->rows + at, (tally->count++ - at) * sizeof(added));
    return tally->rows[at] = added;
}

static struct tally_row *find(struct tally *tally, const struct tally_row *row)
{
    size_t low = 0;
    for (size_t high = tally->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare(row, tally->rows[middle]);
        if (order == 0)
            return tally->rows[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return insert(tally, low, row);
}

int tally_add(struct tally *tally, const struct tally_row *row, int sign, struct error *err)
{
    if (!tally->recent && !(tally->recent = calloc(1 << RECENT_BITS, sizeof(*tally->recent))))
        return error_memory(err);
    struct tally_row **found = recent_slot(tally, row);
    if ((!*found || compare(*found, row) != 0) && !(*found = find(tally, row)))
        return error_memory(err);
    for (size_t i = 0; i < TALLY_SUMS; i++)
        (*found)->sums[i] += (uint64_t)sign * row->sums[i];
    return 0;
}

struct tally_row tally_pop(struct tally *tally)
{
    struct tally_row last = *tally->rows[--tally->count];
    *recent_slot(tally, &last) = NULL;
    free(tally->rows[tally->count]);
    return last;
}
