#include "check.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "cache/merge.h"

static void a_directory_that_is_gone_needs_no_sync(void **state)
{
    AUTO_FD int dir = open("/proc", O_PATH | O_CLOEXEC);
    assert_int_equal(merge_sync_directory(dir, "gone"), 0);
}

static void a_directory_that_fails_to_open_is_not_taken_for_durable(void **state)
{
    struct rlimit usual;
    AUTO_FD int dir = open("/proc", O_PATH | O_CLOEXEC);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    int cause = merge_sync_directory(dir, "") < 0 ? errno : 0;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(cause, EMFILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_directory_that_is_gone_needs_no_sync),
        cmocka_unit_test(a_directory_that_fails_to_open_is_not_taken_for_durable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
