#include "queue/lookup.h"
#include "hsm/names.h"

#include <inttypes.h>
#include <string.h>

enum { PACK_NAME_BYTES = 500 };

struct reader {
    struct reader *next;
    struct hsm hsm;
};

struct lookup {
    const struct config *config;
    int64_t archive_id;
    struct reporter warnings;
    pthread_mutex_t lock;
    struct reader *readers;
};

struct lookup *lookup_open(const struct config *config, int64_t archive_id,
                           struct reporter warnings, struct error *err)
{
    struct lookup *lookup = malloc(sizeof(*lookup));
    if (lookup)
        *lookup = (struct lookup){config, archive_id, warnings, PTHREAD_MUTEX_INITIALIZER, NULL};
    else
        error_memory(err);
    return lookup;
}

static void reader_free(struct reader *reader)
{
    hsm_close(&reader->hsm);
    free(reader);
}

DEFINE_AUTO(reader, reader_free)

void lookup_close(struct lookup *lookup)
{
    while (lookup->readers) {
        AUTO(reader) reader = lookup->readers;
        lookup->readers = reader->next;
    }
    free(lookup);
}

void whereabouts_free(struct whereabouts *found)
{
    buffer_free(&found->hint);
    buffer_free(&found->place);
}

struct archive *lookup_archive(struct lookup *lookup, const struct archive_config *which,
                               struct error *err)
{
    HOLD(&lookup->lock);
    for (const struct reader *at = lookup->readers; at; at = at->next)
        if (at->hsm.archive->config == which)
            return at->hsm.archive;
    AUTO(reader) reader = malloc(sizeof(*reader));
    if (!reader) {
        error_memory(err);
        return NULL;
    }
    *reader = (struct reader){lookup->readers, {lookup->config, .warnings = lookup->warnings}};
    if (hsm_open_unpinned(&reader->hsm, which, err) < 0)
        return NULL;
    lookup->readers = TAKE(reader);
    return lookup->readers->hsm.archive;
}

/* The mover finds the record by the stub's id. */
static int describe_stub(struct archive *archive, const struct entry *stub, struct fs_id id,
                         const struct fs_marker *marker, struct buffer *hint, struct error *err)
{
    AUTO_KNOWN known = {0};
    struct db_value columns[NODE_COLUMNS + 1];
    if (released_vouch(archive, stub, id, marker, &known, err) < 0)
        return -1;
    known.node.file = fs_id_show(id);
    node_to(&known.node, columns);
    record_format(RECORD_NODE, columns, hint);
    return 0;
}

/* Lustre's coordinator finds such a file's copytool, so any archive's lane will do. */
static int place_foreign(const struct lookup *lookup, const struct entry *entry,
                         struct whereabouts *found, struct error *err)
{
    found->archive_id = lookup->archive_id ? lookup->archive_id : lookup->config->archives->id;
    found->size = (int64_t)entry->size;
    buffer_printf(&found->place, "//%0*" PRIx64, PLACE_OFFSET_DIGITS, entry->ino);
    buffer_extend(&found->hint, 1);
    buffer_truncate(&found->hint, 0);
    return buffer_check(&found->hint, err) < 0 ? -1 : buffer_check(&found->place, err);
}

int lookup_find(struct lookup *lookup, const struct entry *entry, struct fs_id id,
                const struct fs_marker *marker, struct whereabouts *found, struct error *err)
{
    if (!*marker->version)
        return place_foreign(lookup, entry, found, err);
    const struct archive_config *which =
        marker->archive_id == 0
            ? NULL
            : archive_config_find(lookup->config->archives, marker->archive_id, err);
    if (!which || (lookup->archive_id && lookup->archive_id != which->id))
        return error_set(err, EXDEV, "its data is in the archive with id %u", marker->archive_id);
    found->archive_id = which->id;
    struct archive *archive = lookup_archive(lookup, which, err);
    if ((found->lacks_archive = !archive))
        return -1;
    AUTO_ROW row = {0};
    int is_known = names_version(archive, marker->version, &row, err);
    if (is_known <= 0)
        return is_known < 0 ? -1 : names_no_version(err);
    struct version version = version_from(row.at);
    found->size = version.size;
    record_format(RECORD_VERSION, row.at, &found->hint);
    buffer_printf(&found->place, "%.*s/%.*s/%0*" PRIx64, PACK_NAME_BYTES, version.source,
                  PACK_NAME_BYTES, version.key, PLACE_OFFSET_DIGITS, (uint64_t)version.start);
    if (S_ISLNK(entry->mode) && describe_stub(archive, entry, id, marker, &found->hint, err) < 0)
        return -1;
    return buffer_check(&found->hint, err) < 0 ? -1 : buffer_check(&found->place, err);
}
