#include "hsm/window.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

/* A coordinator that runs dry sleeps for a second, so some rounds always wait. */
enum { ROUNDS = 8, MOST_FILES = 256 };
enum { LONGEST_PAUSE_MS = 50, SURVEY_MS = 1000, QUIET_MS = 30000 };
/* By default Lustre itself gives up on a silent copytool after an hour. */
enum { SLOWEST_BYTES_PER_MS = 10000, LONGEST_READ_MS = 3600000 };
/* Lustre drops a request unsaid if it does not suit the flags when its turn comes. */
enum { SENDINGS = 2 };

struct pane {
    int fd;
    struct fs_id fid;
    char *path;
    int64_t size;
    int sendings;
    bool is_sent;
};

struct window {
    struct window_plan plan;
    size_t room;
    pthread_mutex_t lock;
    int64_t moved_ms; /* when a file was last done */
    int64_t surveyed_ms;
    bool has_warned;
    struct error failure;
    size_t count;
    struct pane panes[MOST_FILES]; /* the oldest first */
};

struct window *window_open(const struct window_plan *plan, struct error *err)
{
    struct window *window = calloc(1, sizeof(*window));
    if (!window) {
        error_memory(err);
        return NULL;
    }
    window->plan = *plan;
    window->room = (size_t)MIN(MAX(plan->hsm->config->lustre.max_requests, 1) * ROUNDS, MOST_FILES);
    pthread_mutex_init(&window->lock, NULL);
    return window;
}

static void pane_free(struct pane *pane)
{
    close_fd(&pane->fd);
    free(pane->path);
}

void window_close(struct window *window)
{
    for (size_t i = 0; i < window->count; i++)
        pane_free(&window->panes[i]);
    free(window);
}

static void conclude(struct window *window, size_t i, const struct error *err)
{
    struct pane pane = window->panes[i];
    memmove(window->panes + i, window->panes + i + 1, (--window->count - i) * sizeof(pane));
    /* Whoever hears of it may release it. */
    close_fd(&pane.fd);
    window->plan.hear(window->plan.context, pane.path, pane.size, err);
    window->moved_ms = clock_steady_ms();
    pane_free(&pane);
}

static int request(const struct window *window, const struct fs_id fids[], size_t count,
                   struct error *err)
{
    const struct hsm *hsm = window->plan.hsm;
    int64_t id = window->plan.verb == LUSTRE_ARCHIVE ? hsm->archive->config->id : 0;
    return lustre_request(fs_lustre(hsm->fs), window->plan.verb, (uint32_t)id, fids, count, err);
}

/* One file that Lustre refuses ends a request, so then each is sent alone. */
static int send_all(struct window *window, struct error *err)
{
    struct fs_id fids[MOST_FILES];
    size_t count = 0;
    for (size_t i = 0; i < window->count; i++)
        if (!window->panes[i].is_sent)
            fids[count++] = window->panes[i].fid;
    bool has_failed = count > 0 && request(window, fids, count, err) < 0;
    for (size_t i = 0; i < window->count;) {
        struct pane *pane = &window->panes[i];
        if (pane->is_sent || !has_failed || request(window, &pane->fid, 1, err) == 0) {
            pane->sendings += !pane->is_sent;
            pane->is_sent = true;
            i++;
        } else if (err->code == ENOTCONN) {
            return -1;
        } else {
            conclude(window, i, err);
        }
    }
    return 0;
}

static int is_done(const struct window *window, const struct pane *pane, struct error *err)
{
    struct lustre_state state;
    if (lustre_state_get(pane->fd, &state, err) < 0)
        return -1;
    return window->plan.verb == LUSTRE_RESTORE ? !(state.flags & LUSTRE_RELEASED)
                                               : lustre_state_is_clean(state);
}

/* Returns 1 if it is done. Asking what is pending makes the MDT read its whole queue. */
static int look_at(const struct window *window, struct pane *pane, bool is_survey,
                   struct error *err)
{
    int done = is_done(window, pane, err);
    if (done != 0 || !is_survey)
        return done;
    int pending = lustre_pending(pane->fd, err);
    if (pending != 0 || (done = is_done(window, pane, err)) != 0)
        return pending < 0 ? -1 : done;
    pane->is_sent = false;
    return pane->sendings < SENDINGS
               ? 0
               : error_set(err, EREMOTEIO, "Lustre's copytool has failed on it; its log says why");
}

/* Files are mostly done in order, so the others are looked at only when the oldest is slow. */
static void collect(struct window *window)
{
    struct error err;
    bool is_survey = clock_steady_ms() - MAX(window->moved_ms, window->surveyed_ms) >= SURVEY_MS;
    for (size_t i = 0; i < window->count;) {
        int done = look_at(window, &window->panes[i], is_survey, &err);
        if (done != 0)
            conclude(window, i, done < 0 ? &err : NULL);
        else if (is_survey)
            i++;
        else
            break;
    }
    window->surveyed_ms = is_survey ? clock_steady_ms() : window->surveyed_ms;
}

/* These archives copy nothing, but the copytool may read the file and its copy. */
static int64_t time_to_read_ms(const struct window *window)
{
    int64_t ms = 0;
    for (size_t i = 0; i < window->count; i++)
        ms += window->panes[i].size / SLOWEST_BYTES_PER_MS;
    return MIN(ms, LONGEST_READ_MS);
}

/* A restore may wait for a tape. */
static int check_patience(struct window *window, struct error *err)
{
    static const char advice[] = "is millraced running as a mover, or another copytool?";
    int64_t quiet_ms = clock_steady_ms() - window->moved_ms;
    if (quiet_ms < QUIET_MS)
        return mover_check_cancelled(&window->plan.hsm->mover, err);
    if (window->plan.verb == LUSTRE_ARCHIVE && quiet_ms >= QUIET_MS + time_to_read_ms(window))
        return error_set(err, ETIMEDOUT, "Lustre's coordinator does not go on; %s", advice);
    if (!window->has_warned)
        report(&window->plan.hsm->warnings, "waiting for Lustre's coordinator; %s", advice);
    window->has_warned = true;
    return mover_check_cancelled(&window->plan.hsm->mover, err);
}

static int shrink_to(struct window *window, size_t count, struct error *err)
{
    window->moved_ms = clock_steady_ms();
    for (int64_t pause = 5; window->failure.code == 0 && window->count > count;) {
        if (send_all(window, err) < 0 || check_patience(window, err) < 0) {
            window->failure = *err;
            break;
        }
        clock_back_off(&pause, LONGEST_PAUSE_MS);
        collect(window);
    }
    if (window->failure.code == 0)
        return 0;
    *err = window->failure;
    return -1;
}

int window_add(struct window *window, int fd, const char *path, int64_t size, struct error *err)
{
    AUTO_FD int taken = fd;
    struct pane pane = {.size = size};
    HOLD(&window->lock);
    if (window->count == window->room && shrink_to(window, window->room * 2 / 3, err) < 0)
        return -1;
    if (lustre_fid_at(fd, "", &pane.fid) < 0)
        return error_sys(err, "cannot get the FID of %s", path);
    if (!(pane.path = text_format(err, "%s", path)))
        return -1;
    pane.fd = take_fd(&taken);
    window->panes[window->count++] = pane;
    return 0;
}

int window_drain(struct window *window, struct error *err)
{
    HOLD(&window->lock);
    return shrink_to(window, 0, err);
}
