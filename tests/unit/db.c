/* What both kinds of struct db must do. postgres.h says how to run it on PostgreSQL. */
#include "postgres.h"

#include "base/db_postgres.h"
#include "base/election.h"

#define must(call)                    \
    do {                              \
        if ((call) < 0)               \
            fail_msg("%s", err.text); \
    } while (0)

#define TABLE "CREATE TABLE t (n bigint PRIMARY KEY, b bytea);\n"
#define STATEMENTS                                     \
    "-- name: begin\nBEGIN;\n"                         \
    "-- name: commit\nCOMMIT;\n"                       \
    "-- name: roll_back\nROLLBACK;\n"                  \
    "-- name: add\nINSERT INTO t VALUES ($1, $2);\n"   \
    "-- name: drop\nDELETE FROM t WHERE n < $1;\n"     \
    "-- name: get\nSELECT b, n FROM t WHERE n = $1;\n" \
    "-- name: count\nSELECT count(*) FROM t;\n"

static const struct db_schema schema = {
    "millrace_test",
    "-- name: open\n-- name: schema\n" TABLE STATEMENTS
    "-- name: get_all\n-- arrays\nSELECT i, b, n FROM unnest($1) WITH ORDINALITY w (n, i) "
    "JOIN t USING (n);\n"
    "-- name: hang_up\nSELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = user AND pid <> pg_backend_pid();\n",
    1};

static struct db *connect_as(int64_t term)
{
    struct error err;
    struct db_target target = {.server = getenv("MILLRACE_TEST_POSTGRES"), .term = term};
    struct db *db = target.server ? db_connect(&schema, &target, &err)
                                  : db_open(-1, NULL,
                                            "-- name: open\n" TABLE STATEMENTS
                                            "-- name: get_all\nSELECT b, n FROM t WHERE n = $1;\n",
                                            1, &err);
    if (!db)
        fail_msg("%s", err.text);
    return db;
}

static struct db *open_empty(void)
{
    postgres_without(schema.name);
    return connect_as(0);
}

static int add(struct db *db, int64_t number, struct error *err)
{
    return db_run(db, "add", DB_ARGS(db_int(number), db_text("")), NULL, NULL, err);
}

static int64_t count_rows(struct db *db)
{
    struct error err;
    int64_t count = -1;
    must(db_run(db, "count", NULL, db_take_int, &count, &err));
    return count;
}

enum { SETS = 1500 };

static int compare_row(void *context, size_t set, struct db_row *row, struct error *err)
{
    struct db_value *given = (struct db_value *)context + 2 * set;
    size_t length;
    const char *bytes = db_row_bytes(row, 0, &length);
    assert_int_equal(db_row_int(row, 1), given[0].number);
    assert_int_equal(length, given[1].length);
    assert_memory_equal(bytes, given[1].bytes, length);
    given[1].number++;
    return 0;
}

static void any_numbers_and_bytes_come_back_to_their_own_sets(void **state)
{
    static const int64_t edges[] = {INT64_MIN, INT64_MAX, -1, 0};
    AUTO(db) db = open_empty();
    AUTO_FREE struct db_value *pairs = calloc(2 * SETS, sizeof(*pairs));
    AUTO_FREE struct db_value *keys = calloc(SETS, sizeof(*keys));
    struct error err;
    uint64_t seed = 1;
    unsigned char bytes[512];
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (unsigned char)i;
    for (size_t i = 0; i < SETS; i++) {
        keys[i] = db_int(i < COUNT_OF(edges) ? edges[i] : (int64_t)next_random(&seed));
        pairs[2 * i] = keys[i];
        pairs[2 * i + 1] = db_bytes(bytes + next_random(&seed) % 256, i % 257);
    }
    must(db_run_each(db, "add", &(struct db_each){.args = pairs, .width = 2, .count = SETS}, &err));
    struct db_each get = {keys, 1, SETS, compare_row, pairs, NULL, false};
    must(db_run_each(db, "get", &get, &err));
    must(db_run_each(db, "get_all", &get, &err));
    for (size_t i = 0; i < SETS; i++)
        assert_int_equal(pairs[2 * i + 1].number, 2);
}

static int refuse_row(void *context, struct db_row *row, struct error *err)
{
    return error_set(err, EDOM, "refused");
}

static void each_set_counts_its_changes_and_a_visitor_may_fail(void **state)
{
    AUTO(db) db = open_empty();
    struct error err;
    int changes[3];
    for (int i = 0; i < 5; i++)
        must(add(db, i, &err));
    assert_int_equal(db_run(db, "count", NULL, refuse_row, NULL, &err), -1);
    assert_int_equal(err.code, EDOM);
    struct db_each each = {DB_ARGS(db_int(1), db_int(1), db_int(4)), 1, 3, .changes = changes};
    must(db_run_each(db, "drop", &each, &err));
    assert_memory_equal(changes, ((int[]){1, 0, 3}), sizeof(changes));
}

static void a_failure_that_lags_is_reported_no_later_than_the_commit(void **state)
{
    AUTO(db) db = open_empty();
    struct error err;
    struct db_each twice = {DB_ARGS(db_int(1), db_text("a"), db_int(1), db_text("b")), 2, 2,
                            .may_lag = true};
    for (int round = 0; round < 3; round++) {
        must(db_script(db, "begin", &err));
        bool is_late = db_run_each(db, "add", &twice, &err) == 0;
        /* The failure may reach a caller who ignores it. */
        if (is_late && round == 1)
            assert_int_equal(db_run(db, "count", NULL, NULL, NULL, &err), -1);
        if (is_late && round < 2)
            assert_int_equal(db_script(db, "commit", &err), -1);
        assert_true(round == 2 || strcasestr(err.text, "unique"));
        must(db_run(db, "roll_back", NULL, NULL, NULL, &err));
        assert_int_equal(count_rows(db), 0);
    }
}

static void a_broken_connection_is_made_again_but_never_within_a_transaction(void **state)
{
    AUTO(db) db = open_empty();
    AUTO(db) other = connect_as(0);
    struct error err;
    must(add(db, 1, &err));
    must(db_run(other, "hang_up", NULL, NULL, NULL, &err));
    must(add(db, 2, &err));
    must(db_script(db, "begin", &err));
    must(add(db, 3, &err));
    must(db_run(other, "hang_up", NULL, NULL, NULL, &err));
    assert_int_equal(add(db, 4, &err), -1);
    assert_int_equal(add(db, 5, &err), -1);
    assert_int_equal(db_script(db, "commit", &err), -1);
    must(db_script(db, "roll_back", &err));
    assert_int_equal(count_rows(db), 2);
}

static void ignore(void *context, const char *text)
{
}

static struct election *win(const char *server)
{
    struct error err;
    struct election *election = election_create(server, "same", (struct reporter){ignore, 0}, &err);
    for (int i = 0; i < 10000 && election_term(election) == 0; i++)
        election_step(election);
    must(election_require_active(election, &err));
    return election;
}

static void an_earlier_term_commits_nothing_and_holds_no_locks(void **state)
{
    const char *server = postgres_without("millrace_election");
    struct error err;
    postgres_without(schema.name);
    AUTO(election) first = win(server);
    AUTO(db) busy = connect_as(election_term(first));
    AUTO(db) idle = connect_as(election_term(first));
    must(db_script(busy, "begin", &err));
    must(add(busy, 1, &err));

    AUTO(election) second = win(server);
    AUTO(db) next = connect_as(election_term(second));
    must(add(next, 1, &err));
    assert_int_equal(db_script(busy, "commit", &err), -1);
    assert_int_equal(add(idle, 2, &err), -1);
    assert_int_equal(add(idle, 2, &err), -1);
    assert_has(err.text, "another manager has taken over");
    assert_int_equal(count_rows(next), 1);
    election_step(first);
    assert_int_equal(election_require_active(first, &err), -1);
}

int main(void)
{
    const struct CMUnitTest both[] = {
        cmocka_unit_test(any_numbers_and_bytes_come_back_to_their_own_sets),
        cmocka_unit_test(each_set_counts_its_changes_and_a_visitor_may_fail),
        cmocka_unit_test(a_failure_that_lags_is_reported_no_later_than_the_commit),
    };
    const struct CMUnitTest on_a_server[] = {
        cmocka_unit_test(a_broken_connection_is_made_again_but_never_within_a_transaction),
        cmocka_unit_test(an_earlier_term_commits_nothing_and_holds_no_locks),
    };
    int failed = cmocka_run_group_tests(both, NULL, NULL);
    return failed +
           (getenv("MILLRACE_TEST_POSTGRES") ? cmocka_run_group_tests(on_a_server, NULL, NULL) : 0);
}
