#include "hsm/shelf.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "hsm/names.h"
#include "hsm/unpack.h"

enum { IDLE_MS = 60000, KEPT_OBJECTS = 4 };

/* An object that is being read. */
struct volume {
    struct volume *next; /* the last used first */
    char *source;
    char *key;
    int readers;
    bool has_failed;     /* a download keeps its first failure */
    struct store *store; /* NULL: the archive's own */
    struct download *download;
};

struct shelf {
    struct shelves *shelves;
    int64_t opened_ms;
    _Atomic int64_t used_ms;
    atomic_int references;
    atomic_bool is_retired;
    struct hsm hsm;
    struct vetting vetting;

    pthread_mutex_t lock;
    struct volume *volumes;
};

/* Opening one archive may take long, and holds up no other. */
struct place {
    int64_t archive_id;
    pthread_mutex_t lock;
    struct shelf *shelf; /* may be NULL */
};

struct shelves {
    const struct config *config;
    int64_t life_ms;
    size_t count;
    struct place places[];
};

struct shelves *shelves_create(const struct config *config, int64_t life_ms, struct error *err)
{
    size_t count = 0;
    for (const struct archive_config *at = config->archives; at; at = at->next)
        count++;
    struct shelves *shelves = malloc(sizeof(*shelves) + count * sizeof(struct place));
    if (!shelves) {
        error_memory(err);
        return NULL;
    }
    *shelves = (struct shelves){config, .life_ms = life_ms};
    for (const struct archive_config *at = config->archives; at; at = at->next)
        shelves->places[shelves->count++] =
            (struct place){at->id, .lock = PTHREAD_MUTEX_INITIALIZER};
    return shelves;
}

static void volume_close(struct volume *volume)
{
    cleanup_download(&volume->download);
    cleanup_store(&volume->store);
    free(volume->source);
    free(volume->key);
    free(volume);
}

DEFINE_AUTO(volume, volume_close)

/* Closes those that nobody reads, but for the first `kept`. */
static void close_volumes(struct shelf *shelf, int kept)
{
    for (struct volume **at = &shelf->volumes; *at;) {
        struct volume *volume = *at;
        if (volume->readers > 0 || (!volume->has_failed && kept-- > 0)) {
            at = &volume->next;
        } else {
            *at = volume->next;
            volume_close(volume);
        }
    }
}

void shelf_put_back(struct shelf *shelf)
{
    shelf->used_ms = clock_steady_ms();
    if (--shelf->references > 0)
        return;
    close_volumes(shelf, 0);
    hsm_close(&shelf->hsm);
    free(shelf);
}

static void clear(struct place *place)
{
    if (place->shelf)
        shelf_put_back(TAKE(place->shelf));
}

void shelves_destroy(struct shelves *shelves)
{
    for (size_t i = 0; i < shelves->count; i++)
        clear(&shelves->places[i]);
    free(shelves);
}

void shelves_tidy(struct shelves *shelves)
{
    for (struct place *at = shelves->places; at < shelves->places + shelves->count; at++) {
        if (pthread_mutex_trylock(&at->lock) != 0)
            continue;
        if (at->shelf && at->shelf->references == 1 &&
            clock_steady_ms() - at->shelf->used_ms > IDLE_MS)
            clear(at);
        pthread_mutex_unlock(&at->lock);
    }
}

static struct shelf *shelf_open(struct shelves *shelves, const struct archive_config *which,
                                struct error *err)
{
    const struct config *config = shelves->config;
    AUTO(shelf) shelf = malloc(sizeof(*shelf));
    if (!shelf) {
        error_memory(err);
        return NULL;
    }
    *shelf = (struct shelf){shelves, .references = 1,
                            .hsm = {config, log_reporter, .warnings = log_reporter},
                            .vetting.hsm = &shelf->hsm};
    shelf->hsm.mover.threads = (int)config->mover.threads;
    if (hsm_open_unpinned(&shelf->hsm, which, err) < 0 ||
        hsm_open_tree(&shelf->hsm, config->filesystem.path, err) < 0)
        return NULL;
    shelf->opened_ms = clock_steady_ms();
    return TAKE(shelf);
}

struct shelf *shelf_take(struct shelves *shelves, int64_t archive_id, struct error *err)
{
    const struct archive_config *which =
        archive_config_find(shelves->config->archives, archive_id, err);
    if (!which)
        return NULL;
    struct place *place = shelves->places;
    while (place->archive_id != which->id)
        place++;
    HOLD(&place->lock);
    if (place->shelf && (place->shelf->is_retired ||
                         clock_steady_ms() - place->shelf->opened_ms > shelves->life_ms))
        clear(place);
    if (!place->shelf && !(place->shelf = shelf_open(shelves, which, err)))
        return NULL;
    place->shelf->references++;
    return place->shelf;
}

void shelf_retire(struct shelf *shelf)
{
    shelf->is_retired = true;
}

struct vetting *shelf_vetting(struct shelf *shelf)
{
    return &shelf->vetting;
}

int shelf_is_current(struct shelf *shelf, struct error *err)
{
    const struct archive *archive = shelf->hsm.archive;
    /* Where it shares the writer's index, that has moved on since it was opened. */
    int64_t last = 0;
    if (db_run(archive->index, "position", NULL, db_take_int, &last, err) < 0)
        return -1;
    if (store_size(archive->manifests, manifest_key(last + 1).text, err) >= 0)
        return 0;
    return err->code == ENOENT ? 1 : -1;
}

static struct volume *volume_open(const struct archive *archive, const struct version *version,
                                  struct error *err)
{
    AUTO(volume) volume = calloc(1, sizeof(*volume));
    if (!volume) {
        error_memory(err);
        return NULL;
    }
    if (text_replace(&volume->source, version->source, err) < 0 ||
        text_replace(&volume->key, version->key, err) < 0 ||
        (*volume->source &&
         !(volume->store = store_open(volume->source, archive->config, false, err))))
        return NULL;
    volume->download =
        download_open(volume->store ? volume->store : archive->packs, volume->key, err);
    return volume->download ? TAKE(volume) : NULL;
}

static struct volume *borrow(struct shelf *shelf, const struct version *version, struct error *err)
{
    HOLD(&shelf->lock);
    struct volume **at = &shelf->volumes;
    while (*at && ((*at)->has_failed || strcmp((*at)->key, version->key) != 0 ||
                   strcmp((*at)->source, version->source) != 0))
        at = &(*at)->next;
    struct volume *volume = *at ? *at : volume_open(shelf->hsm.archive, version, err);
    if (!volume)
        return NULL;
    *at = volume->next;
    volume->next = shelf->volumes;
    volume->readers++;
    return shelf->volumes = volume;
}

int shelf_write(struct shelf *shelf, const struct fs_marker *marker, int fd, struct hsm *own,
                struct error *err)
{
    AUTO_ROW row = {0};
    int found = names_version(shelf->hsm.archive, marker->version, &row, err);
    if (found <= 0)
        return found < 0 ? -1 : names_no_version(err);
    struct version version = version_from(row.at);
    if (strcmp(version.checksum.text, marker->checksum) != 0 || version.size != marker->size)
        return error_set(err, EBADMSG, "the archive's record of its data is of another file");
    struct volume *volume = borrow(shelf, &version, err);
    if (!volume)
        return -1;
    const struct stretch stretch = {own, .download = volume->download};
    int result = fetched_write(&(struct fetched){version, .stretch = &stretch}, fd, err);
    HOLD(&shelf->lock);
    volume->readers--;
    volume->has_failed = volume->has_failed || (result < 0 && err->code != ECANCELED);
    close_volumes(shelf, KEPT_OBJECTS);
    return result;
}
