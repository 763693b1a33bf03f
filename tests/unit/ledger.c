/* The manager's record of jobs. postgres.h says how to run it on PostgreSQL. */
#include "postgres.h"

#include "base/dir.h"
#include "base/path.h"
#include "slurm/ledger.h"

static void put_run(struct db *ledger, const char *key, const char *id, int64_t uid)
{
    struct error err;
    struct job job = {.key = (char *)key, .id = (char *)id, .uid = uid};
    assert_true(ledger_put_run(ledger, &(struct order){.job = &job, .name = job.key}, &err) == 0);
}

static void put_post(struct db *ledger, const char *key, const char *node, bool is_open,
                     enum post_news news)
{
    struct error err;
    struct post post = {.name = (char *)node, .is_open = is_open};
    assert_true(ledger_put_post(ledger, key, &post, news, &err) == 0);
}

/* The call fills `keys`. */
#define assert_keys(call, expected)                        \
    do {                                                   \
        AUTO_STRINGS keys = {0};                           \
        AUTO_BUFFER text = {0};                            \
        assert_true((call) >= 0);                          \
        for (size_t i = 0; i < keys.count; i++)            \
            buffer_add_text(&text, keys.items[i]);         \
        assert_string_equal(buffer_text(&text), expected); \
    } while (0)

static void check_ledger(struct db *ledger)
{
    struct error err;
    AUTO_RUN_RECORD run = {0};
    int64_t pending = 0;
    put_run(ledger, "a", "1", 10);
    put_run(ledger, "\xff", "1", 20);
    put_run(ledger, "c", "2", 10);
    put_run(ledger, "a", "1", 10);
    assert_keys(ledger_find(ledger, NULL, -1, 2, &keys, &err), "c\xff");
    assert_keys(ledger_find(ledger, NULL, 10, 9, &keys, &err), "ca");
    assert_keys(ledger_find(ledger, "1", -1, 9, &keys, &err), "\xff"
                                                              "a");
    assert_keys(ledger_find(ledger, "1", 20, 9, &keys, &err), "\xff");

    put_post(ledger, "a", "n2", true, POST_STARTED);
    put_post(ledger, "a", "n2", false, POST_MISSED);
    put_post(ledger, "a", "n1", true, POST_STARTED);
    put_post(ledger, "c", "n1", false, POST_ANSWERED);
    put_post(ledger, "c", "n1", true, POST_ANSWERED);
    assert_keys(ledger_find_open(ledger, "n2", &keys, &err), "a");
    assert_keys(ledger_find_open(ledger, NULL, &keys, &err), "a");
    assert_true(ledger_count_pending(ledger, &pending, &err) == 1 && pending == 1);
    assert_int_equal(ledger_get_run(ledger, "a", &run, &err), 0);
    assert_int_equal(run.post_count, 2);
    assert_string_equal(run.posts[0].name, "n1");

    assert_true(ledger_end_run(ledger, "a", &err) == 0 && ledger_end_run(ledger, "c", &err) == 0);
    assert_keys(ledger_find_unfinished(ledger, &keys, &err), "a\xff");
    assert_int_equal(ledger_expire(ledger, INT64_MAX, &err), 0);
    assert_keys(ledger_find(ledger, NULL, -1, 9, &keys, &err), "\xff"
                                                               "a");
}

static void runs_are_found_newest_first_and_expire_once_their_nodes_are_done(void **state)
{
    char top[] = "/var/tmp/millrace-test.XXXXXX";
    struct error err;
    struct config config = {.manager.state_directory = mkdtemp(top)};
    char *server = postgres_without(ledger_database.schema.name);
    AUTO(db) ledger = ledger_open(&config, &err);
    AUTO_FREE char *file = state_db_file(&config, &ledger_database, &err);
    /* PostgreSQL's is one that began in SQLite. */
    put_run(ledger, "a", "1", 10);
    if (server) {
        db_close(TAKE(ledger));
        config.catalog.postgres = server;
        assert_null(ledger_open(&config, &err));
        assert_has(err.text, "run millrace migrate");
        assert_int_equal(db_move(file, &ledger_database.schema, server, &err), 1);
        assert_non_null(ledger = ledger_open(&config, &err));
    }
    check_ledger(ledger);
    AUTO_FD int holder = open("/var/tmp", O_PATH);
    assert_int_equal(dir_remove_tree(holder, path_name(top), &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_are_found_newest_first_and_expire_once_their_nodes_are_done),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
