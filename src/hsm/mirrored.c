#include "hsm/mirrored.h"

#include <string.h>

/* The sizes of the manifests from `first` to `last` in one store. 0: it has none of that number. */
struct sizes {
    int64_t first;
    int64_t last;
    int64_t *of;
    bool has_later;
};

static void sizes_free(struct sizes *sizes)
{
    free(sizes->of);
}

#define AUTO_SIZES __attribute__((cleanup(sizes_free))) struct sizes

static int take_size(void *context, const struct store_object *object, struct error *err)
{
    struct sizes *sizes = context;
    int64_t number = manifest_number(object->key);
    if (number > sizes->last)
        sizes->has_later = true;
    else if (number >= sizes->first)
        sizes->of[number - sizes->first] = object->size;
    return 0;
}

static int list_sizes(const struct archive *archive, struct store *store, struct sizes *sizes,
                      struct error *err)
{
    const struct position *position = &archive->position;
    sizes->last = position->number;
    sizes->first = position->lost > 0 ? position->number + 1 : position->base;
    if (!(sizes->of = calloc((size_t)(sizes->last + 2 - sizes->first), sizeof(*sizes->of))))
        return error_memory(err);
    return store_list(store, MANIFEST_FOLDER, manifest_key(sizes->first - 1).text, take_size, sizes,
                      err);
}

static int check_label(const struct archive *archive, struct error *err)
{
    AUTO_BUFFER label = {0};
    if (store_get(archive->packs, ARCHIVE_LABEL, ARCHIVE_LABEL_BYTES, &label, err) < 0)
        return -1;
    if (!strstr(buffer_text(&label), archive->id.text))
        return error_set(err, ESTALE,
                         "%s holds another archive than %s; check the url, and what is mounted",
                         store_url(archive->packs), store_url(archive->manifests));
    return 0;
}

static int refuse_stranger(const struct archive *archive, struct error *err)
{
    if (check_label(archive, err) < 0)
        return -1;
    return error_set(err, ESTALE,
                     "%s has manifests that %s lacks; stop any second writer, and copy them there",
                     store_url(archive->packs), store_url(archive->manifests));
}

/* Returns 1 if the copy is missing or damaged. */
static int check_copy(const struct archive *archive, int64_t number, struct error *err)
{
    AUTO_MANIFEST copy = {.archive = archive->id, .number = number};
    AUTO_MANIFEST original = {.archive = archive->id, .number = number};
    if (manifest_get(archive->packs, &copy, err) < 0)
        return err->code == EBADMSG ? 1 : -1;
    if (manifest_get(archive->manifests, &original, err) < 0)
        return err->code == EBADMSG ? 0 : -1;
    return strcmp(copy.seal.text, original.seal.text) == 0 ? 0 : refuse_stranger(archive, err);
}

int64_t mirrored_check(struct archive *archive, bool reads_all, struct error *err)
{
    AUTO_SIZES copies = {0};
    AUTO_SIZES originals = {0};
    if (archive->manifests == archive->packs)
        return 0;
    if (list_sizes(archive, archive->packs, &copies, err) < 0)
        return err->code == EOPNOTSUPP ? 0 : -1;
    if (copies.has_later)
        return refuse_stranger(archive, err);
    if (list_sizes(archive, archive->manifests, &originals, err) < 0)
        return -1;
    int64_t harmed = 0;
    for (int64_t i = 0; i <= copies.last - copies.first; i++) {
        struct error why;
        bool is_to_come = copies.of[i] == 0 && copies.first + i > archive->position.mirrored;
        if (is_to_come || (copies.of[i] == originals.of[i] && !reads_all))
            continue;
        int is_harmed = check_copy(archive, copies.first + i, &why);
        if (is_harmed < 0) {
            *err = why;
            return -1;
        }
        if (is_harmed && harmed++ == 0 && check_label(archive, err) < 0)
            return -1;
        if (is_harmed)
            report(&archive->warnings, "%s; verify restates it from the index_url", why.text);
    }
    return harmed;
}
