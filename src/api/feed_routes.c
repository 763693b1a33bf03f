#include "api/routes.h"
#include "base/clock.h"
#include "hsm/follower.h"

enum { POLL_MS = 10 };

static int describe(void *follower, struct call *call, struct error *err)
{
    if (!follower)
        return error_set(err, ENOENT, "the manager's configuration names no file system");
    call->reply = follower_describe(follower);
    return 0;
}

static int await(void *follower, struct call *call, struct error *err)
{
    int64_t ticket = follower ? follower_hurry(follower) : 0;
    int is_served = !follower;
    while (is_served == 0 && call_may_wait(call)) {
        clock_sleep_ms(POLL_MS);
        is_served = follower_has_served(follower, ticket, err);
    }
    if (is_served == 0)
        return error_set(err, ESHUTDOWN, "the manager is stopping");
    return is_served < 0 ? -1 : describe(follower, call, err);
}

const struct route feed_routes[] = {
    {"GET", "/v1/feed", PRIVILEGED, describe},
    {"POST", "/v1/feed/wait", PRIVILEGED, await},
    {0},
};
