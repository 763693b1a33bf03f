#include "copytool/packs_restores.h"

#include <sys/param.h>

#include "base/chores.h"
#include "base/clock.h"
#include "base/log.h"
#include "copytool/packs_action.h"
#include "fs/lustre/marker.h"
#include "hsm/shelf.h"
#include "hsm/unpack.h"

/* A reader whose restore is given back gets an error, unless the coordinator retries. */
enum { TEND_MS = 200, GRACE_MS = 3000 };

struct restoring {
    struct restoring *next;
    struct lustre_action *action;
    struct fs_marker marker;
    struct hsm own;
    int64_t told_ms;
};

struct restores {
    const struct config *config;
    const atomic_bool *stop;
    struct shelves *shelves;
    struct chores chores;

    pthread_mutex_t lock;
    struct restoring *moving; /* their actions are the chore's */
    int64_t count;
    int64_t running_ms; /* when it last saw that it was not to stop */
};

static int64_t tend(void *context)
{
    struct restores *restores = context;
    shelves_tidy(restores->shelves);
    HOLD(&restores->lock);
    restores->running_ms = *restores->stop ? restores->running_ms : clock_steady_ms();
    bool must_end = clock_steady_ms() - restores->running_ms > GRACE_MS;
    for (struct restoring *at = restores->moving; at; at = at->next)
        if (must_end ||
            !action_goes_on(at->action, at->own.mover.bytes_moved, at->marker.size, &at->told_ms))
            at->own.mover.cancelled = true;
    return TEND_MS;
}

struct restores *restores_create(const struct config *config, const atomic_bool *stop,
                                 struct error *err)
{
    AUTO(restores) restores = malloc(sizeof(*restores));
    if (!restores) {
        error_memory(err);
        return NULL;
    }
    *restores = (struct restores){config, stop, .lock = PTHREAD_MUTEX_INITIALIZER};
    return (restores->shelves = shelves_create(config, INT64_MAX, err)) &&
                   chores_add(&restores->chores, tend, restores, err) == 0
               ? TAKE(restores)
               : NULL;
}

void restores_destroy(struct restores *restores)
{
    chores_stop(&restores->chores, INT32_MAX);
    cleanup_shelves(&restores->shelves);
    free(restores);
}

static void set_moving(struct restores *restores, struct restoring *restoring, bool is_moving)
{
    int64_t bandwidth = restores->config->mover.bandwidth;
    HOLD(&restores->lock);
    struct restoring **place = &restores->moving;
    while (*place && *place != restoring)
        place = &(*place)->next;
    *place = is_moving ? restoring : restoring->next;
    restores->count += is_moving ? 1 : -1;
    for (struct restoring *at = restores->moving; bandwidth > 0 && at; at = at->next)
        mover_set_bandwidth(&at->own.mover, MAX(bandwidth / restores->count, 1));
}

/* An index that has been open for long may lack the version, or have it in a pack that is gone. */
static int fill(struct restores *restores, struct restoring *restoring, int fd, struct error *err)
{
    for (bool is_last = false;; is_last = true) {
        AUTO(shelf) shelf = shelf_take(restores->shelves, restoring->marker.archive_id, err);
        if (!shelf || shelf_write(shelf, &restoring->marker, fd, &restoring->own, err) == 0)
            return shelf ? 0 : -1;
        if (fetch_is_fatal(err) && err->code != EHOSTUNREACH && err->code != ETIMEDOUT)
            return -1;
        shelf_retire(shelf);
        if (is_last)
            return -1;
        restoring->own.mover.bytes_moved = 0;
        if (ftruncate(fd, 0) < 0)
            return error_sys(err, "cannot empty it for another try");
    }
}

static int read_marker(struct restoring *restoring, struct error *err)
{
    struct lustre_action *action = restoring->action;
    int place = lustre_action_place(action, err);
    if (place < 0)
        return -1;
    int found = lustre_marker_read(place, action->fid, &restoring->marker, err);
    if (found < 0 || (found && restoring->marker.archive_id == action->archive_id))
        return found;
    return error_set(err, ENOKEY,
                     "millrace did not archive it, so another copytool must have had the id %u",
                     action->archive_id);
}

static int restore(struct restores *restores, struct lustre_action *action, struct error *err)
{
    const struct config *config = restores->config;
    struct restoring restoring = {.action = action,
                                  .own = {config, .mover.threads = (int)config->mover.threads},
                                  .told_ms = clock_steady_ms()};
    AUTO_BUFFER layout = {0};
    /* Its size proves nothing: truncate() sets that before it asks for the whole old content. */
    if (read_marker(&restoring, err) < 0 || lustre_action_check_id(action, err) < 0 ||
        lustre_action_remains(action, &layout, err) < 0)
        return -1;
    int fd = lustre_action_begin(action, &layout, err);
    if (fd < 0 || lustre_action_loosen(action, err) < 0)
        return -1;
    set_moving(restores, &restoring, true);
    int result = fill(restores, &restoring, fd, err);
    set_moving(restores, &restoring, false);
    return result;
}

void restores_serve(struct restores *restores, const struct lustre *lustre,
                    struct lustre_action *action)
{
    struct error err;
    if (restore(restores, action, &err) == 0)
        action_conclude(lustre, action, NULL);
    else if (*restores->stop)
        action_return(lustre, action);
    else
        action_conclude(lustre, action, &err);
}
