#include "check.h"

#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/units.h"

static void sizes_and_durations_read_as_people_write_them(void **state)
{
    static const struct {
        int (*parse)(const char *text, int64_t *value, struct error *err);
        const char *text;
        int64_t value; /* -1: refused */
    } cases[] = {
        {units_parse_size, "500", 500},
        {units_parse_size, "64k", 65536},
        {units_parse_size, "1.5 GB", 1610612736},
        {units_parse_size, "100MiB/s", 104857600},
        {units_parse_size, "-1", -1},
        {units_parse_size, "1,5G", -1},
        {units_parse_size, "1e9", -1},
        {units_parse_size, "99999999P", -1},
        {units_parse_duration, "90", 90000},
        {units_parse_duration, "250ms", 250},
        {units_parse_duration, "10M", 600000},
        {units_parse_duration, "1h 30min", 5400000},
        {units_parse_duration, "1h30", -1},
        {units_parse_duration, "00:10:00", -1},
        {units_parse_duration, "", -1},
        {units_parse_duration, "10 parsecs", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t value;
        assert_int_equal(cases[i].parse(cases[i].text, &value, &err) < 0 ? -1 : value,
                         cases[i].value);
    }
}

static void any_bytes_survive_json(void **state)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        AUTO_BUFFER bytes = {0};
        AUTO_BUFFER text = {0};
        struct error err;
        add_random_text(&bytes, i % 2 ? NULL : "\xee\xbe\xbf\x80\xed\xa0\xf4\x90\xc0z", 12, &seed);
        json_auto_t *sent = json_pack("[o]", json_bytes(bytes.data));
        json_append(&text, sent);
        json_auto_t *received = json_parse(&text, &err);
        AUTO_FREE char *back = json_to_bytes(json_array_get(received, 0), &err);
        assert_string_equal(back, bytes.data);
    }
    json_auto_t *plain = json_bytes("d\xc3\xa9j\xc3\xa0 50%");
    assert_string_equal(json_string_value(plain), "d\xc3\xa9j\xc3\xa0 50%");
}

static void paths_are_compared_by_whole_names(void **state)
{
    struct error err;
    AUTO_FREE char *path = path_absolute("/a//b/", "./c/../d/", &err);
    assert_string_equal(path, "/a/b/c/../d");
    assert_string_equal(path_below("/a", "/a/b"), "b");
    assert_string_equal(path_below("/", "/a"), "a");
    assert_null(path_below("/a", "/ab"));
    assert_true(path_is_plain("a/.../b"));
    const char *const escapes[] = {"..", "a/../b", "/a", "a//b", "a/", "./a"};
    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        assert_false(path_is_plain(escapes[i]));
}

static void a_long_error_keeps_its_cause(void **state)
{
    struct error err;
    errno = ENOSPC;
    error_sys(&err, "start %5000s", "end");
    error_wrap(&err, "context");
    assert_true(text_starts_with(err.text, "context: start"));
    assert_has(err.text, "end: No space left on device");
    assert_int_equal(err.code, ENOSPC);
}

static void a_tree_of_any_depth_is_removed_and_its_symlinks_are_not_followed(void **state)
{
    char top[] = "/var/tmp/millrace-unit.XXXXXX";
    struct error err;
    assert_non_null(mkdtemp(top));
    AUTO_FD int root = open(top, O_RDONLY | O_DIRECTORY);
    AUTO_FD int kept = dir_ensure(root, "kept", 0700, &err);
    AUTO_FD int dir = dir_ensure(root, "deep", 0700, &err);
    assert_int_equal(file_touch(kept, "file", &err), 1);
    assert_int_equal(symlinkat("../kept", dir, "link"), 0);
    assert_int_equal(dir_open_below(root, "deep/link/file", O_RDONLY), -1);
    for (int depth = 0; depth < 3000; depth++) {
        AUTO_FD int parent = dir;
        dir = dir_ensure(parent, "d", 0700, &err);
        assert_int_equal(fchmod(parent, 0100), 0);
    }
    assert_int_equal(dir_remove_tree(root, "deep", &err), 0);
    assert_false(file_exists(root, "deep"));
    assert_true(file_exists(kept, "file"));
    AUTO_FD int above = open("/var/tmp", O_PATH);
    assert_int_equal(dir_remove_tree(above, path_name(top), &err), 0);
}

struct cascade {
    struct pool *pool;
    atomic_int started;
    atomic_int finished;
};

static void spawn_two(void *context)
{
    struct cascade *cascade = context;
    if (cascade->started++ < 1000) {
        pool_submit(cascade->pool, spawn_two, cascade);
        pool_submit(cascade->pool, spawn_two, cascade);
    }
    cascade->finished++;
}

static void a_pool_finishes_tasks_that_submit_tasks(void **state)
{
    struct error err;
    struct cascade cascade = {.pool = pool_create(4, &err)};
    pool_submit(cascade.pool, spawn_two, &cascade);
    pool_destroy(cascade.pool);
    assert_int_equal(cascade.finished, 2001);
}

static void a_directory_that_cannot_be_opened_to_sync_it_is_not_called_made(void **state)
{
    char top[] = "/var/tmp/millrace-test.XXXXXX";
    struct error err;
    struct rlimit usual;
    AUTO_FREE char *made = path_join(mkdtemp(top), "made", &err);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    int result = dir_make_all(made, 0700, &err);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_true(rmdir(made) == 0 && rmdir(top) == 0);
    assert_true(result < 0 && err.code == EMFILE);
}

struct asking {
    int dir;
    _Atomic int yeses;
};

static void ask_often(void *context, size_t unused)
{
    struct asking *asking = context;
    for (int i = 0; i < 10000; i++)
        asking->yeses += file_is_locked(asking->dir, "lock");
}

static void those_who_ask_about_a_lock_do_not_take_each_other_for_its_holder(void **state)
{
    struct error err;
    char top[] = "/tmp/millrace-lock.XXXXXX";
    assert_non_null(mkdtemp(top));
    AUTO_FD int dir = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int lock = file_lock(dir, "lock", LOCK_EX, &err);
    assert_true(file_is_locked(dir, "lock"));
    assert_int_equal(flock(lock, LOCK_SH), 0);
    assert_true(file_has_lockers(dir, "lock"));
    close_fd(&lock);
    struct asking asking = {dir, 0};
    pool_for(4, 4, ask_often, &asking);
    assert_int_equal(unlinkat(dir, "lock", 0), 0);
    assert_int_equal(rmdir(top), 0);
    assert_int_equal(asking.yeses, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_durations_read_as_people_write_them),
        cmocka_unit_test(any_bytes_survive_json),
        cmocka_unit_test(paths_are_compared_by_whole_names),
        cmocka_unit_test(a_long_error_keeps_its_cause),
        cmocka_unit_test(a_tree_of_any_depth_is_removed_and_its_symlinks_are_not_followed),
        cmocka_unit_test(a_pool_finishes_tasks_that_submit_tasks),
        cmocka_unit_test(a_directory_that_cannot_be_opened_to_sync_it_is_not_called_made),
        cmocka_unit_test(those_who_ask_about_a_lock_do_not_take_each_other_for_its_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
