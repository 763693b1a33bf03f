/* Time, as whole numbers. */
#pragma once

#include <stdint.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

/* For measuring and for deadlines: these never jump. */
int64_t clock_steady_ns(void);
int64_t clock_steady_ms(void);
/* For records: since 1970. */
int64_t clock_wall_ns(void);
int64_t clock_wall_ms(void);

void clock_sleep_ns(int64_t ns);
void clock_sleep_ms(int64_t ms);
/* Sleeps for *ms, then lengthens it by half, up to `longest_ms`. */
void clock_back_off(int64_t *ms, int64_t longest_ms);
