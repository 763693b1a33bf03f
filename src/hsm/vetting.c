#include "hsm/vetting.h"

#include <string.h>

#include "fs/lustre/hsm.h"
#include "hsm/fetch.h"
#include "hsm/reading.h"
#include "hsm/state.h"

static int refuse_state(int state, struct error *err)
{
    return error_set(err, ENODATA, "%s; run millrace archive first",
                     state == CATALOG_NEW     ? "it is not archived"
                     : state == CATALOG_DIRTY ? "it has changed since it was archived"
                                              : "its copy is damaged");
}

static int require_content(const struct reading *reading, const struct version *version,
                           struct error *err)
{
    struct hex128 checksum;
    if (reading_checksum(reading, NULL, &checksum, err) < 0 ||
        reading_confirm(reading, checksum, err) < 0)
        return -1;
    return strcmp(checksum.text, version->checksum.text) == 0 ? 0
                                                              : refuse_state(CATALOG_DIRTY, err);
}

/* With a writer, stores through a mapping could follow the reading and leave no trace. */
static int compare(struct hsm *hsm, const struct walk_item *item, const struct version *version,
                   struct entry *entry, struct error *err)
{
    AUTO_READING reading = READING_INIT;
    if (reading_open(&reading, hsm, item->dir, item->name, &item->entry, err) < 0)
        return -1;
    if (reading.has_writer)
        return error_set(err, EBUSY, "it is in use");
    *entry = reading.entry;
    return require_content(&reading, version, err);
}

static int ask_store(struct store *store, const struct version *version, struct vetted_pack *pack,
                     struct error *err)
{
    if ((pack->size = store_size(store, version->key, err)) < 0 && err->code == EOPNOTSUPP)
        pack->size = INT64_MAX;
    if (pack->size < 0)
        return err->code == ENOENT ? 0 : -1;
    int is_confirmed = store_confirm(store, version->key, err);
    pack->is_confirmed = is_confirmed > 0;
    return is_confirmed < 0 ? -1 : 0;
}

static int check_pack(struct vetting *vetting, const struct version *version, struct error *err)
{
    struct vetted_pack asked = {.key_hash = checksum_of_bytes(version->key, strlen(version->key))};
    struct vetted_pack *pack =
        &vetting->packs[strtoul(asked.key_hash.text + 28, NULL, 16) % VETTED_PACKS];
    HOLD(&vetting->lock);
    if (strcmp(pack->key_hash.text, asked.key_hash.text) != 0) {
        if (ask_store(vetting->hsm->archive->packs, version, &asked, err) < 0)
            return -1;
        *pack = asked;
    }
    if (pack->size < version->end)
        return error_set(err, ENODATA, "its copy in %s is %s; run millrace verify", version->key,
                         pack->size < 0 ? "missing" : "truncated");
    return pack->is_confirmed ? 0
                              : error_set(err, EINPROGRESS,
                                          "confirm_command has not yet accepted %s", version->key);
}

static int read_back(void *context, const struct fetched *fetched, struct error *err)
{
    return fetched_write(fetched, -1, err);
}

/* With `is_compared`, an adopted copy was read a moment ago. */
static int check_copy(struct vetting *vetting, const struct version *version, bool is_compared,
                      struct error *err)
{
    struct fetch fetch = {vetting->hsm, "version_by_id", DB_ARGS(db_text(version->id.text)),
                          .threads = 1, .take = read_back};
    /* An adopted file is not millrace's, and may have been changed since. */
    bool is_adopted = version->codec == CODEC_PLAIN;
    if (!is_adopted && check_pack(vetting, version, err) < 0)
        return -1;
    if (is_adopted && !*version->source &&
        store_confirm(vetting->hsm->archive->packs, version->key, err) <= 0)
        return error_wrap(err, "its copy is not confirmed");
    return ((is_adopted && !is_compared) || vetting->reads_back) && fetch_all(&fetch, err) < 0
               ? error_wrap(err, "its copy cannot be read back")
               : 0;
}

static int find_version(struct archive *archive, const char *id, struct row *row, struct error *err)
{
    int found = names_version(archive, id, row, err);
    if (found < 0)
        return -1;
    return found && !version_from(row->at).is_damaged ? 0 : refuse_state(CATALOG_LOST, err);
}

int vetting_check_copy(struct vetting *vetting, const struct fs_marker *marker, struct error *err)
{
    AUTO_ROW row = {0};
    if (find_version(vetting->hsm->archive, marker->version, &row, err) < 0)
        return -1;
    struct version version = version_from(row.at);
    return check_copy(vetting, &version, false, err);
}

struct fs_marker vetting_marker(const struct archive *archive, const struct version *version)
{
    struct fs_marker marker = {(uint32_t)archive->config->id, .size = version->size};
    memcpy(marker.version, version->id.text, sizeof(marker.version));
    memcpy(marker.checksum, version->checksum.text, sizeof(marker.checksum));
    return marker;
}

static int compare_open(struct hsm *hsm, int fd, struct fs_id id, const struct node *node,
                        const struct version *version, uint64_t *data_version, struct error *err)
{
    AUTO_READING reading = READING_INIT;
    struct lustre_state state;
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (state.flags & LUSTRE_RELEASED)
        return error_set(err, EALREADY, "it has been released meanwhile");
    if (reading_reopen(&reading, hsm, fd, err) < 0)
        return -1;
    *data_version = reading.data_version;
    if (require_content(&reading, version, err) == 0)
        return 0;
    if (err->code == ENODATA && node_is_current(node, id, &reading.entry))
        err->code = EILSEQ;
    return -1;
}

int vetting_check_open(struct vetting *vetting, int fd, struct fs_id id, struct fs_marker *marker,
                       uint64_t *data_version, struct error *err)
{
    struct archive *archive = vetting->hsm->archive;
    struct entry entry = ENTRY_NONE;
    AUTO_KNOWN known = {0};
    AUTO_ROW row = {0};
    int found = names_node_of(archive, id, &known, err);
    if (found <= 0)
        return found < 0 ? -1 : refuse_state(CATALOG_NEW, err);
    if (lustre_data_version(fd, data_version, err) < 0)
        return -1;
    if (entry_stat(fd, "", ENTRY_CACHED, &entry) < 0)
        return error_sys(err, "cannot examine it");
    bool is_proven = reading_proves(*data_version, &entry, &known.node);
    if (!entry_looks_same(&entry, &known.node.entry))
        return refuse_state(CATALOG_DIRTY, err);
    if (find_version(archive, known.node.version.text, &row, err) < 0)
        return -1;
    struct version version = version_from(row.at);
    *marker = vetting_marker(archive, &version);
    if (check_copy(vetting, &version, known.node.since == archive->now, err) < 0)
        return -1;
    return is_proven ? 0
                     : compare_open(vetting->hsm, fd, id, &known.node, &version, data_version, err);
}

int vetting_check(struct vetting *vetting, const struct walk_item *item, struct fs_id id,
                  struct vetted *vetted, struct error *err)
{
    struct archive *archive = vetting->hsm->archive;
    AUTO_KNOWN known = {0};
    AUTO_ROW row = {0};
    bool is_unsure;
    int state = hsm_look_up(archive, id, &item->entry, &known, &is_unsure, err);
    if (state != CATALOG_ARCHIVED)
        return state < 0 ? -1 : refuse_state(state, err);
    if (find_version(archive, known.node.version.text, &row, err) < 0)
        return -1;
    struct version version = version_from(row.at);
    *vetted = (struct vetted){item->entry, known.node.id, vetting_marker(archive, &version)};
    if (check_copy(vetting, &version, false, err) < 0)
        return -1;
    return is_unsure ? compare(vetting->hsm, item, &version, &vetted->entry, err) : 0;
}
