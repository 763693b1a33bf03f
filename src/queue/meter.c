#include "queue/meter.h"

#include <sys/param.h>

void meter_start(struct meter *meter, int64_t now_ms)
{
    if (meter_rate(meter, now_ms).requests <= 0 && meter_rate(meter, now_ms).bytes <= 0)
        meter->busy_since_ms = now_ms;
}

void meter_add(struct meter *meter, int64_t now_ms, int64_t requests, int64_t bytes)
{
    struct tick *tick = &meter->ticks[now_ms / 1000 % METER_SECONDS];
    if (tick->second != now_ms / 1000)
        *tick = (struct tick){.second = now_ms / 1000};
    tick->requests += requests;
    tick->bytes += bytes;
    meter->requests += requests;
    meter->bytes += bytes;
}

struct rate meter_rate(const struct meter *meter, int64_t now_ms)
{
    int64_t first = now_ms / 1000 - METER_SECONDS + 1;
    double seconds = (double)MAX(now_ms - MAX(meter->busy_since_ms, first * 1000), 1000) / 1000;
    struct rate rate = {0};
    for (const struct tick *tick = meter->ticks; tick < meter->ticks + METER_SECONDS; tick++) {
        rate.requests += tick->second >= first ? (double)tick->requests / seconds : 0;
        rate.bytes += tick->second >= first ? (double)tick->bytes / seconds : 0;
    }
    return rate;
}
