#include "hsm/summon.h"

#include "base/dir.h"
#include "hsm/enrol.h"
#include "hsm/fetch.h"
#include "hsm/sight.h"
#include "hsm/window.h"

struct summons {
    struct hsm *hsm;
    struct restore *request;
    struct window *window;
};

static void hear(void *context, const char *path, int64_t size, const struct error *err)
{
    const struct summons *summons = context;
    summons->request->restored += !err;
    summons->request->bytes += err ? 0 : size;
    summons->hsm->mover.files_moved++;
    summons->hsm->mover.bytes_moved += err ? 0 : size;
    outcomes_tell(&summons->request->outcomes, summons->hsm, path, err);
}

static struct window *open_window(struct summons *summons, struct error *err)
{
    return summons->window =
               window_open(&(struct window_plan){summons->hsm, LUSTRE_RESTORE, hear, summons}, err);
}

/* Fails only if no file can be restored. */
static int summon(struct summons *summons, int dir, const char *name, const struct entry *entry,
                  struct error *err)
{
    if (enrol_require_acting(summons->hsm->config, err) < 0)
        return -1;
    int fd = lustre_open_idle(dir, name);
    if (fd >= 0)
        return window_add(summons->window, fd, entry->path, (int64_t)entry->size, err);
    error_sys(err, "cannot open it");
    hear(summons, entry->path, 0, err);
    return 0;
}

/* What is no regular file stays noted: it is a stub, or the filler will say what became of it. */
static int summon_row(void *context, const struct db_value *columns, struct error *err)
{
    struct summons *summons = context;
    struct entry entry = {.path = columns[1].bytes, .target = ""};
    AUTO_FD int place = dir_open_below(fs_root(summons->hsm->fs), entry.path, O_PATH);
    if (place < 0 || entry_stat(place, "", ENTRY_CACHED, &entry) < 0 || !S_ISREG(entry.mode))
        return 0;
    if (db_run(summons->hsm->archive->index, "unwant", DB_ARGS(columns[0]), NULL, NULL, err) < 0)
        return -1;
    return summon(summons, place, "", &entry, err);
}

int summon_wanted(struct hsm *hsm, struct restore *request, struct error *err)
{
    struct summons summons = {hsm, .request = request};
    AUTO(window) window = open_window(&summons, err);
    if (!window || fetch_recall(&(struct fetch){hsm, .query = "versions_to_restore"}, err) < 0 ||
        rows_each(hsm->archive->index, "paths_to_restore", NULL, summon_row, &summons, err) < 0)
        return -1;
    return window_drain(window, err);
}

static int visit(void *context, const struct walk_item *item, struct fs_id id, struct error *err)
{
    struct summons *summons = context;
    struct fs_marker marker;
    int found = S_ISREG(item->entry.mode) ? released_find(summons->hsm->fs, item->dir, item->name,
                                                          &item->entry, &marker, err)
                                          : 0;
    return found <= 0 ? found : summon(summons, item->dir, item->name, &item->entry, err);
}

int summon_below(struct hsm *hsm, struct restore *request, struct error *err)
{
    struct summons summons = {hsm, .request = request};
    AUTO(window) window = open_window(&summons, err);
    for (size_t i = 0; window && i < request->paths->count; i++)
        if (sight_walk_existing(hsm, request->paths->items[i], visit, &summons, err) < 0)
            outcomes_tell(&request->outcomes, hsm, request->paths->items[i], err);
    return window ? window_drain(window, err) : -1;
}
