#include "api/panel.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "policy/past_runs.h"
#include "slurm/overview.h"

enum { TEND_MS = 2000, EXPIRY_MS = 600000, TURN_POLL_MS = 50 };

struct panel *panel_open(struct manager *manager, struct follower *follower, struct queue *queue,
                         struct error *err)
{
    const struct config *config = manager->config;
    const struct reporter deaf = {report_nothing, NULL};
    AUTO(panel) panel = malloc(sizeof(*panel));
    if (!panel) {
        error_memory(err);
        return NULL;
    }
    *panel = (struct panel){config,
                            manager,
                            follower,
                            queue,
                            .turns = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER},
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (config->filesystem.path &&
        !(panel->policies = policies_load(config, NULL, &deaf, &deaf, err)))
        return NULL;
    return TAKE(panel);
}

void panel_close(struct panel *panel)
{
    cleanup_policies(&panel->policies);
    json_decref(panel->tiers);
    free(panel);
}

bool panel_stop(struct panel *panel, int64_t patience_ms)
{
    int64_t deadline = clock_steady_ms() + patience_ms;
    for (size_t taken = 0; clock_steady_ms() < deadline; clock_sleep_ms(TURN_POLL_MS)) {
        while (taken < COUNT_OF(panel->turns) && pthread_mutex_trylock(&panel->turns[taken]) == 0)
            taken++;
        if (taken == COUNT_OF(panel->turns) && !atomic_exchange(&panel->is_measuring, true))
            return true;
    }
    return false;
}

static void note_moved(struct panel *panel, enum annals_way way, enum ticket_verb verb)
{
    int64_t moved = queue_bytes_moved(panel->queue, verb);
    annals_note_traffic(panel->manager->annals, way, moved - panel->moved[way]);
    panel->moved[way] = moved;
}

int64_t panel_tend(void *context)
{
    struct panel *panel = context;
    struct error err;
    int64_t history = panel->config->manager.history;
    if (annals_sum_up(panel->manager->annals, &err) < 0)
        log_line("cannot sum up jobs' figures: %s", err.text);
    if (panel->queue) {
        note_moved(panel, WAY_ARCHIVED, TICKET_ARCHIVE);
        note_moved(panel, WAY_RESTORED, TICKET_RESTORE);
    }
    if (panel->expired_ms && clock_steady_ms() - panel->expired_ms < MIN(history, EXPIRY_MS))
        return TEND_MS;
    panel->expired_ms = clock_steady_ms();
    if (annals_expire(panel->manager->annals, history, &err) < 0)
        log_line("cannot forget old figures: %s", err.text);
    return TEND_MS;
}

int panel_take_turn(struct panel *panel, const struct call *call, struct error *err)
{
    while (pthread_mutex_trylock(&panel->turns[call->is_privileged]) != 0) {
        if (!call_may_wait(call))
            return error_set(err, ECANCELED, "another long question is being answered");
        clock_sleep_ms(TURN_POLL_MS);
    }
    return 0;
}

void panel_end_turn(struct panel *panel, const struct call *call)
{
    pthread_mutex_unlock(&panel->turns[call->is_privileged]);
}

void site_state_free(struct site_state *state)
{
    json_t *const parts[] = {state->tiers, state->totals, state->queue, state->feed,
                             state->policies};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_decref(parts[i]);
}

int panel_look(struct panel *panel, int64_t viewer, struct site_state *state, struct error *err)
{
    if (annals_node_totals(panel->manager->annals, &state->nodes, err) < 0 ||
        !(state->tiers = panel_tiers(panel, &state->nodes, err)) ||
        !(state->totals = overview_totals(panel->manager, err)) ||
        (panel->queue &&
         !(state->queue = queue_describe(panel->queue, viewer, LIMIT_TICKETS, err))))
        return -1;
    if (viewer >= 0 || !panel->follower)
        return 0;
    state->feed = follower_describe(panel->follower);
    return (state->policies = past_runs_list(panel->config, panel->policies, err)) ? 0 : -1;
}
