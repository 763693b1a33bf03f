#include "hsm/packer.h"

#include <stdio.h>
#include <string.h>
#include <zstd.h>

#include "base/token.h"
#include "hsm/commit.h"
#include "hsm/pax.h"

enum { NOTES_BYTES = 8 << 20, ZSTD_LEVEL = 3 };

struct pack {
    struct packer *packer;
    enum codec codec;
    char key[64];
    struct upload *upload;
    int64_t length;
    struct row_pile members; /* a version, then its note */
};

struct packer {
    struct archive *archive;
    row_visitor *stored;
    void *context;
    pthread_mutex_t lock;
    struct pack *shared[CODEC_ZSTD + 1];
    struct first_error failure;
};

struct packer *packer_create(struct archive *archive, row_visitor *stored, void *context,
                             struct error *err)
{
    struct packer *packer = malloc(sizeof(*packer));
    if (!packer) {
        error_memory(err);
        return NULL;
    }
    *packer = (struct packer){.archive = archive, .stored = stored, .context = context};
    pthread_mutex_init(&packer->lock, NULL);
    return packer;
}

void packer_destroy(struct packer *packer)
{
    for (size_t i = 0; i < COUNT_OF(packer->shared); i++)
        cleanup_pack(&packer->shared[i]);
    free(packer);
}

bool packer_has_failed(const struct packer *packer)
{
    return packer->failure.claimed;
}

static int give_up(struct packer *packer, const struct error *err)
{
    first_error_keep(&packer->failure, err);
    return -1;
}

/* The first failure itself may be read only once the threads are done. */
static int check(const struct packer *packer, struct error *err)
{
    return packer_has_failed(packer) ? error_set(err, ECANCELED, "it was stopped") : 0;
}

void packer_encode(enum codec codec, const void *bytes, size_t length, struct buffer *out)
{
    if (codec != CODEC_ZSTD || length == 0) {
        buffer_add(out, bytes, length);
        return;
    }
    size_t before = out->length;
    size_t room = ZSTD_compressBound(length);
    char *frame = buffer_extend(out, room);
    size_t used = frame ? ZSTD_compress(frame, room, bytes, length, ZSTD_LEVEL) : 0;
    out->failed |= ZSTD_isError(used);
    buffer_truncate(out, out->failed ? before : before + used);
}

bool packer_is_key(const char *key)
{
    int end = 0;
    sscanf(key, PACK_FOLDER "/%*2[0-9a-f]/%*32[0-9a-f].tar%n", &end);
    return end == strlen(PACK_FOLDER "/xx/.tar") + 32 &&
           (!key[end] || strcmp(key + end, ".zst") == 0);
}

struct pack *pack_begin(struct packer *packer, enum codec codec, int64_t most_bytes,
                        struct error *err)
{
    AUTO(pack) pack = calloc(1, sizeof(*pack));
    if (!pack || check(packer, err) < 0) {
        if (!pack)
            error_memory(err);
        return NULL;
    }
    *pack = (struct pack){.packer = packer, .codec = codec, .members.is_bounded = true};
    struct token first = token_random();
    snprintf(pack->key, sizeof(pack->key), PACK_FOLDER "/%.2s/%s%s.tar%s", first.text, first.text,
             token_random().text, codec == CODEC_ZSTD ? ".zst" : "");
    pack->upload =
        upload_begin(packer->archive->packs, pack->key, most_bytes + PAX_TRAILER_BYTES, err);
    /* A file that is too large for the store says nothing about the others. */
    if (!pack->upload && err->code != EFBIG)
        give_up(packer, err);
    return pack->upload ? TAKE(pack) : NULL;
}

void pack_close(struct pack *pack)
{
    cleanup_upload(&pack->upload);
    row_pile_free(&pack->members);
    free(pack);
}

int pack_write(struct pack *pack, const void *bytes, size_t length, struct error *err)
{
    if (check(pack->packer, err) < 0)
        return -1;
    pack->length += (int64_t)length;
    return upload_write(pack->upload, bytes, length, err) < 0 ? give_up(pack->packer, err) : 0;
}

static int list_member(struct pack *pack, struct version version, int64_t start,
                       const struct db_value *note, struct error *err)
{
    struct db_value columns[ROW_COLUMNS + 1] = {0};
    version.source = "";
    version.key = pack->key;
    version.start += start;
    version.data += start;
    version.end += start;
    version_to(&version, columns);
    for (size_t i = 0; note && note[i].type != DB_END; i++)
        columns[VERSION_COLUMNS + i] = note[i];
    return row_pile_add(&pack->members, columns, err) < 0 ? give_up(pack->packer, err) : 0;
}

static int record_member(void *context, const struct db_value *columns, struct error *err)
{
    const struct packer *packer = context;
    struct version version = version_from(columns);
    /* Every thread may be sealing a pack at once, and none would commit until it was done. */
    if (commit_if_full(packer->archive, err) < 0)
        return -1;
    HOLD(&packer->archive->lock);
    if (commit_add_version(packer->archive, &version, err) < 0)
        return -1;
    return packer->stored ? packer->stored(packer->context, columns + VERSION_COLUMNS, err) : 0;
}

static int record_pack(const struct pack *pack, struct error *err)
{
    struct archive *archive = pack->packer->archive;
    HOLD(&archive->lock);
    return commit_add(
        archive, RECORD_PACK,
        DB_ARGS(db_text(pack->key), db_int(pack->length), db_int(archive->now), db_int(0)), err);
}

static int seal(struct pack *pack, struct error *err)
{
    static const char trailer[PAX_TRAILER_BYTES];
    struct packer *packer = pack->packer;
    AUTO_BUFFER end = {0};
    packer_encode(pack->codec, trailer, sizeof(trailer), &end);
    if (buffer_check(&end, err) < 0 || pack_write(pack, end.data, end.length, err) < 0 ||
        upload_finish(pack->upload, err) < 0 || record_pack(pack, err) < 0 ||
        row_pile_visit(&pack->members, record_member, packer, err) < 0 ||
        commit_if_due(packer->archive, err) < 0)
        return give_up(packer, err);
    return 0;
}

int pack_finish(struct pack *pack, const struct version *version, const struct db_value *note,
                struct error *err)
{
    return list_member(pack, *version, 0, note, err) < 0 ? -1 : seal(pack, err);
}

/* Hands back the pack if it is now full. */
static int append(struct packer *packer, const char *member, const struct version *version,
                  const struct db_value *note, struct pack **full, struct error *err)
{
    int64_t pack_size = packer->archive->config->pack_size;
    HOLD(&packer->lock);
    struct pack **pack = &packer->shared[version->codec == CODEC_ZSTD];
    if (!*pack && !(*pack = pack_begin(packer, version->codec, pack_size + 2 * PART_BYTES, err)))
        return give_up(packer, err);
    if (list_member(*pack, *version, (*pack)->length, note, err) < 0 ||
        pack_write(*pack, member, (size_t)version->end, err) < 0)
        return -1;
    if ((*pack)->length >= pack_size || row_pile_bytes(&(*pack)->members) >= NOTES_BYTES)
        *full = TAKE(*pack);
    return 0;
}

int packer_add(struct packer *packer, const char *member, const struct version *version,
               const struct db_value *note, struct error *err)
{
    AUTO(pack) full = NULL;
    if (append(packer, member, version, note, &full, err) < 0)
        return -1;
    return full ? seal(full, err) : 0;
}

int packer_flush(struct packer *packer, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(packer->shared); i++) {
        AUTO(pack) pack = TAKE(packer->shared[i]);
        if (pack && seal(pack, err) < 0)
            break;
    }
    return first_error_get(&packer->failure, err);
}
