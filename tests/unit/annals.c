/* The manager's record of nodes and GPUs. postgres.h says how to run it on PostgreSQL. */
#include "postgres.h"

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "slurm/annals.h"

static void hear(struct annals *annals, const char *node, int staged, int job, int uid, int idle_ms,
                 int64_t age_ms)
{
    struct error err;
    json_int_t at = clock_wall_ms() - age_ms;
    json_auto_t *report = json_pack(
        "{s[] s{si} s{si si} si s[{si si ss si sI si si}]}", "gpus", "sums", "staged", staged,
        "cache", "used", 1, "size", 10, "interval_ms", 1000, "uses", "job", job, "uid", uid, "name",
        "train", "first_at", 1, "last_at", at, "gpu_ms", 1000, "idle_io_ms", idle_ms);
    assert_int_equal(annals_hear_node(annals, node, report, &err), 0);
}

static void assert_ranks(struct annals *annals, struct ranking ranking, const char *expected)
{
    struct error err;
    AUTO_BUFFER text = {0};
    json_auto_t *ranks = annals_rank(annals, &ranking, &err);
    assert_non_null(ranks);
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        buffer_printf(&text, "%s/%d:%d ", json_text_at(rank, "id"), (int)json_int_at(rank, "uid"),
                      (int)json_int_at(rank, "idle_io_ms"));
    }
    assert_string_equal(buffer_text(&text), expected);
}

static void check_annals(const struct config *config)
{
    struct error err;
    struct node_totals totals;
    AUTO(annals) annals = annals_open(config, &err);
    assert_non_null(annals);
    hear(annals, "a", 500, 1, 10, 100, 0);
    hear(annals, "a", 700, 1, 10, 200, 0);
    hear(annals, "b", 0, 1, 10, 200, 0);
    hear(annals, "b", 0, 2, 20, 300, 0);
    hear(annals, "a", 30, 3, 20, 900, 50000);
    assert_ranks(annals, (struct ranking){.uid = -1, .limit = 9}, "3/20:900 1/10:400 2/20:300 ");
    assert_ranks(annals, (struct ranking){.uid = 20, .limit = 1, .skip = 1}, "2/20:300 ");
    assert_ranks(annals, (struct ranking){true, .uid = -1, .limit = 9}, "/20:1200 /10:400 ");
    assert_int_equal(annals_counts(annals).bytes[WAY_STAGED], 230);

    json_auto_t *traffic = annals_traffic(annals, 2, 60, &err);
    const json_t *staged = json_object_get(traffic, "staged");
    assert_int_equal(json_integer_value(json_array_get(staged, 0)) +
                         json_integer_value(json_array_get(staged, 1)),
                     230);
    json_auto_t *nodes = annals_nodes(annals, "a", 5, &err);
    assert_string_equal(json_text_at(json_array_get(nodes, 0), "name"), "b");
    assert_true(annals_node_totals(annals, &totals, &err) >= 0);
    assert_memory_equal(&totals, (&(struct node_totals){2, 0, 2, 20}), sizeof(totals));
    json_auto_t *own = annals_uses(annals, 1, 10, &err);
    json_auto_t *others = annals_uses(annals, 1, 20, &err);
    assert_int_equal(json_array_size(own), 2);
    assert_true(others && json_array_size(others) == 0);

    assert_int_equal(annals_expire(annals, 40000, &err), 0);
    assert_ranks(annals, (struct ranking){.uid = -1, .limit = 9}, "1/10:400 2/20:300 ");
}

static void note_wait(struct annals *annals, const char *id, int64_t gpus)
{
    struct job job = {.id = (char *)id, .uid = 10};
    annals_note_wait(annals, &(struct order){&job, (char[]){"train"}, .gpus = gpus}, 300);
}

static void check_old_wait(const struct config *config)
{
    struct error err;
    AUTO(annals) annals = annals_open(config, &err);
    note_wait(annals, "7", 0);
    note_wait(annals, "8", 0);
    hear(annals, "a", 0, 7, 10, 100, -50000);
    struct ranking ranking = {.since = clock_wall_ms() + 1000, .uid = -1, .limit = 9};
    json_auto_t *jobs = annals_rank(annals, &ranking, &err);
    assert_true(json_is_true(json_object_get(json_array_get(jobs, 0), "has_directives")));
    ranking.is_of_users = true;
    ranking.since = 0;
    json_auto_t *users = annals_rank(annals, &ranking, &err);
    assert_int_equal(json_int_at(json_array_get(users, 0), "jobs_with_directives"), 1);
    ranking.since = clock_wall_ms() + 100000;
    assert_ranks(annals, ranking, "");
}

static int64_t log_size(const struct config *config)
{
    struct stat found;
    AUTO_FREE char *log =
        path_join(config->manager.state_directory, "annals.db-wal", &(struct error){0});
    return stat(log, &found) < 0 ? 0 : found.st_size;
}

static void check_kept_wait(const struct config *config)
{
    struct error err;
    struct annals *first = annals_open(config, &err);
    int64_t size = log_size(config);
    note_wait(first, "7", 2);
    assert_int_equal(log_size(config), size);
    annals_close(first);
    AUTO(annals) annals = annals_open(config, &err);
    json_auto_t *uses = annals_uses(annals, 7, 10, &err);
    assert_int_equal(json_int_at(json_array_get(uses, 0), "wait_ms"), 600);
}

static void check_wild_figures(const struct config *config)
{
    static const json_int_t figures[] = {INT64_MIN, INT64_MAX, 0, INT64_MAX, INT64_MAX};
    struct error err;
    struct node_totals totals;
    AUTO(annals) annals = annals_open(config, &err);
    for (size_t i = 0; i < 2 * COUNT_OF(figures); i++) {
        json_int_t n = figures[i / 2];
        json_auto_t *report =
            json_pack("{s[] s{sI sI} s{sI} sI s[{si sI sI sI}]}", "gpus", "sums", "staged", n,
                      "gpu_ms", n, "cache", "used", n, "interval_ms", n, "uses", "job", 7,
                      "last_at", (json_int_t)clock_wall_ms(), "gpu_ms", n, "idle_io_ms", n);
        assert_int_equal(annals_hear_node(annals, i % 2 ? "a" : "b", report, &err), 0);
    }
    json_auto_t *ranks = annals_rank(annals, &(struct ranking){.uid = -1, .limit = 9}, &err);
    assert_int_equal(json_array_size(ranks), 1);
    assert_true(annals_node_totals(annals, &totals, &err) >= 0);
    assert_true(annals_counts(annals).gpu_ms > 0 && annals_counts(annals).bytes[WAY_STAGED] > 0);
}

enum { MODEL_JOBS = 40, MODEL_USERS = 3, MODEL_AGE_MS = 4 * 86400000 };

struct model_job {
    int idle_ms;
    int64_t age_ms;
};

static void assert_users(struct annals *annals, const struct model_job *jobs, int64_t period_ms)
{
    struct error err;
    int64_t expected[MODEL_USERS][2] = {0}, found[MODEL_USERS][2] = {0};
    struct ranking ranking = {true, clock_wall_ms() - period_ms, -1, MODEL_JOBS, 0};
    json_auto_t *users = annals_rank(annals, &ranking, &err);
    if (!users)
        fail_msg("%s", err.text);
    for (int i = 0; i < MODEL_JOBS; i++) {
        bool counts = jobs[i].idle_ms > 0 && jobs[i].age_ms < period_ms;
        expected[i % MODEL_USERS][0] += counts;
        expected[i % MODEL_USERS][1] += counts ? jobs[i].idle_ms : 0;
    }
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        found[json_int_at(user, "uid")][0] = json_int_at(user, "jobs");
        found[json_int_at(user, "uid")][1] = json_int_at(user, "idle_io_ms");
    }
    assert_memory_equal(found, expected, sizeof(found));
}

/* Ages are whole multiples of 20 minutes, and periods end half way between two. */
static void check_moving_sums(const struct config *config)
{
    enum { STEP_MS = 1200000, STEPS = MODEL_AGE_MS / STEP_MS };
    struct error err;
    struct model_job jobs[MODEL_JOBS] = {0};
    unsigned seed = 1;
    AUTO(annals) annals = annals_open(config, &err);
    for (int round = 1; round <= 200; round++) {
        int i = rand_r(&seed) % MODEL_JOBS;
        int64_t period_ms = (int64_t)(rand_r(&seed) % STEPS) * STEP_MS + STEP_MS / 2;
        jobs[i] =
            (struct model_job){1 + rand_r(&seed) % 999, (int64_t)(rand_r(&seed) % STEPS) * STEP_MS};
        hear(annals, "a", 0, i, i % MODEL_USERS, jobs[i].idle_ms, jobs[i].age_ms);
        assert_users(annals, jobs, period_ms);
        if (round % 50 != 0)
            continue;
        assert_int_equal(annals_expire(annals, period_ms, &err), 0);
        for (i = 0; i < MODEL_JOBS; i++)
            jobs[i].idle_ms *= jobs[i].age_ms < period_ms;
    }
}

static void check_older_database(const struct config *config)
{
    static const char sqlite[] =
        "-- name: open\nDROP TRIGGER use_is_put; DROP TRIGGER use_expires; DROP VIEW spans;"
        "DROP TABLE unsummed; DROP TABLE jobs; DROP TABLE users;";
    static const char postgres[] = "-- name: open\nDROP TABLE unsummed, jobs, users CASCADE;";
    struct error err;
    struct state_db older = {
        annals_database.file, sqlite, {annals_database.schema.name, postgres, 1}};
    struct annals *first = annals_open(config, &err);
    hear(first, "a", 0, 1, 10, 100, 0);
    annals_close(first);
    struct db *db = state_db_open(config, &older, &err);
    assert_non_null(db);
    db_close(db);
    AUTO(annals) annals = annals_open(config, &err);
    assert_ranks(annals, (struct ranking){.uid = -1, .limit = 9}, "1/10:100 ");
    assert_ranks(annals, (struct ranking){true, .uid = -1, .limit = 9}, "/10:100 ");
}

static void check_older_writer(const struct config *config)
{
    static const char sql[] = "-- name: open\nDELETE FROM uses WHERE job = 1;";
    struct error err;
    struct state_db older = {annals_database.file, sql, {annals_database.schema.name, sql, 1}};
    struct annals *first = annals_open(config, &err);
    hear(first, "a", 0, 1, 10, 100, 0);
    hear(first, "a", 0, 2, 10, 200, 0);
    assert_int_equal(annals_sum_up(first, &err), 0);
    annals_close(first);
    struct db *db = state_db_open(config, &older, &err);
    assert_non_null(db);
    db_close(db);
    AUTO(annals) annals = annals_open(config, &err);
    assert_ranks(annals, (struct ranking){true, .uid = -1, .limit = 9}, "/10:200 ");
}

static void in_new_annals(void (*check)(const struct config *config))
{
    char top[] = "/var/tmp/millrace-test.XXXXXX";
    struct config config = {.manager.state_directory = mkdtemp(top)};
    config.catalog.postgres = postgres_without(annals_database.schema.name);
    check(&config);
    AUTO_FD int holder = open("/var/tmp", O_PATH);
    assert_int_equal(dir_remove_tree(holder, path_name(top), &(struct error){0}), 0);
}

static void reports_are_summed_ranked_and_forgotten(void **state)
{
    in_new_annals(check_annals);
}

static void a_job_has_directives_if_staged_before_the_period_or_with_no_whole_gpu(void **state)
{
    in_new_annals(check_old_wait);
}

static void a_hooks_wait_is_kept_without_touching_the_database(void **state)
{
    in_new_annals(check_kept_wait);
}

static void a_nodes_wild_figures_break_no_sum(void **state)
{
    in_new_annals(check_wild_figures);
}

static void users_sums_follow_their_jobs_for_any_period(void **state)
{
    in_new_annals(check_moving_sums);
}

static void a_database_from_before_the_sums_is_ranked(void **state)
{
    in_new_annals(check_older_database);
}

static void the_sums_follow_what_a_release_without_them_has_changed(void **state)
{
    in_new_annals(check_older_writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_are_summed_ranked_and_forgotten),
        cmocka_unit_test(a_job_has_directives_if_staged_before_the_period_or_with_no_whole_gpu),
        cmocka_unit_test(a_hooks_wait_is_kept_without_touching_the_database),
        cmocka_unit_test(a_nodes_wild_figures_break_no_sum),
        cmocka_unit_test(users_sums_follow_their_jobs_for_any_period),
        cmocka_unit_test(a_database_from_before_the_sums_is_ranked),
        cmocka_unit_test(the_sums_follow_what_a_release_without_them_has_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
