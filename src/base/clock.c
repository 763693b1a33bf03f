#include "base/clock.h"

#include <errno.h>
#include <sys/param.h>
#include <time.h>

static int64_t read_clock(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_steady_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_steady_ms(void)
{
    return clock_steady_ns() / NS_PER_MS;
}

int64_t clock_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_wall_ms(void)
{
    return clock_wall_ns() / NS_PER_MS;
}

void clock_sleep_ns(int64_t ns)
{
    struct timespec left = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    while (ns > 0 && nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

void clock_sleep_ms(int64_t ms)
{
    clock_sleep_ns(ms * NS_PER_MS);
}

void clock_back_off(int64_t *ms, int64_t longest_ms)
{
    clock_sleep_ms(*ms);
    *ms = MIN(*ms + *ms / 2 + 1, longest_ms);
}
