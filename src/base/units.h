/* Sizes and durations as people write and read them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "500", "64k", "1.5 GB", "2TiB", "100M/s". Every multiple is a power of 1024. */
int units_parse_size(const char *text, int64_t *bytes, struct error *err);
/* "90" (seconds), "250ms", "10m", "1h30m", "2 days". */
int units_parse_duration(const char *text, int64_t *ms, struct error *err);

/* Returned by value, so that units_size(n).text can be a printf argument. */
struct shown {
    char text[32];
};

struct shown units_size(int64_t bytes);
struct shown units_duration(int64_t ms);
/* Local date and time of a moment given in milliseconds since 1970. */
struct shown units_moment(int64_t ms);
