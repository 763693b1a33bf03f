#include "hsm/manifest.h"

#include <inttypes.h>
#include <string.h>
#include <zstd.h>

#include "base/path.h"
#include "base/text.h"
#include "hsm/checksum.h"
#include "hsm/frame.h"

#define FIRST_WORD "millrace-manifest\t"
#define LAST_WORD "end\t"

enum { PER_FOLDER = 10000, LAST_LINE_BYTES = sizeof(LAST_WORD) + 32, ZSTD_LEVEL = 1 };

void manifest_free(struct manifest *manifest)
{
    buffer_free(&manifest->records);
}

struct manifest_key manifest_key(int64_t number)
{
    struct manifest_key key;
    snprintf(key.text, sizeof(key.text), MANIFEST_FOLDER "/%08" PRId64 "/%012" PRId64 ".zst",
             number / PER_FOLDER, number);
    return key;
}

int64_t manifest_number(const char *key)
{
    int64_t number = strtoll(path_name(key), NULL, 10);
    return number > 0 && number < INT64_C(1000000000000) &&
                   strcmp(key, manifest_key(number).text) == 0
               ? number
               : 0;
}

int manifest_check_format(const char *digits, struct error *err)
{
    long format = strtol(digits, NULL, 10);
    if (format > ARCHIVE_FORMAT)
        return error_set(err, EPROTO, "a newer millrace wrote it, in format %ld; upgrade this one",
                         format);
    return format == ARCHIVE_FORMAT ? 0 : error_set(err, EBADMSG, "it names no format");
}

static void add_heading(const struct manifest *manifest, struct buffer *text)
{
    AUTO_BUFFER line = {0};
    size_t length = text->length;
    buffer_printf(&line, FIRST_WORD "%d\t%s\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%s\n",
                  ARCHIVE_FORMAT, manifest->archive.text, manifest->number, manifest->base,
                  manifest->time, manifest->previous.text);
    text->failed |= line.failed;
    if (!buffer_extend(text, line.length))
        return;
    memmove(text->data + line.length, text->data, length);
    memcpy(text->data, buffer_text(&line), line.length);
}

int manifest_put(struct store *store, struct manifest *manifest, struct buffer *text,
                 struct error *err)
{
    AUTO_BUFFER packed = {0};
    add_heading(manifest, text);
    manifest->seal = checksum_of_bytes(buffer_text(text), text->length);
    buffer_printf(text, LAST_WORD "%s\n", manifest->seal.text);
    size_t room = ZSTD_compressBound(text->length);
    if (text->failed || !buffer_extend(&packed, room))
        return error_memory(err);
    if (room > LIMIT_MANIFEST_BYTES)
        return error_set(err, EFBIG, "a manifest would be larger than its limit");
    size_t length = ZSTD_compress(packed.data, room, text->data, text->length, ZSTD_LEVEL);
    if (ZSTD_isError(length))
        return error_memory(err);
    buffer_truncate(&packed, length);
    return store_put(store, manifest_key(manifest->number).text, &packed, err);
}

static int unpack(const struct buffer *packed, struct buffer *text, struct error *err)
{
    unsigned long long length = ZSTD_getFrameContentSize(buffer_text(packed), packed->length);
    if (length > LIMIT_MANIFEST_BYTES || length < LAST_LINE_BYTES)
        return error_set(err, EBADMSG, "it is damaged");
    if (!buffer_extend(text, length))
        return error_memory(err);
    return frame_unpack(packed->data, packed->length, text->data, length, err);
}

static int read_heading(char *line, struct manifest *manifest, struct error *err)
{
    const char *fields[6];
    int64_t number;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = line ? strsep(&line, "\t") : "";
    if (strcmp(fields[1], manifest->archive.text) != 0 ||
        !text_to_number(fields[2], INT64_MAX, &number) || number != manifest->number)
        return error_set(err, EBADMSG, "it belongs in another archive, or under another number");
    if (!text_to_number(fields[3], number, &manifest->base) || manifest->base == 0 ||
        !text_to_number(fields[4], INT64_MAX - 1, &manifest->time) || !hex128_is_valid(fields[5]))
        return error_set(err, EBADMSG, "its first line is not valid");
    memcpy(manifest->previous.text, fields[5], sizeof(manifest->previous));
    return 0;
}

static int read_text(const struct buffer *text, struct manifest *manifest, struct error *err)
{
    size_t sealed = text->length - LAST_LINE_BYTES;
    char expected[LAST_LINE_BYTES + 1];
    manifest->seal = checksum_of_bytes(text->data, sealed);
    snprintf(expected, sizeof(expected), LAST_WORD "%s\n", manifest->seal.text);
    if (!text_starts_with(text->data, FIRST_WORD))
        return error_set(err, EBADMSG, "it is damaged");
    if (manifest_check_format(text->data + strlen(FIRST_WORD), err) < 0)
        return -1;
    char *newline = memchr(text->data, '\n', sealed);
    if (!newline || strcmp(text->data + sealed, expected) != 0 ||
        strlen(text->data) != text->length)
        return error_set(err, EBADMSG, "it fails its checksum");
    *newline = '\0';
    buffer_add(&manifest->records, newline + 1, (size_t)(text->data + sealed - newline - 1));
    if (buffer_check(&manifest->records, err) < 0)
        return -1;
    return read_heading(text->data + strlen(FIRST_WORD), manifest, err);
}

int manifest_get(struct store *store, struct manifest *manifest, struct error *err)
{
    AUTO_BUFFER packed = {0};
    AUTO_BUFFER text = {0};
    struct manifest_key key = manifest_key(manifest->number);
    if (store_get(store, key.text, LIMIT_MANIFEST_BYTES, &packed, err) < 0) {
        err->code = err->code == ENOENT || err->code == EFBIG ? EBADMSG : err->code;
        return -1;
    }
    if (unpack(&packed, &text, err) < 0 || read_text(&text, manifest, err) < 0)
        return error_wrap(err, "%s/%s", store_url(store), key.text);
    return 0;
}
