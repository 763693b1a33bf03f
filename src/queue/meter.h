/* How fast work has lately been done. A zeroed one has seen none. */
#pragma once

#include <stdint.h>

enum { METER_SECONDS = 30 };

struct meter {
    struct tick {
        int64_t second;
        int64_t requests;
        int64_t bytes;
    } ticks[METER_SECONDS];
    int64_t busy_since_ms;
    int64_t requests; /* in all */
    int64_t bytes;
};

struct rate {
    double requests;
    double bytes;
};

/* Work has begun, which after a rest starts the time that rates are taken over. */
void meter_start(struct meter *meter, int64_t now_ms);
void meter_add(struct meter *meter, int64_t now_ms, int64_t requests, int64_t bytes);
/* For each second, over the last METER_SECONDS. */
struct rate meter_rate(const struct meter *meter, int64_t now_ms);
