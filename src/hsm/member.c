#include "hsm/member.h"

#include <string.h>
#include <sys/param.h>

#include "hsm/pax.h"

enum { MOST_THREADS = 8 };

struct member {
    const struct reading *reading;
    struct version version;
    struct checksum checksum;
    struct buffer bytes; /* its header, and then all of a small one */
    struct buffer padding;
    struct buffer extents;
    struct buffer frames;

    /* The parts that are being read side by side. */
    size_t first_part;
    struct buffer raw[MOST_THREADS];
    struct buffer packed[MOST_THREADS];
    struct first_error failure;
};

static void member_free(struct member *member)
{
    buffer_free(&member->bytes);
    buffer_free(&member->padding);
    buffer_free(&member->extents);
    buffer_free(&member->frames);
    for (size_t i = 0; i < MOST_THREADS; i++) {
        buffer_free(&member->raw[i]);
        buffer_free(&member->packed[i]);
    }
}

static int wrap(struct member *member, struct error *err)
{
    static const char zeros[PAX_BLOCK];
    const struct reading *reading = member->reading;
    struct version *version = &member->version;
    AUTO_BUFFER header = {0};
    pax_header(&reading->entry, &reading->layout, version->id.text, &header);
    packer_encode(version->codec, header.data, header.length, &member->bytes);
    packer_encode(version->codec, zeros, pax_padding(reading->layout.stream_bytes),
                  &member->padding);
    layout_format(&reading->layout, &member->extents);
    if (header.failed || member->bytes.failed || member->padding.failed)
        return error_memory(err);
    version->data = version->end = (int64_t)member->bytes.length;
    version->wrapping = checksum_of_wrapping(member->bytes.data, member->bytes.length,
                                             member->padding.data, member->padding.length);
    return 0;
}

/* Appends the part to `out` as it is to be stored. `raw` is room to work in. */
static int encode_part(struct member *member, size_t number, struct buffer *raw, struct buffer *out,
                       struct error *err)
{
    bool compresses = member->version.codec == CODEC_ZSTD;
    struct part part = layout_part(&member->reading->layout, PART_BYTES, number);
    buffer_truncate(raw, 0);
    if (!(part.bytes = buffer_extend(compresses ? raw : out, part.length)))
        return error_memory(err);
    if (reading_part(member->reading, part, &member->checksum, err) < 0)
        return -1;
    if (compresses)
        packer_encode(CODEC_ZSTD, part.bytes, part.length, out);
    member->reading->hsm->mover.bytes_moved += (int64_t)part.length;
    return buffer_check(out, err);
}

static void count_part(struct member *member, size_t stored)
{
    member->version.end += (int64_t)stored;
    if (member->version.codec == CODEC_ZSTD && stored > 0)
        buffer_printf(&member->frames, "%s%zu", member->frames.length ? "," : "", stored);
}

/* All of the file has been read. */
static int conclude(struct member *member, struct error *err)
{
    struct version *version = &member->version;
    struct hex128 checksum = checksum_finish(&member->checksum, version->size);
    if (*version->checksum.text && strcmp(version->checksum.text, checksum.text) != 0)
        return error_set(err, EAGAIN, "it kept changing while it was being read");
    if (member->extents.failed || member->frames.failed || member->bytes.failed)
        return error_memory(err);
    version->checksum = checksum;
    version->end += (int64_t)member->padding.length;
    version->extents = buffer_text(&member->extents);
    version->frames = buffer_text(&member->frames);
    return 0;
}

static size_t room_for(const struct member *member, size_t bytes)
{
    return member->version.codec == CODEC_ZSTD ? 2 * bytes : bytes;
}

static int store_small(struct packer *packer, struct member *member, const struct db_value *note,
                       struct error *err)
{
    const struct reading *reading = member->reading;
    size_t length = (size_t)reading->layout.stream_bytes;
    AUTO_LOAN loan = budget_borrow(&reading->hsm->budget, room_for(member, length));
    /* Room for it all, so that the data is not moved again. */
    size_t header = member->bytes.length;
    buffer_extend(&member->bytes, length + PAX_BLOCK);
    buffer_truncate(&member->bytes, header);
    if (encode_part(member, 0, &member->raw[0], &member->bytes, err) < 0)
        return -1;
    count_part(member, member->bytes.length - header);
    buffer_add(&member->bytes, member->padding.data, member->padding.length);
    if (conclude(member, err) < 0)
        return -1;
    /* Confirming may need a loan of its own. */
    if (reading->has_writer) {
        budget_return(&loan);
        loan = (struct loan){0};
    }
    if (reading_confirm(reading, member->version.checksum, err) < 0)
        return -1;
    return packer_add(packer, member->bytes.data, &member->version, note, err);
}

static void run_part(void *context, size_t i)
{
    struct member *member = context;
    struct error err;
    buffer_truncate(&member->packed[i], 0);
    if (encode_part(member, member->first_part + i, &member->raw[i], &member->packed[i], &err) < 0)
        first_error_keep(&member->failure, &err);
}

static int write_parts(struct member *member, struct pack *pack, struct error *err)
{
    const struct reading *reading = member->reading;
    size_t parts = layout_count_parts(&reading->layout, PART_BYTES);
    size_t width =
        MIN(parts, (size_t)MIN(hsm_part_threads(reading->hsm, reading->fd), MOST_THREADS));
    AUTO_LOAN loan = budget_borrow(&reading->hsm->budget, room_for(member, width * PART_BYTES));
    for (; member->first_part < parts; member->first_part += width) {
        size_t count = MIN(parts - member->first_part, width);
        pool_for(count, (int)count, run_part, member);
        if (first_error_get(&member->failure, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            count_part(member, member->packed[i].length);
            if (pack_write(pack, member->packed[i].data, member->packed[i].length, err) < 0)
                return -1;
        }
    }
    for (size_t i = 0; i < width; i++) {
        buffer_free(&member->raw[i]);
        buffer_free(&member->packed[i]);
    }
    return 0;
}

static int store_large(struct packer *packer, struct member *member, const struct db_value *note,
                       struct error *err)
{
    int64_t stream = member->reading->layout.stream_bytes;
    /* zstd adds less than a hundredth to what it cannot compress. */
    int64_t most = member->version.data + stream + stream / 100 + 2 * PAX_BLOCK;
    AUTO(pack) pack = pack_begin(packer, member->version.codec, most, err);
    if (!pack || pack_write(pack, member->bytes.data, member->bytes.length, err) < 0 ||
        write_parts(member, pack, err) < 0 || conclude(member, err) < 0 ||
        reading_confirm(member->reading, member->version.checksum, err) < 0 ||
        pack_write(pack, member->padding.data, member->padding.length, err) < 0)
        return -1;
    return pack_finish(pack, &member->version, note, err);
}

int member_store(struct packer *packer, const struct reading *reading, struct version version,
                 const struct db_value *note, struct error *err)
{
    __attribute__((cleanup(member_free))) struct member member = {
        .reading = reading,
        .version = {.id = version.id,
                    .size = reading->layout.size,
                    .checksum = version.checksum,
                    .codec = reading->hsm->archive->config->compress ? CODEC_ZSTD : CODEC_TAR,
                    .part = PART_BYTES,
                    .is_sparse = reading->layout.is_sparse}};
    if (wrap(&member, err) < 0)
        return -1;
    return reading->layout.stream_bytes <= PART_BYTES ? store_small(packer, &member, note, err)
                                                      : store_large(packer, &member, note, err);
}
