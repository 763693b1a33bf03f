#include "check.h"

#include "api/passes.h"

enum { MINUTE_MS = 60000 };

static bool admits(struct passes *passes, const struct pass *pass, enum pass_kind kind, int64_t now)
{
    struct pass found;
    return passes_check(passes, kind, pass->token, false, now, &found, &(struct error){0}) == 0 &&
           found.uid == pass->uid;
}

static void a_pass_is_good_for_its_own_kind_until_it_expires(void **state)
{
    struct error err;
    struct pass link, session;
    AUTO(passes) passes = passes_create(&err);
    assert_int_equal(passes_issue(passes, PASS_LINK, 7, 0, &link, &err), 0);
    assert_int_equal(passes_issue(passes, PASS_SESSION, 8, 0, &session, &err), 0);
    assert_true(admits(passes, &link, PASS_LINK, 5 * MINUTE_MS - 1));
    assert_false(admits(passes, &link, PASS_LINK, (int64_t)5 * MINUTE_MS));
    assert_false(admits(passes, &link, PASS_SESSION, 0));
    assert_true(admits(passes, &session, PASS_SESSION, 720 * MINUTE_MS - 1));
    assert_false(admits(passes, &session, PASS_SESSION, (int64_t)720 * MINUTE_MS));
    assert_false(admits(passes, &session, PASS_LINK, 0));
}

static void a_user_who_asks_for_many_loses_only_their_own(void **state)
{
    struct error err;
    struct pass other, first, last;
    AUTO(passes) passes = passes_create(&err);
    passes_issue(passes, PASS_LINK, 8, 0, &other, &err);
    passes_issue(passes, PASS_LINK, 7, 1, &first, &err);
    for (int i = 0; i < LIMIT_USER_PASSES; i++)
        passes_issue(passes, PASS_LINK, 7, 2, &last, &err);
    assert_true(admits(passes, &other, PASS_LINK, 3));
    assert_false(admits(passes, &first, PASS_LINK, 3));
    assert_true(admits(passes, &last, PASS_LINK, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pass_is_good_for_its_own_kind_until_it_expires),
        cmocka_unit_test(a_user_who_asks_for_many_loses_only_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
