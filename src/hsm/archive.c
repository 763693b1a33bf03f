#include "hsm/archive.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/token.h"
#include "hsm/mirrored.h"
#include "hsm/replay.h"

enum { INDEX_FORMAT = 1, PATIENCE_MS = 1000 };

extern const char archive_sql[];

static int read_label(struct store *store, struct hex128 *id, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (store_get(store, ARCHIVE_LABEL, ARCHIVE_LABEL_BYTES, &text, err) < 0)
        return err->code != ENOENT
                   ? -1
                   : error_set(
                         err, ENOENT,
                         "there is no archive at %s; mount it, or make one with millrace init",
                         store_url(store));
    bool is_label = text_starts_with(buffer_text(&text), ARCHIVE_LABEL "\t");
    if (is_label && manifest_check_format(text.data + sizeof(ARCHIVE_LABEL), err) < 0)
        return error_wrap(err, "%s", store_url(store));
    const char *tab = is_label ? strchr(text.data + sizeof(ARCHIVE_LABEL), '\t') : NULL;
    snprintf(id->text, sizeof(id->text), "%s", tab ? tab + 1 : "");
    if (!hex128_is_valid(id->text))
        return error_set(err, EBADMSG, "%s/" ARCHIVE_LABEL " is damaged", store_url(store));
    return 0;
}

static int refuse_manifest(void *context, const struct store_object *object, struct error *err)
{
    return error_set(err, EEXIST,
                     "there are manifests, but no " ARCHIVE_LABEL " beside their folder; "
                     "its one line is that name, 1 and the id in any manifest");
}

/* Reading the label of a store that is offline could wait for a tape. */
static int look_for_label(struct store *packs, struct error *err)
{
    return store_size(packs, ARCHIVE_LABEL, err) >= 0 ? 1 : err->code == ENOENT ? 0 : -1;
}

int archive_create(const struct archive_config *config, struct error *err)
{
    struct hex128 id;
    AUTO(store) packs = store_open(config->url, config, true, err);
    AUTO(store) own =
        packs && config->index_url ? store_open(config->index_url, config, true, err) : NULL;
    struct store *manifests = config->index_url ? own : packs;
    if (!manifests || read_label(manifests, &id, err) == 0)
        return manifests ? 0 : -1;
    if (err->code != ENOENT ||
        store_list(manifests, MANIFEST_FOLDER, "", refuse_manifest, NULL, err) < 0)
        return -1;
    AUTO_BUFFER label = {0};
    if (own && look_for_label(packs, err) == 1) {
        /* Either an earlier try got this far, or it is another archive's place. */
        if (store_list(packs, MANIFEST_FOLDER, "", refuse_manifest, NULL, err) < 0)
            return error_set(err, EEXIST,
                             "%s holds an archive; copy its " ARCHIVE_LABEL " and " MANIFEST_FOLDER
                             " to %s",
                             config->url, config->index_url);
        if (store_get(packs, ARCHIVE_LABEL, ARCHIVE_LABEL_BYTES, &label, err) < 0)
            return -1;
    } else {
        buffer_printf(&label, ARCHIVE_LABEL "\t%d\t%s%s\n", ARCHIVE_FORMAT, token_random().text,
                      token_random().text);
        if (own && store_put(packs, ARCHIVE_LABEL, &label, err) < 0)
            return -1;
    }
    return store_put(manifests, ARCHIVE_LABEL, &label, err) < 0 ? -1 : 1;
}

static int open_stores(struct archive *archive, struct error *err)
{
    const struct archive_config *config = archive->config;
    if (!(archive->packs = store_open(config->url, config, false, err)))
        return -1;
    archive->manifests =
        config->index_url ? store_open(config->index_url, config, false, err) : archive->packs;
    if (!archive->manifests || read_label(archive->manifests, &archive->id, err) < 0)
        return -1;
    int found = config->index_url ? look_for_label(archive->packs, err) : 1;
    if (found == 0)
        return error_set(err, ENOENT, "there is no archive at %s; is it mounted?", config->url);
    return found < 0 && err->code != EOPNOTSUPP ? -1 : 0;
}

int archive_probe(const struct archive_config *config, struct error *err)
{
    struct archive archive = {.config = config};
    int result = open_stores(&archive, err);
    if (archive.manifests != archive.packs)
        cleanup_store(&archive.manifests);
    cleanup_store(&archive.packs);
    return result;
}

static int open_index(struct archive *archive, struct error *err)
{
    const char *const endings[] = {"db-wal", "db-shm", "db"};
    char name[64];
    snprintf(name, sizeof(name), "%s.db", archive->id.text);
    if (!archive->index)
        archive->index = db_open(archive->dir, name, archive_sql, INDEX_FORMAT, err);
    if (archive->index || err->code != EBADMSG || archive->lock_fd < 0)
        return archive->index ? 0 : -1;
    report(&archive->warnings, "the archive's index is damaged, and is rebuilt: %s", err->text);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        snprintf(name, sizeof(name), "%s.%s", archive->id.text, endings[i]);
        io_unlink(archive->dir, name, 0);
    }
    return (archive->index = db_open(archive->dir, name, archive_sql, INDEX_FORMAT, err)) ? 0 : -1;
}

/* Returns 1 if whoever holds the lock has brought the index up to `wanted`. */
static int is_ready(struct archive *archive, int64_t *wanted, struct error *err)
{
    char name[64];
    snprintf(name, sizeof(name), "%s.db-wal", archive->id.text);
    if (!file_exists(archive->dir, name))
        return 0;
    if (open_index(archive, err) < 0 || replay_load_position(archive, err) < 0 ||
        (*wanted < 0 && (*wanted = replay_find_last(archive, err)) < 0))
        return -1;
    return archive->position.number >= *wanted;
}

/* Leaves the lock untaken if a reader can do without it. */
static int take_turn(struct archive *archive, enum archive_access access, struct error *err)
{
    char name[64], sign[64];
    snprintf(name, sizeof(name), "%s.lock", archive->id.text);
    snprintf(sign, sizeof(sign), "%s.waiting", archive->id.text);
    if (access == ARCHIVE_WRITE_IF_FREE && file_has_lockers(archive->dir, sign))
        return error_set(err, EWOULDBLOCK, "another millrace is waiting for it");
    AUTO_FD int waiting = -1;
    int64_t patient_until = clock_steady_ms() + PATIENCE_MS;
    for (int64_t pause = 5, wanted = -1;; clock_back_off(&pause, 500)) {
        archive->lock_fd = file_lock(archive->dir, name, LOCK_EX | LOCK_NB, err);
        if (archive->lock_fd >= 0 || err->code != EWOULDBLOCK || access == ARCHIVE_WRITE_IF_FREE)
            return archive->lock_fd < 0 ? -1 : 0;
        int ready = access == ARCHIVE_READ ? is_ready(archive, &wanted, err) : 0;
        if (ready != 0)
            return ready < 0 ? -1 : 0;
        if (waiting < 0 && (waiting = file_lock(archive->dir, sign, LOCK_SH, err)) < 0)
            return -1;
        if (clock_steady_ms() > patient_until) {
            report(&archive->warnings, "waiting for another millrace that is writing to %s",
                   archive->config->url);
            patient_until = INT64_MAX;
        }
    }
}

int archive_require_whole(const struct archive *archive, struct error *err)
{
    if (archive->position.lost == 0 && !archive->has_bad_end)
        return 0;
    return error_set(err, EBADMSG, "%s has a damaged or missing manifest; run millrace verify",
                     store_url(archive->manifests));
}

static int attach(struct archive *archive, const char *index_dir, enum archive_access access,
                  struct error *err)
{
    if (open_stores(archive, err) < 0 || (archive->dir = dir_open_private(index_dir, err)) < 0 ||
        take_turn(archive, access, err) < 0 || open_index(archive, err) < 0 ||
        (archive->lock_fd >= 0 && replay_catch_up(archive, err) < 0))
        return -1;
    if (db_script(archive->index, "begin", err) < 0 || replay_load_position(archive, err) < 0 ||
        db_run(archive->index, "last_node", NULL, db_take_int, &archive->last_node, err) < 0)
        return -1;
    if (access == ARCHIVE_READ)
        close_fd(&archive->lock_fd);
    if ((access == ARCHIVE_WRITE || access == ARCHIVE_WRITE_IF_FREE) &&
        (archive_require_whole(archive, err) < 0 || mirrored_check(archive, false, err) < 0))
        return -1;
    archive->now = MAX(clock_wall_ns(), archive->position.time + 1);
    archive->committed_ms = clock_steady_ms();
    return 0;
}

static struct archive *create(const struct archive_config *config, struct reporter warnings,
                              struct error *err)
{
    struct archive *archive = malloc(sizeof(*archive));
    if (!archive) {
        error_memory(err);
        return NULL;
    }
    *archive = (struct archive){.config = config, .warnings = warnings, .dir = -1, .lock_fd = -1};
    pthread_mutex_init(&archive->lock, NULL);
    return archive;
}

struct archive *archive_open(const struct archive_config *config, const char *index_dir,
                             enum archive_access access, struct reporter warnings,
                             struct error *err)
{
    AUTO(archive) archive = create(config, warnings, err);
    return !archive || attach(archive, index_dir, access, err) < 0 ? NULL : TAKE(archive);
}

struct archive *archive_open_detached(const struct archive_config *config, struct reporter warnings,
                                      struct error *err)
{
    AUTO(archive) archive = create(config, warnings, err);
    if (!archive || open_stores(archive, err) < 0 ||
        !(archive->index = db_open(-1, NULL, archive_sql, INDEX_FORMAT, err)) ||
        db_script(archive->index, "begin", err) < 0)
        return NULL;
    archive->is_detached = true;
    return TAKE(archive);
}

void archive_close(struct archive *archive)
{
    cleanup_db(&archive->index);
    if (archive->manifests != archive->packs)
        cleanup_store(&archive->manifests);
    cleanup_store(&archive->packs);
    close_fd(&archive->lock_fd);
    close_fd(&archive->dir);
    buffer_free(&archive->pending);
    free(archive);
}
