#include "hsm/pax.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

struct ustar {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], sum[8], type, link[100];
    char magic[8], rest[247];
};

_Static_assert(sizeof(struct ustar) == PAX_BLOCK, "a header is one block");

enum { MOST_ID = 07777777 };
#define MOST_SIZE INT64_C(077777777777)

size_t pax_padding(int64_t stream_bytes)
{
    return (size_t)(-stream_bytes & (PAX_BLOCK - 1));
}

static void add_padded(struct buffer *out, const struct buffer *text)
{
    static const char zeros[PAX_BLOCK];
    out->failed |= text->failed;
    buffer_add(out, text->data, text->length);
    buffer_add(out, zeros, pax_padding((int64_t)text->length));
}

/* One that does not fit is 0 here, and has its true value in the extended header. */
static void put_octal(char *field, size_t room, uint64_t number)
{
    number = number >> 3 * (room - 1) ? 0 : number;
    for (size_t i = room - 1; i-- > 0; number >>= 3)
        field[i] = (char)('0' + (number & 7));
}

static void add_ustar(struct buffer *out, char type, const char *name, const struct entry *entry,
                      int64_t size)
{
    struct ustar header = {.type = type};
    memcpy(header.name, name, MIN(strlen(name), sizeof(header.name)));
    memcpy(header.magic, (char[]){'u', 's', 't', 'a', 'r', '\0', '0', '0'}, sizeof(header.magic));
    put_octal(header.mode, sizeof(header.mode), entry->mode & 07777);
    put_octal(header.uid, sizeof(header.uid), entry->uid);
    put_octal(header.gid, sizeof(header.gid), entry->gid);
    put_octal(header.size, sizeof(header.size), (uint64_t)size);
    put_octal(header.mtime, sizeof(header.mtime), (uint64_t)entry->mtime.tv_sec);
    memset(header.sum, ' ', sizeof(header.sum));
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    put_octal(header.sum, sizeof(header.sum) - 1, sum);
    header.sum[sizeof(header.sum) - 2] = '\0';
    buffer_add(out, &header, sizeof(header));
}

/* "LENGTH key=value\n", where the length counts its own digits. */
static void add_pair(struct buffer *out, const char *key, const char *value)
{
    size_t length = strlen(key) + strlen(value) + strlen("0 =\n");
    for (size_t power = 10; length >= power; power *= 10)
        length++;
    char start[64];
    buffer_add(out, start, (size_t)snprintf(start, sizeof(start), "%zu %s=", length, key));
    buffer_add_text(out, value);
    buffer_add_text(out, "\n");
}

static void add_number(struct buffer *out, const char *key, int64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, number);
    add_pair(out, key, text);
}

static void add_mtime(struct buffer *out, struct timespec time)
{
    char text[48];
    bool borrows = time.tv_sec < 0 && time.tv_nsec > 0;
    uint64_t seconds = time.tv_sec < 0 ? -(uint64_t)time.tv_sec - borrows : (uint64_t)time.tv_sec;
    snprintf(text, sizeof(text), "%s%" PRIu64 ".%09ld", time.tv_sec < 0 ? "-" : "", seconds,
             borrows ? NS_PER_SECOND - time.tv_nsec : time.tv_nsec);
    add_pair(out, "mtime", text);
}

static void list_extents(const struct layout *layout, struct buffer *map)
{
    struct extent last =
        layout->count > 0 ? layout->extents[layout->count - 1] : (struct extent){0};
    bool ends_in_hole = last.offset + last.length < layout->size;
    buffer_printf(map, "%zu\n", layout->count + ends_in_hole);
    for (size_t i = 0; i < layout->count; i++)
        buffer_printf(map, "%" PRId64 "\n%" PRId64 "\n", layout->extents[i].offset,
                      layout->extents[i].length);
    if (ends_in_hole)
        buffer_printf(map, "%" PRId64 "\n0\n", layout->size);
}

void pax_header(const struct entry *entry, const struct layout *layout, const char *version,
                struct buffer *out)
{
    AUTO_BUFFER pairs = {0};
    AUTO_BUFFER map = {0};
    bool has_holes = layout_has_holes(layout);
    add_pair(&pairs, "comment", version);
    add_mtime(&pairs, entry->mtime);
    if (has_holes) {
        list_extents(layout, &map);
        add_pair(&pairs, "GNU.sparse.major", "1");
        add_pair(&pairs, "GNU.sparse.minor", "0");
        add_pair(&pairs, "GNU.sparse.name", entry->path);
        add_number(&pairs, "GNU.sparse.realsize", layout->size);
    } else if (strlen(entry->path) > sizeof((struct ustar){0}.name)) {
        add_pair(&pairs, "path", entry->path);
    }
    int64_t size = (int64_t)(map.length + pax_padding((int64_t)map.length)) + layout->stream_bytes;
    if (size > MOST_SIZE)
        add_number(&pairs, "size", size);
    if (entry->uid > MOST_ID)
        add_number(&pairs, "uid", (int64_t)entry->uid);
    if (entry->gid > MOST_ID)
        add_number(&pairs, "gid", (int64_t)entry->gid);

    add_ustar(out, 'x', "PaxHeader", &(struct entry){.mode = 0600}, (int64_t)pairs.length);
    add_padded(out, &pairs);
    add_ustar(out, '0', has_holes ? "GNUSparseFile.0/data" : entry->path, entry, size);
    add_padded(out, &map);
}
