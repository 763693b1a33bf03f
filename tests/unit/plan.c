#include "check.h"

#include "slurm/holdings.h"
#include "slurm/plan.h"

enum { SETTLE = 1000, HOUR = 3600 * 1000 };

struct world {
    struct config config;
    struct plan plan;
    int64_t now;
};

static int set_up(void **state)
{
    struct world *world = *state = calloc(1, sizeof(*world));
    world->config.planner.settle = SETTLE;
    world->config.planner.horizon = HOUR;
    world->config.planner.transfers = 2;
    world->plan.config = &world->config;
    world->now = 1000000;
    return 0;
}

static int tear_down(void **state)
{
    plan_free(&((struct world *)*state)->plan);
    free(*state);
    return 0;
}

static json_t *make_order(const char *id, const char *path, const char *mode)
{
    return json_pack("{ss ss si si s[{ss ss}]}", "key", id, "id", id, "uid", 1, "gid", 1, "paths",
                     "path", path, "mode", mode);
}

static void add(struct world *world, const char *id, const char *path)
{
    struct error err;
    json_auto_t *order = make_order(id, path, "ro");
    assert_int_equal(plan_add(&world->plan, order, world->now - SETTLE, &err), 0);
}

static void see(struct world *world, const char *id, int64_t in_ms, const char *nodes)
{
    struct error err;
    struct sighting sighting = {.id = id, .start = world->now + in_ms, .node_list = nodes};
    assert_int_equal(plan_observe(&world->plan, &sighting, world->now, &err), 0);
}

static void decide(struct world *world, int64_t later_ms)
{
    struct error err;
    world->now += later_ms;
    assert_int_equal(plan_decide(&world->plan, world->now, &err), 0);
}

static struct plan_node *node(struct world *world, const char *name)
{
    return map_find(&world->plan.nodes, name);
}

static const char *copying(struct world *world, const char *name)
{
    return json_text_at(node(world, name)->transfer, "id");
}

static void end(struct world *world, const char *name, enum plan_outcome outcome)
{
    plan_end_transfer(&world->plan, node(world, name), outcome, world->now);
    decide(world, 1);
}

static void the_soonest_start_goes_first_on_a_node_and_across_the_site(void **state)
{
    struct world *world = *state;
    const char *const jobs[][3] = {
        {"1", "/a", "n1"}, {"2", "/b", "n2"}, {"3", "/c", "n3"}, {"4", "/d", "n3"}};
    for (int i = 0; i < 4; i++) {
        add(world, jobs[i][0], jobs[i][1]);
        see(world, jobs[i][0], 9000 - i * 1000, jobs[i][2]);
    }
    decide(world, 0);
    assert_string_equal(copying(world, "n1"), "");
    assert_string_equal(copying(world, "n2"), "2");
    assert_string_equal(copying(world, "n3"), "4");
    end(world, "n3", PLAN_ARRIVED);
    assert_string_equal(copying(world, "n3"), "3");
    end(world, "n2", PLAN_ARRIVED);
    assert_string_equal(copying(world, "n1"), "1");
}

static void nothing_is_fetched_beyond_the_horizon_for_output_or_twice_for_an_array(void **state)
{
    struct world *world = *state;
    struct error err;
    json_auto_t *output = make_order("9", "/out", "out");
    assert_int_equal(plan_add(&world->plan, output, world->now, &err), 0);
    assert_int_equal(world->plan.jobs.count, 0);
    add(world, "1", "/a");
    add(world, "2", "/a");
    add(world, "3", "/far");
    see(world, "1", 1000, "n1");
    see(world, "2", 2000, "n1");
    see(world, "3", 2 * HOUR, "n1");
    decide(world, 0);
    end(world, "n1", PLAN_ARRIVED);
    assert_int_equal(world->plan.transfers, 0);
    json_auto_t *report = plan_report(&world->plan, "2");
    assert_string_equal(json_text_at(json_array_get(json_object_get(report, "nodes"), 0), "state"),
                        "ready");
}

static void a_plan_that_flaps_stops_no_transfer_and_one_that_moves_for_good_does(void **state)
{
    struct world *world = *state;
    world->config.planner.transfers = 10;
    add(world, "1", "/a");
    const char *const nodes[] = {"n1", "n2", "n1", "n3", "n1", "n4", "n1", "n5"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        see(world, "1", 9000, nodes[i]);
        decide(world, SETTLE / 4);
        assert_false(node(world, "n1")->is_withdrawn);
    }
    assert_int_equal(world->plan.transfers, 2);
    decide(world, 4 * SETTLE);
    assert_true(node(world, "n2")->is_withdrawn);
    assert_false(node(world, "n1")->is_withdrawn);
    assert_string_equal(copying(world, "n5"), "1");
}

static void a_job_whose_plan_never_rests_gets_one_copy_and_keeps_it(void **state)
{
    struct world *world = *state;
    add(world, "1", "/a");
    const char *const nodes[] = {"n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8", "n9"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        see(world, "1", 9000, nodes[i]);
        if (i >= 3)
            decide(world, SETTLE);
        if (i == 5)
            end(world, "n4", PLAN_ARRIVED);
        assert_int_equal(world->plan.transfers, i == 3 || i == 4);
    }
    assert_int_equal(node(world, "n4")->slot_count, 1);
    decide(world, 4 * SETTLE);
    end(world, "n9", PLAN_ARRIVED);
    decide(world, SETTLE);
    assert_int_equal(node(world, "n4")->slot_count, 0);
}

static void a_sooner_job_takes_a_node_from_a_later_one_which_resumes_afterwards(void **state)
{
    struct world *world = *state;
    add(world, "1", "/late");
    see(world, "1", 90000, "n1");
    decide(world, 0);
    add(world, "2", "/soon");
    see(world, "2", 9000, "n1");
    decide(world, 1);
    assert_false(node(world, "n1")->is_withdrawn);
    decide(world, SETTLE);
    assert_true(node(world, "n1")->is_withdrawn);
    end(world, "n1", PLAN_FAILED);
    assert_string_equal(copying(world, "n1"), "2");
    end(world, "n1", PLAN_ARRIVED);
    assert_string_equal(copying(world, "n1"), "1");
}

static void a_failure_is_tried_again_later_and_holds_up_nobody(void **state)
{
    struct world *world = *state;
    add(world, "1", "/too-large");
    add(world, "2", "/small");
    see(world, "1", 1000, "n1");
    see(world, "2", 2000, "n1");
    decide(world, 0);
    end(world, "n1", PLAN_FAILED);
    assert_string_equal(copying(world, "n1"), "2");
    end(world, "n1", PLAN_ARRIVED);
    assert_string_equal(copying(world, "n1"), "");
    decide(world, 30000);
    assert_string_equal(copying(world, "n1"), "1");
}

static void a_node_that_is_staging_a_start_begins_no_prefetch(void **state)
{
    struct world *world = *state;
    struct error err;
    add(world, "1", "/a");
    add(world, "2", "/b");
    see(world, "1", 0, "n1");
    see(world, "2", 9000, "n1");
    plan_mark_started(&world->plan, "1", world->now);
    decide(world, 1);
    assert_int_equal(world->plan.transfers, 0);
    see(world, "2", 9000, "");
    assert_int_equal(plan_sweep(&world->plan, world->now, &err), 0);
    decide(world, 1);
    assert_string_equal(copying(world, "n1"), "2");
}

static void a_job_that_is_requeued_held_or_no_longer_planned_blocks_no_node(void **state)
{
    struct world *world = *state;
    struct error err;
    const char *const jobs[][2] = {{"1", "/a"}, {"2", "/b"}, {"3", "/c"}, {"4", "/d"}};
    for (int i = 0; i < 4; i++) {
        add(world, jobs[i][0], jobs[i][1]);
        see(world, jobs[i][0], i, "n1");
    }
    plan_mark_started(&world->plan, "1", world->now++);
    see(world, "1", -1, "n1");
    decide(world, 0);
    assert_string_equal(copying(world, "n1"), "1");
    end(world, "n1", PLAN_ARRIVED);

    struct sighting held = {.id = "3", .node_list = "n1", .is_held = true};
    assert_int_equal(plan_observe(&world->plan, &held, world->now, &err), 0);
    world->now += 5 * SETTLE;
    assert_int_equal(plan_observe(&world->plan, &held, world->now, &err), 0);
    see(world, "1", -1, "n1");
    see(world, "4", 9000, "");
    add(world, "5", "/e");
    see(world, "5", 90000, "n1");
    assert_int_equal(plan_sweep(&world->plan, world->now, &err), 0);
    end(world, "n1", PLAN_ARRIVED);
    assert_string_equal(copying(world, "n1"), "5");
}

static void a_wide_job_whose_plan_keeps_changing_is_followed_where_it_does_not(void **state)
{
    struct world *world = *state;
    struct error err;
    add(world, "1", "/a");
    for (int i = 0; i < 30; i++) {
        AUTO_FREE char *list = text_format(&err, "%s,m%d", i < 10 ? "n0" : "n1", i);
        see(world, "1", i < 10 ? 2 * HOUR : 9000, list);
        decide(world, SETTLE / 2);
    }
    assert_string_equal(copying(world, "n1"), "1");
    assert_int_equal(world->plan.transfers, 1);
}

static void dead_nodes_starve_no_other_and_one_that_is_back_gets_its_turn(void **state)
{
    struct world *world = *state;
    struct error err;
    int served = 0;
    int calls[20] = {0};
    world->config.planner.transfers = 1;
    add(world, "1", "/a");
    see(world, "1", 1000, "dead[0-19]");
    for (int step = 0; step < 200; step++) {
        AUTO_FREE char *path = text_format(&err, "/%d", step);
        add(world, "2", path);
        see(world, "2", HOUR / 2, "live");
        decide(world, 0);
        world->now += 5000;
        for (size_t i = 0; i < COUNT_OF(calls); i++) {
            AUTO_FREE char *name = text_format(&err, "dead%zu", i);
            if (node(world, name)->transfer && ++calls[i])
                plan_end_transfer(&world->plan, node(world, name), PLAN_UNREACHABLE, world->now);
        }
        if (node(world, "live")->transfer && ++served)
            plan_end_transfer(&world->plan, node(world, "live"), PLAN_ARRIVED, world->now);
        see(world, "1", 1000, "dead[0-19]");
    }
    assert_in_range(served, 80, 200);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_true(calls[i] >= 4);
}

static void under_a_limit_a_wide_job_gets_its_first_copy_at_the_full_rate(void **state)
{
    struct world *world = *state;
    uint64_t hash;
    world->config.planner.bandwidth = 1000;
    world->config.planner.transfers = 16;
    add(world, "1", "/a");
    see(world, "1", 9000, "n[1-8]");
    decide(world, 0);
    decide(world, 2 * SETTLE);
    json_auto_t *agenda = plan_news(&world->plan, node(world, "n1"), &hash);
    assert_int_equal(json_int_at(agenda, "bandwidth"), 1000);
    end(world, "n1", PLAN_ARRIVED);
    assert_int_equal(world->plan.transfers, 7);
}

/* Else its order would go out though the node's address was not found. */
static void a_transfer_that_is_tried_again_begins_with_an_agenda(void **state)
{
    struct world *world = *state;
    uint64_t hash;
    add(world, "1", "/a");
    see(world, "1", 9000, "n1");
    decide(world, 0);
    json_auto_t *first = plan_news(&world->plan, node(world, "n1"), &hash);
    node(world, "n1")->told = hash;
    plan_end_transfer(&world->plan, node(world, "n1"), PLAN_UNREACHABLE, world->now);
    decide(world, 9000);
    json_auto_t *second = plan_news(&world->plan, node(world, "n1"), &hash);
    assert_true(json_equal(first, second));
}

static void a_copy_that_is_lost_as_soon_as_it_arrives_is_fetched_again(void **state)
{
    struct world *world = *state;
    add(world, "1", "/a");
    see(world, "1", 9000, "n1");
    decide(world, 0);
    node(world, "n1")->post.report =
        json_pack("{s[{ssss}]}", "paths", "mode", "ro", "placement", "local");
    end(world, "n1", PLAN_ARRIVED);
    assert_null(node(world, "n1")->transfer);
    json_auto_t *reply = json_pack("{s{}}", "held");
    plan_hear(node(world, "n1"), 1, reply, world->now);
    decide(world, 1);
    assert_non_null(node(world, "n1")->transfer);
}

static void a_withdrawn_transfer_that_does_not_stop_becomes_overdue(void **state)
{
    struct world *world = *state;
    add(world, "1", "/a");
    see(world, "1", 9000, "n1");
    decide(world, 0);
    add(world, "2", "/b");
    see(world, "2", 5000, "n[1-2]");
    for (int i = 0; i < 5; i++)
        decide(world, SETTLE);
    assert_false(plan_is_overdue(&world->plan, node(world, "n1"), world->now));
    decide(world, 2 * SETTLE);
    assert_true(plan_is_overdue(&world->plan, node(world, "n1"), world->now));
    assert_false(plan_is_overdue(&world->plan, node(world, "n2"), world->now));
}

static void check_limits(struct world *world)
{
    struct error err;
    AUTO_FREE void **nodes = map_items(&world->plan.nodes, &err);
    size_t transfers = 0;
    int64_t bandwidth = 0;
    for (size_t i = 0; i < world->plan.nodes.count; i++) {
        const struct plan_node *each = nodes[i];
        uint64_t hash;
        size_t copies = 0;
        json_auto_t *agenda = plan_news(&world->plan, each, &hash);
        for (size_t j = 0; j < each->slot_count; j++)
            copies += each->slots[j].state == SLOT_COPYING;
        assert_int_equal(copies, each->transfer != NULL);
        assert_int_equal(json_int_at(agenda, "bandwidth") > 0,
                         each->transfer && !each->is_withdrawn);
        transfers += copies;
        bandwidth += json_int_at(agenda, "bandwidth");
    }
    assert_int_equal(transfers, world->plan.transfers);
    assert_in_range(transfers, 0, world->config.planner.transfers);
    assert_in_range(bandwidth, 0, world->config.planner.bandwidth);
}

static void no_sequence_of_plans_breaks_the_limits(void **state)
{
    struct world *world = *state;
    uint64_t seed = 11;
    struct error err;
    int ended = 0;
    world->config.planner.bandwidth = 1000;
    world->config.planner.transfers = 3;
    for (int step = 0; step < 30000; step++) {
        AUTO_FREE char *id = text_format(&err, "%d", (int)(next_random(&seed) % 40));
        AUTO_FREE char *path = text_format(&err, "/%d", (int)(next_random(&seed) % 30));
        int first = (int)(next_random(&seed) % 5);
        AUTO_FREE char *name = text_format(&err, "n%d", first);
        AUTO_FREE char *list = text_format(&err, "n[%d-%d]", first, first + step % 3);
        uint64_t draw = next_random(&seed) % 20;
        if (draw < 4)
            add(world, id, path);
        else if (draw < 14)
            see(world, id, (int64_t)(next_random(&seed) % 50000), list);
        else if (draw == 14)
            assert_int_equal(plan_sweep(&world->plan, world->now - 20 * SETTLE, &err), 0);
        else if (node(world, name) && node(world, name)->transfer && ++ended)
            end(world, name, (enum plan_outcome)(draw % 3));
        decide(world, (int64_t)(next_random(&seed) % (SETTLE / 3)));
        check_limits(world);
    }
    assert_in_range(ended, 1000, 30000);
}

/* The index of the node that is asked first, or -1 for the shared file system. */
static int claim(struct holdings *holdings, int number, const json_t *order)
{
    char name[16];
    snprintf(name, sizeof(name), "%d", number);
    struct post post = {.name = name, .address = name, .hostname = name};
    json_auto_t *own = holdings_claim(holdings, &post, order);
    const json_t *peers =
        json_object_get(json_array_get(json_object_get(own, "paths"), 0), "peers");
    const char *first = json_string_value(json_array_get(peers, 0));
    return first ? (int)strtol(first, NULL, 10) : -1;
}

static void a_wide_job_forms_a_tree_with_one_reader_of_the_source(void **state)
{
    struct error err;
    AUTO(holdings) holdings = holdings_create(&err);
    json_auto_t *order = make_order("1", "/a", "ro");
    assert_int_equal(claim(holdings, 0, order), -1);
    for (int i = 1; i < 1000; i++)
        assert_int_equal(claim(holdings, i, order), (i - 1) / 3);
    json_auto_t *other = make_order("2", "/b", "ro");
    assert_int_equal(claim(holdings, 1, other), -1);
    holdings_settle(holdings, &(struct post){.name = (char[]){"1"}}, other);
    assert_int_equal(claim(holdings, 2, other), -1);

    json_auto_t *cut_short = make_order("3", "/c", "ro");
    json_auto_t *report =
        json_pack("{ss s[{ss si}]}", "key", "3", "paths", "placement", "shared", "copied_files", 7);
    char name[] = "4";
    holdings_settle(
        holdings, &(struct post){.name = name, .address = name, .hostname = name, .report = report},
        cut_short);
    assert_int_equal(claim(holdings, 5, cut_short), 4);
}

#define PLAN_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(the_soonest_start_goes_first_on_a_node_and_across_the_site),
        PLAN_TEST(nothing_is_fetched_beyond_the_horizon_for_output_or_twice_for_an_array),
        PLAN_TEST(a_plan_that_flaps_stops_no_transfer_and_one_that_moves_for_good_does),
        PLAN_TEST(a_job_whose_plan_never_rests_gets_one_copy_and_keeps_it),
        PLAN_TEST(a_sooner_job_takes_a_node_from_a_later_one_which_resumes_afterwards),
        PLAN_TEST(a_failure_is_tried_again_later_and_holds_up_nobody),
        PLAN_TEST(a_node_that_is_staging_a_start_begins_no_prefetch),
        PLAN_TEST(a_job_that_is_requeued_held_or_no_longer_planned_blocks_no_node),
        PLAN_TEST(a_wide_job_whose_plan_keeps_changing_is_followed_where_it_does_not),
        PLAN_TEST(dead_nodes_starve_no_other_and_one_that_is_back_gets_its_turn),
        PLAN_TEST(under_a_limit_a_wide_job_gets_its_first_copy_at_the_full_rate),
        PLAN_TEST(a_transfer_that_is_tried_again_begins_with_an_agenda),
        PLAN_TEST(a_copy_that_is_lost_as_soon_as_it_arrives_is_fetched_again),
        PLAN_TEST(a_withdrawn_transfer_that_does_not_stop_becomes_overdue),
        PLAN_TEST(no_sequence_of_plans_breaks_the_limits),
        cmocka_unit_test(a_wide_job_forms_a_tree_with_one_reader_of_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
