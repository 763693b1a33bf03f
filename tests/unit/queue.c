/* The queue alone, with no files: its order, its leases, and its counts through restarts. */
#include "queue/queue.h"

#include "postgres.h"

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "queue/database.h"
#include "queue/fair.h"

#define MIB (INT64_C(1) << 20)

struct rig {
    char top[64];
    struct config *config;
    struct queue *queue;
    struct strings alerts;
    struct error err;
};

#define must(call)                                           \
    do {                                                     \
        if ((call) < 0)                                      \
            fail_msg("%s failed: %s", #call, rig->err.text); \
    } while (0)

static const struct mover_card one = {(char *)"one", .slots = 1};
static const struct mover_card two = {(char *)"two", .slots = 1};

static void ignore(void *unused, const char *text)
{
}

static void keep_alert(void *context, const char *text)
{
    struct rig *rig = context;
    strings_add(&rig->alerts, text, &rig->err);
}

static void reopen(struct rig *rig)
{
    cleanup_queue(&rig->queue);
    rig->queue = queue_open(rig->config, (struct reporter){ignore, NULL},
                            (struct reporter){keep_alert, rig}, &rig->err);
    if (!rig->queue)
        fail_msg("%s", rig->err.text);
}

/* Archive 2 is on tape. */
static int start_rig(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof(*rig));
    snprintf(rig->top, sizeof(rig->top), "/var/tmp/millrace-test.XXXXXX");
    assert_non_null(mkdtemp(rig->top));
    AUTO_FREE char *file = path_join(rig->top, "millrace.conf", &rig->err);
    FILE *stream = fopen(file, "w");
    fprintf(stream,
            "manager { state_directory = %s }\narchive { url = /disk; pack_size = 1M }\n"
            "archive { id = 2; url = /tape; pack_size = 1M; offline = yes; index_url = /index }\n",
            rig->top);
    fclose(stream);
    assert_non_null(rig->config = config_load(file, &rig->err));
    must(text_replace(&rig->config->catalog.postgres, postgres_without(queue_database.schema.name),
                      &rig->err));
    reopen(rig);
    return 0;
}

static int stop_rig(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    cleanup_queue(&rig->queue);
    cleanup_config(&rig->config);
    strings_free(&rig->alerts);
    AUTO_FD int holder = open("/var/tmp", O_PATH);
    return dir_remove_tree(holder, path_name(rig->top), &rig->err);
}

/* Each word is a path, or PATH@PACK+OFFSET. A file's id is its last name, and it fills a lease. */
static struct requests *files(struct rig *rig, const char *words, int64_t lane)
{
    struct requests *found = requests_create(&rig->err);
    AUTO_FREE char *copy = strdup(words);
    for (char *rest = copy, *word; (word = strsep(&rest, " ")) && *word;) {
        char place[64] = "";
        const char *path = strsep(&word, "@");
        const char *pack = strsep(&word, "+");
        if (pack)
            snprintf(place, sizeof(place), "/%s/%016lx", pack, strtol(word, NULL, 10));
        struct file_request like = {
            .file = path_name(path), .path = path, .place = place, .size = MIB, .lane = lane};
        assert_non_null(requests_add(found, &like, &rig->err));
    }
    return found;
}

static int64_t submit(struct rig *rig, struct ticket wish, const char *scope)
{
    wish.paths = (struct strings){(char **)&scope, 1};
    wish.verb = wish.urgency == URGENCY_ARCHIVE ? wish.verb : TICKET_RESTORE;
    int64_t id = queue_submit(rig->queue, &wish, NULL, &rig->err);
    must(id);
    return id;
}

/* Submits it, and walks it as the finder would. */
static int64_t ask(struct rig *rig, struct ticket wish, const char *words)
{
    AUTO_TICKET errand = {0};
    AUTO(requests) found = files(rig, words, wish.archive_id ? wish.archive_id : 1);
    wish.skips_catalog = true;
    int64_t id = submit(rig, wish, "");
    assert_int_equal(queue_take_errand(rig->queue, &errand, &rig->err), 1);
    assert_int_equal(errand.id, id);
    must(queue_add(rig->queue, id, found, &rig->err));
    must(queue_end_errand(rig->queue, &errand, NULL, 0, &rig->err));
    return id;
}

static int64_t archive(struct rig *rig, int64_t uid, const char *words)
{
    return ask(rig, (struct ticket){.urgency = URGENCY_ARCHIVE, .reach = REACH_ALL, .uid = uid},
               words);
}

static int64_t restore(struct rig *rig, enum urgency urgency, const char *words)
{
    return ask(rig, (struct ticket){.urgency = urgency, .reach = REACH_ALL}, words);
}

static struct requests *lease(struct rig *rig, const struct mover_card *mover)
{
    struct requests *batch = NULL;
    must(queue_lease(rig->queue, &(struct offer){.mover = mover}, &batch, &rig->err));
    return batch;
}

/* Returns false if the lease is void. */
static bool finish(struct rig *rig, const struct requests *leased, enum outcome outcome,
                   const struct error *trouble)
{
    AUTO(requests) batch = queue_seize(rig->queue, leased->lease.text, &rig->err);
    if (!batch) {
        assert_int_equal(rig->err.code, ESTALE);
        return false;
    }
    for (size_t i = 0; i < batch->count; i++)
        batch->items[i]->outcome = outcome;
    must(queue_settle(rig->queue, batch, trouble, &rig->err));
    return true;
}

static void assert_has_paths(const struct requests *batch, const char *expected)
{
    AUTO_BUFFER paths = {0};
    for (size_t i = 0; batch && i < batch->count; i++)
        buffer_printf(&paths, "%s%s", i ? " " : "", batch->items[i]->path);
    assert_string_equal(buffer_text(&paths), expected);
}

/* Does all the work, and checks its order. Leases are parted by blanks, and their files by commas.
 */
static void assert_served(struct rig *rig, const char *expected)
{
    AUTO_BUFFER order = {0};
    for (;;) {
        AUTO(requests) batch = lease(rig, &one);
        if (!batch)
            break;
        for (size_t i = 0; i < batch->count; i++)
            buffer_printf(&order, "%s%s", i ? "," : order.length ? " " : "", batch->items[i]->path);
        assert_true(finish(rig, batch, OUTCOME_MOVED, NULL));
    }
    assert_string_equal(buffer_text(&order), expected);
}

static int64_t figure(struct rig *rig, int64_t id, const char *name)
{
    AUTO_TICKET ticket = {0};
    must(queue_find(rig->queue, id, 0, NULL, &ticket, &rig->err));
    json_auto_t *object = fields_to_json(ticket_fields, &ticket);
    return strcmp(name, "state") == 0 ? (int64_t)ticket.state : json_int_at(object, name);
}

static int64_t depth(struct rig *rig, int64_t uid)
{
    json_auto_t *status = queue_describe(rig->queue, uid, 0, &rig->err);
    return json_int_at(status, "depth");
}

static void tend(struct rig *rig)
{
    int has_more;
    while ((has_more = queue_tend(rig->queue, &rig->err)) > 0)
        continue;
    must(has_more);
}

static void blocked_go_first_then_jobs_by_start_then_restores_then_archives(void **state)
{
    struct rig *rig = *state;
    archive(rig, 0, "a");
    restore(rig, URGENCY_RESTORE, "r");
    int64_t moved_up =
        ask(rig, (struct ticket){.urgency = URGENCY_JOB, .planned_start = 300}, "j1");
    ask(rig, (struct ticket){.urgency = URGENCY_JOB, .planned_start = 200}, "j3");
    ask(rig, (struct ticket){.urgency = URGENCY_JOB, .planned_start = 100}, "j2");
    restore(rig, URGENCY_BLOCKED, "b");
    must(queue_amend(rig->queue, &(struct ticket){.id = moved_up, .planned_start = 50}, &rig->err));
    reopen(rig);
    assert_served(rig, "b j1 j2 j3 r a");
}

static void archives_get_every_eighth_turn_while_restores_wait(void **state)
{
    struct rig *rig = *state;
    archive(rig, 0, "A B C");
    restore(rig, URGENCY_BLOCKED, "a b c d e f g h i j k l m n o");
    assert_served(rig, "a b c d e f g A h i j k l m n B o C");
}

static void users_take_turns_however_many_tickets_they_have(void **state)
{
    struct rig *rig = *state;
    archive(rig, 1, "a1 a2");
    archive(rig, 1, "b1 b2");
    archive(rig, 1, "c1");
    archive(rig, 2, "x y z");
    assert_served(rig, "a1 x b1 y c1 z a2 b2");
}

static void shares_of_the_work_stay_equal_for_any_sizes(void **state)
{
    enum { USERS = 5, TICKETS = 20, LARGEST = 1000 };
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct fairness fairness = {0};
        struct standing standings[TICKETS];
        int64_t uids[TICKETS], served[USERS] = {0};
        uint64_t random = seed * 7919;
        for (int i = 0; i < TICKETS; i++) {
            uids[i] = i < USERS ? i : (int64_t)(next_random(&random) % 2);
            assert_int_equal(
                fair_admit(&fairness, &(struct ticket){.urgency = URGENCY_RESTORE, .uid = uids[i]},
                           &standings[i], &(struct error){0}),
                0);
        }
        for (int turn = 0; turn < 2000; turn++) {
            int best = 0;
            for (int i = 1; i < TICKETS; i++)
                best = fair_precedes(&fairness, &standings[i], &standings[best]) ? i : best;
            int64_t bytes =
                1 + (int64_t)(next_random(&random) % (uint64_t)(LARGEST / (1 + uids[best])));
            fair_charge(&fairness, &standings[best], 0, bytes);
            served[uids[best]] += bytes;
        }
        for (int i = 1; i < USERS; i++)
            assert_in_range(served[i], served[0] - LARGEST, served[0] + LARGEST);
        fairness_free(&fairness);
    }
}

static void restores_go_by_pack_and_offset(void **state)
{
    struct rig *rig = *state;
    restore(rig, URGENCY_RESTORE, "a@q+9 b@p+4096 c@q+300 d@p+512");
    assert_served(rig, "d b a c");
}

static void a_pack_on_tape_is_read_once_for_all_who_want_it(void **state)
{
    struct rig *rig = *state;
    ask(rig, (struct ticket){.urgency = URGENCY_RESTORE, .archive_id = 2, .uid = 1},
        "a@p+1 b@q+1 c@r+1");
    ask(rig, (struct ticket){.urgency = URGENCY_JOB, .archive_id = 2, .uid = 2}, "j@q+7");
    assert_served(rig, "j,b a,c");
}

static void duplicates_are_done_once_in_the_more_urgent_turn(void **state)
{
    struct rig *rig = *state;
    int64_t first = restore(rig, URGENCY_RESTORE, "a b c");
    int64_t second = ask(rig, (struct ticket){.urgency = URGENCY_JOB, .uid = 7}, "c d");
    assert_int_equal(depth(rig, -1), 4);
    assert_int_equal(depth(rig, 7), 2);
    assert_served(rig, "c d a b");
    assert_int_equal(figure(rig, first, "moved"), 3);
    assert_int_equal(figure(rig, second, "moved"), 2);
    assert_int_equal(figure(rig, first, "state"), TICKET_DONE);
}

static void a_file_is_in_one_lease_at_a_time_by_any_name(void **state)
{
    struct rig *rig = *state;
    archive(rig, 0, "x/f");
    AUTO(requests) held = lease(rig, &one);
    restore(rig, URGENCY_BLOCKED, "y/f");
    int64_t again = archive(rig, 1, "x/f");
    assert_null(lease(rig, &two));
    assert_true(finish(rig, held, OUTCOME_MOVED, NULL));
    assert_served(rig, "y/f");
    /* It may have changed after the mover read it, so a clerk looks. */
    AUTO(requests) look = lease(rig, NULL);
    assert_has_paths(look, "x/f");
    assert_int_equal(look->items[0]->ticket, again);
}

static void a_lost_lease_is_given_to_another_and_cannot_be_settled(void **state)
{
    struct rig *rig = *state;
    int64_t id = archive(rig, 0, "a");
    rig->config->queue.lease = -1;
    AUTO(requests) stale = lease(rig, &one);
    tend(rig);
    rig->config->queue.lease = 60000;
    AUTO(requests) fresh = lease(rig, &two);
    assert_has_paths(fresh, "a");
    assert_int_equal(fresh->items[0]->tries, 1);
    assert_false(finish(rig, stale, OUTCOME_MOVED, NULL));
    assert_int_equal(figure(rig, id, "moved"), 0);
    assert_true(finish(rig, fresh, OUTCOME_MOVED, NULL));
    assert_false(finish(rig, fresh, OUTCOME_MOVED, NULL));
    assert_int_equal(figure(rig, id, "moved"), 1);
}

static void leases_and_drains_outlive_the_manager(void **state)
{
    struct rig *rig = *state;
    int64_t id = archive(rig, 0, "a b c");
    AUTO(requests) held = lease(rig, &two);
    assert_int_equal(queue_drain(rig->queue, "two", true, &rig->err), 1);
    reopen(rig);
    assert_null(lease(rig, &two));
    assert_served(rig, "b c");
    assert_true(finish(rig, held, OUTCOME_MOVED, NULL));
    assert_int_equal(figure(rig, id, "moved"), 3);
    assert_int_equal(queue_drain(rig->queue, "nobody", true, &rig->err), -1);
}

static void cancelling_voids_the_lease_and_spares_the_rest(void **state)
{
    struct rig *rig = *state;
    int64_t id = archive(rig, 1, "d/a d/b dd e");
    archive(rig, 2, "d/b");
    AUTO(requests) held = lease(rig, &one);
    const struct strings paths = {(char *[]){(char *)"d"}, 1};
    assert_int_equal(queue_cancel(rig->queue, &(struct cancellation){3, 0, &paths}, &rig->err), 0);
    assert_int_equal(queue_cancel(rig->queue, &(struct cancellation){1, 0, &paths}, &rig->err), 1);
    assert_int_equal(depth(rig, -1), 3);
    json_auto_t *told = queue_renew(rig->queue, &one, NULL, NULL, &rig->err);
    assert_string_equal(json_string_value(json_array_get(told, 0)), held->lease.text);
    json_auto_t *still_held = json_pack("{si}", held->lease.text, 0);
    json_auto_t *told_again = queue_renew(rig->queue, &one, still_held, NULL, &rig->err);
    assert_true(json_equal(told_again, told));
    assert_false(finish(rig, held, OUTCOME_MOVED, NULL));
    assert_served(rig, "d/b dd e");
    assert_int_equal(figure(rig, id, "cancelled"), 2);
}

static void a_full_archive_pauses_its_own_work_with_one_alert(void **state)
{
    struct rig *rig = *state;
    archive(rig, 0, "a b");
    AUTO(requests) first = lease(rig, &one);
    AUTO(requests) second = lease(rig, &two);
    finish(rig, first, OUTCOME_NONE, &(struct error){ENOSPC, "no room"});
    finish(rig, second, OUTCOME_NONE, &(struct error){ENOSPC, "no room"});
    assert_int_equal(rig->alerts.count, 1);
    assert_string_equal(rig->alerts.items[0], "archiving to archive 1 is paused: no room");
    AUTO(requests) probe = NULL;
    must(queue_lease(rig->queue, &(struct offer){&one, .wait_ms = 60000}, &probe, &rig->err));
    finish(rig, probe, OUTCOME_NONE, &(struct error){ENOSPC, "no room"});
    assert_int_equal(rig->alerts.count, 1);
    restore(rig, URGENCY_RESTORE, "r");
    AUTO(requests) other = lease(rig, &one);
    assert_has_paths(other, "r");
}

static void one_failing_mover_pauses_nothing(void **state)
{
    struct rig *rig = *state;
    assert_null(lease(rig, &one));
    archive(rig, 0, "a");
    AUTO(requests) failed = lease(rig, &two);
    finish(rig, failed, OUTCOME_NONE, &(struct error){ENOENT, "not mounted"});
    assert_int_equal(rig->alerts.count, 0);
    AUTO(requests) next = lease(rig, &one);
    finish(rig, next, OUTCOME_NONE, &(struct error){ENOENT, "not mounted"});
    assert_int_equal(rig->alerts.count, 1);
}

static void the_spare_works_only_while_no_other_mover_does(void **state)
{
    struct rig *rig = *state;
    const struct mover_card spare = {(char *)"spare", 1, .is_spare = true};
    assert_null(lease(rig, &one));
    archive(rig, 0, "a");
    assert_null(lease(rig, &spare));
    queue_dismiss(rig->queue, "one");
    AUTO(requests) batch = lease(rig, &spare);
    assert_has_paths(batch, "a");
}

static void a_removal_waits_for_an_earlier_archive_of_its_path(void **state)
{
    struct rig *rig = *state;
    AUTO_TICKET errand = {0};
    archive(rig, 0, "d/a");
    int64_t removal = submit(rig, (struct ticket){TICKET_REMOVE, .urgency = URGENCY_ARCHIVE}, "d");
    restore(rig, URGENCY_RESTORE, "");
    assert_served(rig, "d/a");
    assert_int_equal(queue_take_errand(rig->queue, &errand, &rig->err), 1);
    assert_int_equal(errand.id, removal);
}

static void long_paths_that_begin_alike_stay_apart(void **state)
{
    struct rig *rig = *state;
    char stem[5001] = {0};
    memset(stem, 'd', sizeof(stem) - 1);
    AUTO_FREE char *words = text_format(&rig->err, "%s/a %s/b", stem, stem);
    archive(rig, 0, words);
    AUTO(requests) first = lease(rig, &one);
    reopen(rig);
    AUTO(requests) second = lease(rig, &one);
    assert_int_equal(strlen(second->items[0]->path), 5002);
    assert_string_not_equal(first->items[0]->path, second->items[0]->path);
    assert_true(finish(rig, first, OUTCOME_MOVED, NULL));
}

static void a_user_has_a_limit_on_open_tickets(void **state)
{
    struct rig *rig = *state;
    struct ticket wish = {TICKET_RESTORE, URGENCY_RESTORE, REACH_OWN, 1,
                          .paths = {(char *[]){(char *)"a"}, 1}};
    for (int i = 0; i < LIMIT_USER_TICKETS; i++)
        must(queue_submit(rig->queue, &wish, NULL, &rig->err));
    assert_int_equal(queue_submit(rig->queue, &wish, NULL, &rig->err), -1);
    assert_has(rig->err.text, "you have 100 tickets open");
    wish.uid = 2;
    must(queue_submit(rig->queue, &wish, NULL, &rig->err));
}

static void users_share_no_lease(void **state)
{
    struct rig *rig = *state;
    rig->config->archives->pack_size = 10 * MIB;
    archive(rig, 1, "a");
    archive(rig, 1, "b");
    archive(rig, 2, "x y");
    assert_served(rig, "a x,y b");
}

static void a_users_removal_holds_up_no_other_archive(void **state)
{
    struct rig *rig = *state;
    archive(rig, 0, "long");
    submit(rig, (struct ticket){TICKET_REMOVE, URGENCY_ARCHIVE, REACH_OWN, .uid = 1}, "");
    submit(rig, (struct ticket){TICKET_ARCHIVE, URGENCY_ARCHIVE, REACH_OWN, .uid = 1}, "");
    ask(rig, (struct ticket){TICKET_ARCHIVE, URGENCY_ARCHIVE, REACH_OWN, .uid = 2}, "theirs");
    archive(rig, 0, "roots");
}

static void a_cancelled_lease_keeps_its_files_through_a_restart(void **state)
{
    struct rig *rig = *state;
    rig->config->archives->pack_size = 10 * MIB;
    restore(rig, URGENCY_RESTORE, "a b");
    AUTO(requests) held = lease(rig, &one);
    const struct strings paths = {(char *[]){(char *)"a"}, 1};
    must(queue_cancel(rig->queue, &(struct cancellation){-1, 0, &paths}, &rig->err));
    reopen(rig);
    assert_null(lease(rig, &two));
    assert_false(finish(rig, held, OUTCOME_MOVED, NULL));
    reopen(rig);
    assert_served(rig, "b");
}

static void what_is_cancelled_while_it_waits_for_the_writer_is_not_committed(void **state)
{
    struct rig *rig = *state;
    int64_t id = archive(rig, 0, "a");
    AUTO(requests) held = lease(rig, &one);
    AUTO(requests) seized = queue_seize(rig->queue, held->lease.text, &rig->err);
    must(queue_confirm(rig->queue, seized, &rig->err));
    must(queue_cancel(rig->queue, &(struct cancellation){-1, .id = id}, &rig->err));
    assert_int_equal(queue_confirm(rig->queue, seized, &rig->err), -1);
    queue_let_go(rig->queue, seized);
    assert_false(finish(rig, held, OUTCOME_MOVED, NULL));
}

static void what_is_cancelled_before_the_walk_finds_it_is_counted(void **state)
{
    struct rig *rig = *state;
    AUTO(requests) found = files(rig, "d/a d/b e", 1);
    int64_t id = submit(rig, (struct ticket){.urgency = URGENCY_ARCHIVE}, "");
    const struct strings paths = {(char *[]){(char *)"d"}, 1};
    must(queue_cancel(rig->queue, &(struct cancellation){-1, id, &paths}, &rig->err));
    must(queue_add(rig->queue, id, found, &rig->err));
    assert_int_equal(figure(rig, id, "cancelled"), 2);
    assert_int_equal(figure(rig, id, "queued"), 1);
}

static void lost_movers_do_not_count_as_changes(void **state)
{
    struct rig *rig = *state;
    int64_t id = archive(rig, 0, "a");
    for (int i = 0; i < 3; i++) {
        rig->config->queue.lease = -1;
        requests_release(lease(rig, &one));
        tend(rig);
    }
    rig->config->queue.lease = 60000;
    for (int i = 0; i < 3; i++) {
        assert_int_equal(figure(rig, id, "failed"), 0);
        AUTO(requests) batch = lease(rig, &one);
        batch->items[0]->next_lane = 1;
        assert_true(finish(rig, batch, OUTCOME_AGAIN, NULL));
    }
    assert_int_equal(figure(rig, id, "failed"), 1);
}

enum { MODEL_FILES = 12, MODEL_STEPS = 150, MODEL_LEASES = 4 };

struct model {
    uint64_t random;
    struct requests *held[MODEL_LEASES];
    int64_t asked[MODEL_STEPS + 1]; /* by ticket */
    int64_t tickets;
};

static void take_step(struct rig *rig, struct model *model)
{
    static const enum outcome outcomes[] = {OUTCOME_MOVED, OUTCOME_MOVED, OUTCOME_FAILED,
                                            OUTCOME_NONE};
    uint64_t draw = next_random(&model->random);
    struct requests **slot = &model->held[draw / 16 % MODEL_LEASES];
    AUTO_BUFFER words = {0};
    char path[] = {(char)('a' + draw / 64 % MODEL_FILES), '\0'};
    if (draw % 16 < 3) {
        for (int i = 0; i < MODEL_FILES; i++)
            if (draw >> (20 + i) & 1)
                buffer_printf(&words, "%c ", 'a' + i);
        model->tickets = restore(rig, (enum urgency)(draw / 16 % 3), buffer_text(&words));
        model->asked[model->tickets] = (int64_t)words.length / 2;
    } else if (draw % 16 < 5) {
        struct cancellation which = {-1, (int64_t)(draw >> 20) % (model->tickets + 1),
                                     draw & 1 << 19 ? &(struct strings){(char *[]){path}, 1}
                                                    : NULL};
        must(queue_cancel(rig->queue, &which, &rig->err));
    } else if (draw % 16 == 5) {
        (draw & 1 << 19 ? reopen : tend)(rig);
    } else if (*slot) {
        finish(rig, *slot, outcomes[draw >> 20 & 3], NULL);
        requests_release(TAKE(*slot));
    } else {
        *slot = lease(rig, &one);
    }
}

static void every_request_is_counted_once_whatever_happens(void **state)
{
    struct rig *rig = *state;
    const char *seed = getenv("QUEUE_SEED");
    struct model model = {.random = 88172645463325252 + (seed ? strtoull(seed, NULL, 10) : 0)};
    for (int step = 0; step < MODEL_STEPS; step++)
        take_step(rig, &model);
    for (struct requests **slot = model.held; slot < model.held + MODEL_LEASES; slot++) {
        if (*slot)
            finish(rig, *slot, OUTCOME_MOVED, NULL);
        cleanup_requests(slot);
    }
    tend(rig);
    for (struct requests *batch; (batch = lease(rig, &one)); requests_release(batch))
        assert_true(finish(rig, batch, OUTCOME_MOVED, NULL));
    assert_int_equal(depth(rig, -1), 0);
    assert_true(model.tickets > 10);
    for (int64_t id = 1; id <= model.tickets; id++) {
        assert_in_range(figure(rig, id, "state"), TICKET_DONE, TICKET_CANCELLED);
        assert_int_equal(figure(rig, id, "moved") + figure(rig, id, "failed") +
                             figure(rig, id, "cancelled"),
                         model.asked[id]);
    }
}

struct reserve {
    struct queue *queue;
    atomic_bool *has_waited;
    struct requests *batch;
    int granted;
};

static bool note_waiting(const void *context)
{
    *((const struct reserve *)context)->has_waited = true;
    return true;
}

static void *offer_reserve(void *context)
{
    struct reserve *reserve = context;
    struct offer offer = {&one, WANTS_RESTORES, 60000, &(struct patience){note_waiting, reserve}};
    reserve->granted = queue_lease(reserve->queue, &offer, &reserve->batch, &(struct error){0});
    return NULL;
}

/* Whether a reserve that began to wait during an archive gets the restore that comes later. */
static bool reserve_is_served(struct rig *rig, bool archive_ends_first)
{
    atomic_bool has_waited = false;
    struct reserve reserve = {rig->queue, .has_waited = &has_waited};
    pthread_t thread;
    archive(rig, 0, "a");
    AUTO(requests) archiving = lease(rig, &one);
    assert_int_equal(pthread_create(&thread, NULL, offer_reserve, &reserve), 0);
    while (!has_waited)
        clock_sleep_ms(1);
    if (archive_ends_first)
        assert_true(finish(rig, archiving, OUTCOME_MOVED, NULL));
    restore(rig, URGENCY_RESTORE, "r");
    pthread_join(thread, NULL);
    must(reserve.granted);
    cleanup_requests(&reserve.batch);
    return reserve.granted;
}

static void the_reserve_restores_while_the_slots_archive(void **state)
{
    assert_true(reserve_is_served(*state, false));
}

static void the_reserve_leaves_restores_to_a_slot_that_came_free(void **state)
{
    assert_false(reserve_is_served(*state, true));
    assert_served(*state, "r");
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, start_rig, stop_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(blocked_go_first_then_jobs_by_start_then_restores_then_archives),
        RIGGED(archives_get_every_eighth_turn_while_restores_wait),
        RIGGED(users_take_turns_however_many_tickets_they_have),
        cmocka_unit_test(shares_of_the_work_stay_equal_for_any_sizes),
        RIGGED(restores_go_by_pack_and_offset),
        RIGGED(a_pack_on_tape_is_read_once_for_all_who_want_it),
        RIGGED(duplicates_are_done_once_in_the_more_urgent_turn),
        RIGGED(a_file_is_in_one_lease_at_a_time_by_any_name),
        RIGGED(a_lost_lease_is_given_to_another_and_cannot_be_settled),
        RIGGED(leases_and_drains_outlive_the_manager),
        RIGGED(cancelling_voids_the_lease_and_spares_the_rest),
        RIGGED(a_full_archive_pauses_its_own_work_with_one_alert),
        RIGGED(one_failing_mover_pauses_nothing),
        RIGGED(the_spare_works_only_while_no_other_mover_does),
        RIGGED(the_reserve_restores_while_the_slots_archive),
        RIGGED(the_reserve_leaves_restores_to_a_slot_that_came_free),
        RIGGED(a_removal_waits_for_an_earlier_archive_of_its_path),
        RIGGED(long_paths_that_begin_alike_stay_apart),
        RIGGED(a_user_has_a_limit_on_open_tickets),
        RIGGED(users_share_no_lease),
        RIGGED(a_users_removal_holds_up_no_other_archive),
        RIGGED(a_cancelled_lease_keeps_its_files_through_a_restart),
        RIGGED(what_is_cancelled_while_it_waits_for_the_writer_is_not_committed),
        RIGGED(what_is_cancelled_before_the_walk_finds_it_is_counted),
        RIGGED(lost_movers_do_not_count_as_changes),
        RIGGED(every_request_is_counted_once_whatever_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
