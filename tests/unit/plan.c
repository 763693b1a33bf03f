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
    struct sighting sighting = {id, world->now + in_ms, nodes, false};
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
    assert_true(node(world, "n1")->is_withdrawn);
    assert_string_equal(copying(world, "n5"), "1");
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
    plan_mark_started(&world->plan, "1");
    decide(world, 1);
    assert_int_equal(world->plan.transfers, 0);
    see(world, "2", 9000, "");
    assert_int_equal(plan_sweep(&world->plan, world->now, &err), 0);
    decide(world, 1);
    assert_string_equal(copying(world, "n1"), "2");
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
    for (int step = 0; step < 20000; step++) {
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
    assert_true(ended > 1000);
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
}

#define PLAN_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(the_soonest_start_goes_first_on_a_node_and_across_the_site),
        PLAN_TEST(nothing_is_fetched_beyond_the_horizon_for_output_or_twice_for_an_array),
        PLAN_TEST(a_plan_that_flaps_stops_no_transfer_and_one_that_moves_for_good_does),
        PLAN_TEST(a_sooner_job_takes_a_node_from_a_later_one_which_resumes_afterwards),
        PLAN_TEST(a_failure_is_tried_again_later_and_holds_up_nobody),
        PLAN_TEST(a_node_that_is_staging_a_start_begins_no_prefetch),
        PLAN_TEST(no_sequence_of_plans_breaks_the_limits),
        cmocka_unit_test(a_wide_job_forms_a_tree_with_one_reader_of_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
