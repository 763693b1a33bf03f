#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "hsm/filler.h"
#include "hsm/replay.h"
#include "queue/haul.h"

struct unpacking {
    struct hsm *hsm;
    struct fs_marker marker; /* of the request whose hint is being read */
    struct map by_path;
    atomic_bool has_failed_file;
};

static void keep(void *request)
{
}

static int take_hint(void *context, enum record_type type, const struct db_value *columns,
                     struct error *err)
{
    struct unpacking *unpacking = context;
    if (type == RECORD_VERSION) {
        struct version version = version_from(columns);
        memcpy(unpacking->marker.version, version.id.text, sizeof(unpacking->marker.version));
        unpacking->marker.size = version.size;
    }
    return replay_record(unpacking->hsm->archive, type, columns, err);
}

static int want(struct unpacking *unpacking, struct file_request *request, struct error *err)
{
    if (request->outcome != OUTCOME_NONE || map_find(&unpacking->by_path, request->path))
        return 0;
    AUTO_FREE char *hint = strdup(request->hint);
    request->held_as = request->path;
    unpacking->marker = (struct fs_marker){0};
    if (!hint)
        return error_memory(err);
    if (record_parse_all(hint, take_hint, unpacking, err) < 0 ||
        map_add(&unpacking->by_path, request, err) < 0)
        return -1;
    return filler_want_in_turn(
        unpacking->hsm, request->path, &unpacking->marker,
        (struct stub_turn){request->since, request->tries % TRIES_PER_RETURN}, err);
}

static void hear(void *context, const char *path, const struct error *why)
{
    struct unpacking *unpacking = context;
    struct file_request *request = map_find(&unpacking->by_path, path);
    if (!why) {
        request->outcome = OUTCOME_MOVED;
    } else if (why->code == EAGAIN || ((fetch_is_damage(why) || why->code == ENOKEY) &&
                                       request->tries < TRIES_PER_RETURN)) {
        /* Since it was queued, its version may have been moved to another pack, or the file may
         * have been moved or released anew. */
        request->outcome = OUTCOME_AGAIN;
    } else if (filler_is_files_own(why)) {
        file_request_fail(request, why);
        unpacking->has_failed_file = true;
    }
}

int haul_restore(struct hsm *hsm, struct requests *batch, struct error *err)
{
    struct unpacking unpacking = {.hsm = hsm};
    struct restore request = {.outcomes = {hear, &unpacking}, .goes_on_when_full = true};
    AUTO_GUARD guard = GUARD_INIT;
    int result = 0;
    if (geteuid() == 0 && guard_open(&guard, fs_root(hsm->fs), err) < 0 && err->code != ENOTCONN)
        return error_wrap(err, "%s", fs_path(hsm->fs));
    for (size_t i = 0; result == 0 && i < batch->count; i++)
        result = want(&unpacking, batch->items[i], err);
    result = result < 0 ? -1 : filler_run(hsm, &guard, &request, err);
    map_clear(&unpacking.by_path, keep);
    return result < 0 && !hsm->mover.cancelled &&
                   !(unpacking.has_failed_file && filler_is_files_own(err))
               ? -1
               : 0;
}
