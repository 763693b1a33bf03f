#include "slurm/plan.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"
#include "slurm/hostlist.h"
#include "slurm/order_paths.h"

enum {
    GRACE_MS = 3000, /* in which a job may start anyway, so that a prefetch would only add work */
    REFRESH_MS = 3600 * 1000,
    FIRST_RETRY_MS = 30000,
    FIRST_CALL_BACK_MS = 2000, /* for a node that does not answer, and may be starting */
    MOST_DOUBLINGS = 6,
    MOST_CALL_BACK_DOUBLINGS = 4,
    MOST_SETTLES = 4,
};

static const char *const state_names[] = {"waiting", "copying", "ready", "failed"};

struct plan_job {
    char *id;
    json_t *order;
    struct token wish;
    int64_t added_at;
    int64_t seen_at;
    int64_t start;
    int64_t timed_at;   /* when Slurm last gave that */
    int64_t started_at; /* 0 while it is pending */

    char *node_list;
    int64_t placed_at; /* when Slurm last gave that */
    struct plan_node **nodes;
    size_t node_count;
    struct plan_node
        *depot; /* a node of this plan or an earlier one that has its data, or soon will */
    int moves;
    int64_t trial_ms; /* for which a node must stay in its plan */
};

static void free_job(void *item)
{
    struct plan_job *job = item;
    json_decref(job->order);
    free(job->id);
    free(job->node_list);
    free(job->nodes);
    free(job);
}

static void free_node(void *item)
{
    struct plan_node *node = item;
    json_decref(node->transfer);
    post_free(&node->post);
    free(node->name);
    free(node);
}

void plan_free(struct plan *plan)
{
    map_clear(&plan->jobs, free_job);
    map_clear(&plan->nodes, free_node);
}

int plan_add(struct plan *plan, const json_t *order, int64_t now, struct error *err)
{
    const char *id = json_text_at(order, "id");
    json_auto_t *ahead = order_for_prefetch(order);
    struct plan_job *job = map_find(&plan->jobs, id);
    if (job) {
        map_remove(&plan->jobs, job);
        free_job(job);
    }
    if (!ahead)
        return 0;
    if (!(job = calloc(1, sizeof(*job))))
        return error_memory(err);
    snprintf(job->wish.text, sizeof(job->wish.text), "%s", json_text_at(ahead, "wish"));
    job->order = TAKE(ahead);
    job->added_at = job->seen_at = now;
    if (text_replace(&job->id, id, err) == 0 && map_add(&plan->jobs, job, err) == 0)
        return 0;
    free_job(job);
    return -1;
}

void plan_mark_started(struct plan *plan, const char *id, int64_t now)
{
    struct plan_job *job = map_find(&plan->jobs, id);
    if (job)
        job->started_at = now;
}

static struct plan_node *find_node(struct plan *plan, const char *name, struct error *err)
{
    struct plan_node *node = map_find(&plan->nodes, name);
    if (node)
        return node;
    if (!(node = calloc(1, sizeof(*node))))
        error_memory(err);
    else if (text_replace(&node->name, name, err) < 0 || map_add(&plan->nodes, node, err) < 0)
        free_node(TAKE(node));
    return node;
}

static int move_job(struct plan *plan, struct plan_job *job, const char *node_list,
                    struct error *err)
{
    AUTO_STRINGS names = {0};
    if (hostlist_expand(node_list, &names, err) < 0)
        return -1;
    AUTO_FREE struct plan_node **nodes = calloc(names.count + 1, sizeof(struct plan_node *));
    if (!nodes)
        return error_memory(err);
    for (size_t i = 0; i < names.count; i++)
        if (!(nodes[i] = find_node(plan, names.items[i], err)))
            return -1;
    /* The first plan and the first move are followed at once. */
    job->trial_ms = MIN(job->moves, MOST_SETTLES) * plan->config->planner.settle;
    job->moves += job->node_list != NULL;
    free(job->nodes);
    job->nodes = TAKE(nodes);
    job->node_count = names.count;
    return text_replace(&job->node_list, node_list, err);
}

int plan_observe(struct plan *plan, const struct sighting *sighting, int64_t now, struct error *err)
{
    struct plan_job *job = map_find(&plan->jobs, sighting->id);
    if (!job)
        return 0;
    job->seen_at = now;
    /* It was requeued. */
    if (!sighting->is_allocated && job->started_at < now)
        job->started_at = 0;
    /* Each backfill pass clears the plan before it makes the next. */
    int64_t oldest = now - MOST_SETTLES * plan->config->planner.settle;
    job->timed_at = sighting->start ? now : job->timed_at;
    job->placed_at = *sighting->node_list ? now : job->placed_at;
    if (sighting->start || job->timed_at < oldest)
        job->start = sighting->start;
    if (sighting->is_held || job->placed_at < oldest) {
        free(TAKE(job->node_list));
        job->node_count = 0;
        return 0;
    }
    bool has_moved = *sighting->node_list &&
                     (!job->node_list || strcmp(job->node_list, sighting->node_list) != 0);
    if (has_moved && move_job(plan, job, sighting->node_list, err) < 0)
        return -1;
    if (sighting->is_certain)
        job->trial_ms = 0;
    return 0;
}

int plan_sweep(struct plan *plan, int64_t since, struct error *err)
{
    size_t count = plan->jobs.count;
    AUTO_FREE void **jobs = map_items(&plan->jobs, err);
    for (size_t i = 0; jobs && i < count; i++) {
        struct plan_job *job = jobs[i];
        if (job->seen_at < since) {
            map_remove(&plan->jobs, job);
            free_job(job);
        }
    }
    return jobs ? 0 : -1;
}

/* One without a start time comes last. Among equals, the older id goes first. */
static int compare_jobs(const struct plan_job *a, const struct plan_job *b)
{
    int64_t first = a->start ? a->start : INT64_MAX;
    int64_t second = b->start ? b->start : INT64_MAX;
    return first != second ? (first > second) - (first < second) : strverscmp(a->id, b->id);
}

static int compare_job_items(const void *a, const void *b)
{
    return compare_jobs(*(struct plan_job *const *)a, *(struct plan_job *const *)b);
}

static size_t find_slot(const struct plan_slot *slots, size_t count, const char *wish)
{
    size_t i = 0;
    while (i < count && strcmp(slots[i].wish.text, wish) != 0)
        i++;
    return i;
}

static void book(struct plan_job *job, struct plan_node *node, int64_t now)
{
    if (node->next_count == PLAN_DEPTH ||
        find_slot(node->next, node->next_count, job->wish.text) < node->next_count)
        return;
    size_t old = find_slot(node->slots, node->slot_count, job->wish.text);
    struct plan_slot *slot = &node->next[node->next_count++];
    *slot = old < node->slot_count ? node->slots[old]
                                   : (struct plan_slot){.wish = job->wish, .booked_at = now};
    slot->planned_at = now;
    slot->job = job;
}

static enum slot_state state_on(const struct plan_node *node, const struct plan_job *job)
{
    size_t slot = node ? find_slot(node->slots, node->slot_count, job->wish.text) : SIZE_MAX;
    return node && slot < node->slot_count ? node->slots[slot].state : SLOT_WAITING;
}

static void book_all(struct plan_job *job, int64_t now)
{
    enum slot_state state = state_on(job->depot, job);
    if (job->node_count == 0 || (state != SLOT_READY && state != SLOT_COPYING))
        job->depot = NULL;
    for (size_t i = 0; i < job->node_count; i++) {
        state = state_on(job->nodes[i], job);
        if (state == SLOT_READY || (state == SLOT_COPYING && !job->depot))
            job->depot = job->nodes[i];
        book(job, job->nodes[i], now);
    }
    if (job->depot)
        book(job, job->depot, now);
}

static void renew_slots(const struct plan *plan, struct plan_node *node, int64_t now)
{
    struct plan_slot slots[COUNT_OF(node->slots)];
    size_t count = node->next_count;
    memcpy(slots, node->next, count * sizeof(*slots));
    /* The one that is copying must stay, so it goes first. */
    for (int copying = 1; copying >= 0; copying--) {
        for (size_t i = 0; i < node->slot_count && count < COUNT_OF(slots); i++) {
            const struct plan_slot *old = &node->slots[i];
            bool is_recent = now - old->planned_at < plan->config->planner.settle;
            if ((old->state == SLOT_COPYING) == copying && (copying || is_recent) &&
                find_slot(slots, count, old->wish.text) == count) {
                slots[count] = *old;
                slots[count++].job = NULL;
            }
        }
    }
    memcpy(node->slots, slots, count * sizeof(*slots));
    node->slot_count = count;
    node->next_count = 0;
    /* Only its answer to an agenda shows what a node has lost. */
    for (size_t i = 0; i < count; i++)
        if (slots[i].job && slots[i].trees > 0 &&
            now - node->told_at >=
                MAX(plan->config->planner.settle, plan->config->planner.interval))
            node->told = 0;
}

struct candidate {
    struct plan_node *node;
    struct plan_slot *slot;
    bool is_last;
};

static struct plan_slot *first_in_need(const struct plan *plan, struct plan_node *node, int64_t now)
{
    int64_t grace = MIN(GRACE_MS, plan->config->planner.settle);
    for (size_t i = 0; node->call_at <= now && i < node->slot_count && node->slots[i].job; i++) {
        struct plan_slot *slot = &node->slots[i];
        if (slot->state == SLOT_COPYING)
            return slot;
        if (slot->job->started_at || now - slot->job->added_at < grace)
            break;
        bool is_first_copy = !slot->job->depot && node == slot->job->nodes[0];
        if (slot->due_at <= now && (is_first_copy || now - slot->booked_at >= slot->job->trial_ms))
            return slot;
    }
    return NULL;
}

/* A check of what has arrived gives way to everything that has not. */
static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *first = a;
    const struct candidate *second = b;
    int order = first->is_last - second->is_last;
    order =
        order ? order : (first->slot->state == SLOT_READY) - (second->slot->state == SLOT_READY);
    order = order ? order : compare_jobs(first->slot->job, second->slot->job);
    order = order ? order
                  : (second->slot->state == SLOT_COPYING) - (first->slot->state == SLOT_COPYING);
    return order ? order : strverscmp(first->node->name, second->node->name);
}

static int start_transfer(struct plan *plan, const struct candidate *candidate, struct error *err)
{
    struct plan_node *node = candidate->node;
    json_auto_t *order = json_copy(candidate->slot->job->order);
    if (json_object_set_new(order, "key", json_sprintf("ahead-%s", token_random().text)) < 0)
        return error_memory(err);
    node->transfer = TAKE(order);
    node->is_ordered = node->is_withdrawn = false;
    node->unwanted_since = 0;
    node->told = 0;
    if (!candidate->slot->job->depot)
        candidate->slot->job->depot = node;
    candidate->slot->state = SLOT_COPYING;
    candidate->slot->trees = 0;
    plan->transfers++;
    return 0;
}

/* Under a limit, a wish goes to one node first: others would only wait for that one, and leave
 * their shares unused. Adds the slot's wish to `firsts` if no node has it yet. */
static int note_if_first(const struct plan *plan, void *const *nodes, const struct plan_slot *slot,
                         struct strings *firsts, struct error *err)
{
    if (plan->config->planner.bandwidth == 0)
        return 0;
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const struct plan_node *node = nodes[i];
        size_t own = find_slot(node->slots, node->slot_count, slot->wish.text);
        if (own < node->slot_count && node->slots[own].state == SLOT_READY)
            return 0;
    }
    return strings_add(firsts, slot->wish.text, err);
}

static int give_turns(struct plan *plan, void *const *nodes, const struct candidate *candidates,
                      size_t count, struct error *err)
{
    AUTO_STRINGS firsts = {0};
    size_t most = (size_t)plan->config->planner.transfers;
    for (size_t i = 0; i < count; i++)
        if (candidates[i].slot->state == SLOT_COPYING &&
            note_if_first(plan, nodes, candidates[i].slot, &firsts, err) < 0)
            return -1;
    for (size_t i = 0, turns = 0; i < count && turns < most; i++) {
        const struct candidate *next = &candidates[i];
        if (next->slot->state == SLOT_COPYING)
            next->node->unwanted_since = 0;
        else if (strings_contain(&firsts, next->slot->wish.text))
            continue;
        else if (!next->node->transfer && plan->transfers < most &&
                 (start_transfer(plan, next, err) < 0 ||
                  note_if_first(plan, nodes, next->slot, &firsts, err) < 0))
            return -1;
        turns++;
    }
    return 0;
}

/* Silent nodes get the turns that are left. So that a busy site finds out when one is back, every
 * other time the one that has waited longest keeps its place. */
static void favour_one_silent(struct plan *plan, struct candidate *candidates, size_t count)
{
    struct candidate *longest = NULL;
    plan->favours_silent = !plan->favours_silent;
    for (size_t i = 0; plan->favours_silent && i < count; i++)
        if (candidates[i].is_last &&
            (!longest || candidates[i].node->call_at < longest->node->call_at))
            longest = &candidates[i];
    if (longest)
        longest->is_last = false;
}

static int take_turns(struct plan *plan, void *const *nodes, int64_t now, struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct candidate *candidates = calloc(plan->nodes.count + 1, sizeof(*candidates));
    if (!candidates)
        return error_memory(err);
    for (size_t i = 0; i < plan->nodes.count; i++) {
        struct plan_node *node = nodes[i];
        candidates[count] = (struct candidate){node, first_in_need(plan, node, now),
                                               node->silences > 0 && !node->transfer};
        count += candidates[count].slot != NULL;
        if (node->transfer && !node->unwanted_since)
            node->unwanted_since = now;
    }
    favour_one_silent(plan, candidates, count);
    qsort(candidates, count, sizeof(*candidates), compare_candidates);
    if (give_turns(plan, nodes, candidates, count, err) < 0)
        return -1;
    for (size_t i = 0; i < plan->nodes.count; i++) {
        struct plan_node *node = nodes[i];
        if (node->transfer && !node->is_withdrawn && node->unwanted_since &&
            now - node->unwanted_since >= plan->config->planner.settle) {
            node->is_withdrawn = true;
            node->withdrawn_at = now;
        }
    }
    return 0;
}

int plan_decide(struct plan *plan, int64_t now, struct error *err)
{
    AUTO_FREE void **jobs = map_items(&plan->jobs, err);
    AUTO_FREE void **nodes = map_items(&plan->nodes, err);
    if (!jobs || !nodes)
        return -1;
    qsort(jobs, plan->jobs.count, sizeof(void *), compare_job_items);
    for (size_t i = 0; i < plan->jobs.count; i++) {
        struct plan_job *job = jobs[i];
        if (job->start <= now + plan->config->planner.horizon)
            book_all(job, now);
    }
    for (size_t i = 0; i < plan->nodes.count; i++)
        renew_slots(plan, nodes[i], now);
    return take_turns(plan, nodes, now, err);
}

json_t *plan_news(const struct plan *plan, const struct plan_node *node, uint64_t *hash)
{
    const char *active =
        node->transfer && !node->is_withdrawn ? json_text_at(node->transfer, "wish") : NULL;
    int64_t limit = plan->config->planner.bandwidth;
    int64_t share = active && limit ? MAX(limit / (int64_t)plan->transfers, 1) : 0;
    bool has_data = false;
    *hash = XXH3_64bits_withSeed(active, active ? strlen(active) : 0, (uint64_t)share);
    for (size_t i = 0; i < node->slot_count; i++) {
        const struct plan_slot *slot = &node->slots[i];
        has_data = has_data || slot->state == SLOT_COPYING || slot->state == SLOT_READY;
        *hash = XXH3_64bits_withSeed(slot->wish.text, strlen(slot->wish.text), *hash);
    }
    *hash = has_data ? *hash | 1 : 0;
    if (*hash == node->told)
        return NULL;
    json_t *wishes = json_array();
    for (size_t i = 0; has_data && i < node->slot_count; i++)
        json_array_append_new(wishes, json_string(node->slots[i].wish.text));
    return json_pack("{so ss? sI}", "wishes", wishes, "active", active, "bandwidth",
                     (json_int_t)share);
}

/* A node that misses its agenda is called again only for what it is to prefetch, or has. */
void plan_hear(struct plan_node *node, uint64_t hash, const json_t *reply, int64_t now)
{
    const json_t *held = json_object_get(reply, "held");
    node->told = reply || !node->transfer ? hash : 0;
    node->told_at = now;
    for (size_t i = 0; held && i < node->slot_count; i++) {
        struct plan_slot *slot = &node->slots[i];
        int64_t trees = json_int_at(held, slot->wish.text);
        if (slot->state == SLOT_READY && trees < slot->trees) {
            slot->state = SLOT_WAITING;
            slot->due_at = now;
        }
        slot->trees = slot->state == SLOT_READY ? trees : 0;
    }
}

bool plan_is_overdue(const struct plan *plan, const struct plan_node *node, int64_t now)
{
    return node->is_withdrawn &&
           now - node->withdrawn_at > MOST_SETTLES * plan->config->planner.settle;
}

void plan_end_transfer(struct plan *plan, struct plan_node *node, enum plan_outcome outcome,
                       int64_t now)
{
    size_t i = find_slot(node->slots, node->slot_count, json_text_at(node->transfer, "wish"));
    json_decref(TAKE(node->transfer));
    plan->transfers--;
    if (outcome == PLAN_UNREACHABLE)
        node->call_at = now + (FIRST_CALL_BACK_MS << MIN(node->silences, MOST_CALL_BACK_DOUBLINGS));
    node->silences = outcome == PLAN_UNREACHABLE ? node->silences + 1 : 0;
    if (i == node->slot_count)
        return;
    struct plan_slot *slot = &node->slots[i];
    if (outcome == PLAN_ARRIVED) {
        slot->state = SLOT_READY;
        /* It may be evicted before the node first says what it holds. */
        slot->trees = MAX(slot->trees, order_has_read_only_copy(node->post.report));
        slot->failures = 0;
        slot->due_at = now + REFRESH_MS;
    } else if (node->is_withdrawn) {
        slot->state = SLOT_WAITING;
    } else if (outcome == PLAN_UNREACHABLE) {
        slot->state = SLOT_FAILED;
    } else {
        slot->state = SLOT_FAILED;
        slot->due_at = now + (FIRST_RETRY_MS << MIN(slot->failures, MOST_DOUBLINGS));
        slot->failures++;
    }
}

json_t *plan_report(const struct plan *plan, const char *id)
{
    const struct plan_job *job = map_find(&plan->jobs, id);
    json_t *nodes = job && job->node_count > 0 ? json_array() : NULL;
    for (size_t i = 0; nodes && i < job->node_count; i++) {
        const struct plan_node *node = job->nodes[i];
        enum slot_state state = state_on(node, job);
        json_array_append_new(nodes, json_pack("{so ss}", "name", json_bytes(node->name), "state",
                                               state_names[state]));
    }
    return nodes ? json_pack("{sI so}", "start_at", (json_int_t)job->start, "nodes", nodes) : NULL;
}

json_t *plan_totals(const struct plan *plan)
{
    struct error ignored;
    json_int_t counts[COUNT_OF(state_names)] = {0};
    AUTO_FREE void **nodes = map_items(&plan->nodes, &ignored);
    for (size_t i = 0; nodes && i < plan->nodes.count; i++) {
        const struct plan_node *node = nodes[i];
        for (size_t j = 0; j < node->slot_count; j++)
            counts[node->slots[j].state] +=
                node->slots[j].job || node->slots[j].state == SLOT_COPYING;
    }
    json_t *totals = json_pack("{sI}", "jobs", (json_int_t)plan->jobs.count);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(totals, state_names[i], json_integer(counts[i]));
    return totals;
}
