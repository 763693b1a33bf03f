/* Each slot has a thread that asks for a lease, works it and reports. Of two more, one is for
 * blocked processes, and one takes any restore while the others have only archives, so that none
 * waits for a batch of those to end. One thread renews all their leases. */
#include "queue/mover_role.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/chores.h"
#include "base/clock.h"
#include "base/host.h"
#include "base/log.h"
#include "base/text.h"
#include "queue/contact.h"
#include "queue/haul.h"
#include "queue/vantage.h"

enum {
    POLL_MS = 100,
    LEASE_WAIT_MS = 10000,
    ANSWER_MS = 5000,
    LONGEST_PAUSE_MS = 1000,
    LAST_TRY_MS = 2000, /* of a mover that is stopping, to hand in what it has done */
    MOST_LOSSES = 10,
    RESERVES = 2,
};

struct slot {
    struct mover_role *role;
    enum wanted wanted;

    /* Under the role's lock. */
    struct requests *batch; /* NULL: it has no lease */
    struct hsm hsm;
    bool is_moving;
    atomic_bool is_void;
};

struct mover_role {
    const struct config *config;
    struct mover_card card;
    struct chores workers;
    struct chores renewer;
    atomic_bool is_done;
    _Atomic int64_t term_ms;
    int64_t renewed_at;

    pthread_mutex_t lock;
    struct error complaint; /* the last, or none since the manager answered */
    size_t slot_count;
    struct slot slots[];
};

static void pass_over(void *unused, const char *path, const struct error *why)
{
}

static void complain(struct mover_role *role, const struct error *err)
{
    HOLD(&role->lock);
    bool is_known = strcmp(role->complaint.text, err->text) == 0 ||
                    (client_may_retry(err) && client_may_retry(&role->complaint));
    if (!is_known && err->code != ECANCELED && !role->workers.is_stopping)
        log_line("mover %s: %s%s", role->card.name, client_may_retry(err) ? "the manager: " : "",
                 err->text);
    role->complaint = *err;
}

static bool is_running(const void *chores)
{
    return !((const struct chores *)chores)->is_stopping;
}

/* Takes `body`, and adds the mover's card to it. */
static json_t *call(struct mover_role *role, const char *target, json_t *body, int64_t timeout_ms,
                    const struct patience *patience, struct error *err)
{
    json_auto_t *whole = body;
    if (json_object_set_new(whole, "mover", fields_to_json(mover_card_fields, &role->card)) < 0) {
        error_memory(err);
        return NULL;
    }
    return contact_manager(
        role->config, &(struct client_request){"POST", target, whole, timeout_ms}, patience, err);
}

static void share_bandwidth(struct mover_role *role)
{
    int64_t moving = 0;
    for (size_t i = 0; i < role->slot_count; i++)
        moving += role->slots[i].is_moving;
    for (size_t i = 0; role->config->mover.bandwidth > 0 && i < role->slot_count; i++)
        if (role->slots[i].is_moving)
            mover_set_bandwidth(&role->slots[i].hsm.mover,
                                MAX(role->config->mover.bandwidth / moving, 1));
}

static void begin_lease(struct slot *slot, struct requests *batch)
{
    struct mover_role *role = slot->role;
    HOLD(&role->lock);
    slot->batch = batch;
    slot->hsm = (struct hsm){role->config, log_reporter, log_reporter, .hear_failure = pass_over,
                             .mover = {.threads = (int)role->config->mover.threads,
                                       .cancelled = role->workers.is_stopping}};
    slot->is_void = false;
    slot->is_moving = true;
    share_bandwidth(role);
}

static void note_progress(struct slot *slot, bool has_lease)
{
    HOLD(&slot->role->lock);
    slot->batch = has_lease ? slot->batch : NULL;
    slot->is_moving = false;
    share_bandwidth(slot->role);
}

static int haul(struct slot *slot, const json_t *vantage, struct error *err)
{
    struct hsm *hsm = &slot->hsm;
    struct requests *batch = slot->batch;
    const char *tree = hsm->config->filesystem.path;
    const struct archive_config *which =
        archive_config_find(hsm->config->archives, batch->archive_id, err);
    json_auto_t *now =
        !which || hsm_open_tree(hsm, tree, err) < 0 ? NULL : vantage_of(hsm->fs, err);
    if (!now || vantage_check(vantage, now, tree, err) < 0 ||
        !(hsm->archive = archive_open_detached(which, hsm->warnings, err)))
        return -1;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->items[i]->tries % TRIES_PER_RETURN < MOST_LOSSES)
            continue;
        error_fill(err, EIO, "%d movers were lost while they had it", MOST_LOSSES);
        file_request_fail(batch->items[i], err);
    }
    return (batch->verb == TICKET_ARCHIVE ? haul_archive : haul_restore)(hsm, batch, err);
}

static json_t *make_report(const struct slot *slot, const struct error *trouble)
{
    const struct archive *archive = slot->hsm.archive;
    json_auto_t *report = requests_outcomes_to_json(slot->batch);
    if (archive && archive->pending.length > 0 && !archive->pending.failed &&
        json_object_update_new(report, json_pack("{ssss}", "archive", archive->id.text, "records",
                                                 archive->pending.data)) < 0)
        return NULL;
    if (trouble && json_object_set_new(report, "problem",
                                       json_pack("{siso}", "code", trouble->code, "error",
                                                 json_bytes(trouble->text))) < 0)
        return NULL;
    return TAKE(report);
}

/* A manager that hangs renews nothing, and then the report is for its successor. */
static bool is_answered(const void *context)
{
    const struct slot *slot = context;
    HOLD(&slot->role->lock);
    return clock_steady_ms() - slot->role->renewed_at < slot->role->term_ms;
}

static void hand_in(struct slot *slot, json_t *report)
{
    struct mover_role *role = slot->role;
    struct error err;
    char target[64];
    snprintf(target, sizeof(target), "/v1/leases/%s", slot->batch->lease.text);
    for (int64_t pause = 20;; clock_back_off(&pause, LONGEST_PAUSE_MS)) {
        bool is_last = role->workers.is_stopping;
        json_auto_t *reply = call(role, target, json_incref(report), is_last ? LAST_TRY_MS : 0,
                                  &(struct patience){is_answered, slot}, &err);
        if (json_is_true(json_object_get(reply, "is_settled")))
            return;
        bool may_pass = reply || client_may_retry(&err) || err.code == EIO || err.code == ECANCELED;
        if (!reply && (may_pass || !slot->is_void))
            complain(role, &err);
        if (is_last || !may_pass)
            return;
    }
}

static void work_lease(struct slot *slot, struct requests *batch, const json_t *vantage)
{
    struct error trouble;
    begin_lease(slot, batch);
    int result = haul(slot, vantage, &trouble);
    note_progress(slot, true);
    json_auto_t *report = make_report(slot, result < 0 ? &trouble : NULL);
    hsm_close(&slot->hsm);
    hand_in(slot, report);
    note_progress(slot, false);
}

static bool is_needed(struct slot *slot)
{
    struct mover_role *role = slot->role;
    HOLD(&role->lock);
    for (int64_t i = 0; slot->wanted == WANTS_RESTORES && i < role->card.slots; i++)
        if (!role->slots[i].batch || role->slots[i].batch->verb != TICKET_ARCHIVE)
            return false;
    return true;
}

static int ask_for_work(struct slot *slot, struct error *err)
{
    struct mover_role *role = slot->role;
    json_auto_t *vantage = vantage_at(role->config->filesystem.path, err);
    json_t *body = json_pack("{sOsssi}", "vantage", vantage, "wanted", wanted_names[slot->wanted],
                             "wait_ms", LEASE_WAIT_MS);
    json_auto_t *reply = vantage ? call(role, "/v1/leases", body, LEASE_WAIT_MS + ANSWER_MS,
                                        &(struct patience){is_running, &role->workers}, err)
                                 : NULL;
    if (json_is_true(json_object_get(reply, "is_over")))
        role->is_done = true;
    if (!json_object_get(reply, "files")) {
        /* A reserve that was sent back may hear so before the freed slot does. */
        if (reply && slot->wanted == WANTS_RESTORES)
            clock_sleep_ms(POLL_MS);
        return reply ? 0 : -1;
    }
    AUTO(requests) batch = requests_from_json(reply, err);
    if (!batch)
        return -1;
    json_object_clear(reply);
    work_lease(slot, batch, vantage);
    return 0;
}

static void work_slot(void *context, size_t i)
{
    struct mover_role *role = context;
    struct error err;
    for (int64_t pause = POLL_MS; !role->workers.is_stopping && !role->is_done;) {
        if (!is_needed(&role->slots[i])) {
            clock_sleep_ms(POLL_MS);
        } else if (ask_for_work(&role->slots[i], &err) == 0) {
            pause = POLL_MS;
        } else if (!role->workers.is_stopping) {
            complain(role, &err);
            clock_back_off(&pause, LONGEST_PAUSE_MS);
        }
    }
}

static int64_t work_slots(void *context)
{
    struct mover_role *role = context;
    pool_for(role->slot_count, (int)role->slot_count, work_slot, role);
    return POLL_MS;
}

static json_t *list_leases(struct mover_role *role)
{
    json_t *held = json_object();
    HOLD(&role->lock);
    for (const struct slot *at = role->slots; at < role->slots + role->slot_count; at++)
        if (at->batch)
            json_object_set_new(held, at->batch->lease.text,
                                json_integer(at->hsm.mover.bytes_moved));
    return held;
}

static bool lists(const json_t *ids, const char *id)
{
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (json_is_string(json_array_get(ids, i)) &&
            strcmp(json_string_value(json_array_get(ids, i)), id) == 0)
            return true;
    return false;
}

/* With no answer for a lease's term, restores stop: another mover may have them. Archives go on,
 * since only the manager can commit them, and it may just be restarting. */
static void hear_renewal(struct mover_role *role, const json_t *reply)
{
    HOLD(&role->lock);
    if (reply) {
        role->renewed_at = clock_steady_ms();
        role->term_ms = json_int_at(reply, "lease_ms");
        if (client_may_retry(&role->complaint))
            role->complaint = (struct error){0};
    }
    bool is_cut_off = clock_steady_ms() - role->renewed_at > role->term_ms;
    for (struct slot *at = role->slots; at < role->slots + role->slot_count; at++) {
        if (at->batch && lists(json_object_get(reply, "void"), at->batch->lease.text))
            at->is_void = true;
        if (at->batch && (at->is_void || (is_cut_off && at->batch->verb == TICKET_RESTORE)))
            at->hsm.mover.cancelled = true;
    }
}

static int64_t renew(void *context)
{
    struct mover_role *role = context;
    struct error err;
    json_auto_t *reply =
        call(role, "/v1/movers/renew", json_pack("{so}", "leases", list_leases(role)),
             MAX(MIN(role->term_ms / 2, ANSWER_MS), 1000),
             &(struct patience){is_running, &role->renewer}, &err);
    if (!reply)
        complain(role, &err);
    hear_renewal(role, reply);
    return reply && json_array_size(json_object_get(reply, "void")) == 0 ? 0 : POLL_MS;
}

static char *choose_name(const struct mover_card *card, struct error *err)
{
    if (card->name)
        return text_format(err, "%s", card->name);
    if (card->ticket)
        return text_format(err, "%s:%lld", host_short().name, (long long)card->ticket);
    return text_format(err, "%s%s", host_short().name, card->is_spare ? ":spare" : "");
}

struct mover_role *mover_role_start(const struct config *config, const struct mover_card *card,
                                    struct error *err)
{
    size_t slots = (size_t)(card->slots ? card->slots : config->mover.slots);
    AUTO(mover_role) role = calloc(1, sizeof(*role) + (slots + RESERVES) * sizeof(struct slot));
    if (!role) {
        error_memory(err);
        return NULL;
    }
    role->config = config;
    role->card =
        (struct mover_card){choose_name(card, err), (int64_t)slots, card->is_spare, card->ticket};
    role->term_ms = config->queue.lease;
    role->renewed_at = clock_steady_ms();
    role->slot_count = slots + RESERVES;
    pthread_mutex_init(&role->lock, NULL);
    for (size_t i = 0; i < role->slot_count; i++)
        role->slots[i] = (struct slot){role, .wanted = i < slots    ? WANTS_ANY
                                                       : i == slots ? WANTS_BLOCKED
                                                                    : WANTS_RESTORES};
    if (!role->card.name)
        return NULL;
    if (chores_add(&role->renewer, renew, role, err) == 0 &&
        chores_add(&role->workers, work_slots, role, err) == 0)
        return TAKE(role);
    chores_stop(&role->renewer, INT32_MAX);
    return NULL;
}

bool mover_role_is_done(const struct mover_role *role)
{
    return role->is_done;
}

void mover_role_interrupt(struct mover_role *role)
{
    HOLD(&role->lock);
    role->workers.is_stopping = role->renewer.is_stopping = true;
    for (size_t i = 0; i < role->slot_count; i++)
        role->slots[i].hsm.mover.cancelled = true;
}

bool mover_role_stop(struct mover_role *role, int64_t patience_ms)
{
    mover_role_interrupt(role);
    if (!chores_stop(&role->workers, patience_ms) || !chores_stop(&role->renewer, patience_ms))
        return false;
    if (!role->card.is_spare)
        json_decref(
            call(role, "/v1/movers/leave", json_object(), LAST_TRY_MS, NULL, &(struct error){0}));
    return true;
}

void mover_role_close(struct mover_role *role)
{
    free(role->card.name);
    free(role);
}
