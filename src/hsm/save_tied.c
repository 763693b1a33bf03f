/* Saves a file by tying it to a plain copy. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/files.h"
#include "hsm/save_matter.h"

static bool is_same_inode(const struct copies *copies, const char *key, const struct entry *entry)
{
    struct entry copy;
    return copies->dir >= 0 && entry_stat_below(copies->dir, key, ENTRY_CACHED, &copy) == 0 &&
           copy.dev == entry->dev && copy.ino == entry->ino;
}

/* Fills in the version's checksum. */
static int compare(const struct matter *matter, const struct reading *reading, const char *key,
                   struct version *version, struct error *err)
{
    const struct copies *copies = matter->saver->copies;
    AUTO_BUFFER fetched = {0};
    if (db_run(matter->archive->index, "fetched_checksum", DB_ARGS(db_text(key)), db_take_bytes,
               &fetched, err) < 0 ||
        (fetched.length > 0 && reading_checksum(reading, NULL, &version->checksum, err) < 0))
        return -1;
    if (fetched.length > 0 && strcmp(fetched.data, version->checksum.text) == 0)
        return 0;
    int64_t size = store_size(copies->store, key, err);
    if (size < 0 && err->code == ENOENT)
        err->code = ENOKEY;
    AUTO(download) copy = size < 0 ? NULL : download_open(copies->store, key, err);
    if (!copy)
        return -1;
    if (is_same_inode(copies, key, &reading->entry))
        error_set(err, EINVAL, "that is the same file, not a copy");
    else if (size != version->size)
        error_set(err, EBADMSG, "their sizes differ");
    else if (reading_checksum(reading, copy, &version->checksum, err) == 0)
        return 0;
    return error_wrap(err, "it is not tied to %s/%s", store_url(copies->store), key);
}

static char *find_key(const struct matter *matter, struct error *err)
{
    const struct copies *copies = matter->saver->copies;
    AUTO_BUFFER key = {0};
    if (!copies->is_by_fid)
        return path_join(copies->key, path_below(copies->path, matter->seen->entry.path), err);
    int found = db_run(matter->archive->index, "copy_of", DB_ARGS(db_text(matter->node.file.text)),
                       db_take_bytes, &key, err);
    if (found == 0)
        error_set(err, ENODATA, "%s has no uncompressed copy whose name ends in %s",
                  store_url(copies->store), lustre_fid_show(matter->seen->id).text);
    return found > 0 ? text_format(err, "%s", key.data) : NULL;
}

int save_tied(struct matter *matter, const struct reading *reading, struct version version,
              struct error *err)
{
    const struct copies *copies = matter->saver->copies;
    AUTO_FREE char *key = find_key(matter, err);
    AUTO_FREE char *full_key = key ? path_join(copies->folder, key, err) : NULL;
    version = version_of_plain(version.id, copies->source, full_key, reading->layout.size);
    version.is_sparse = layout_has_holes(&reading->layout);
    if (!full_key || compare(matter, reading, key, &version, err) < 0)
        return err->code == ENOKEY && !copies->is_required ? 0 : -1;
    if (reading_confirm(reading, version.checksum, err) < 0)
        return -1;
    return matter_record_copy(matter, &version, err);
}
