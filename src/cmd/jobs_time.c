#include "cmd/jobs_time.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "cmd/cli.h"

enum { BAR_WIDTH = 32 };

static int64_t end_of(const json_t *phase, int64_t now)
{
    int64_t ended_at = json_int_at(phase, "ended_at");
    return MAX(ended_at ? ended_at : now, json_int_at(phase, "began_at"));
}

static void print_timeline(const json_t *timeline)
{
    int64_t now = clock_wall_ms(), first = INT64_MAX, last = 0;
    size_t i;
    const json_t *phase;
    json_array_foreach (timeline, i, phase) {
        first = MIN(first, json_int_at(phase, "began_at"));
        last = MAX(last, end_of(phase, now));
    }
    json_array_foreach (timeline, i, phase) {
        int64_t began = json_int_at(phase, "began_at"), ended = end_of(phase, now);
        int64_t from = (began - first) * BAR_WIDTH / (last - first + 1);
        int64_t to = (ended - first) * BAR_WIDTH / (last - first + 1);
        printf("  %-10s  %s  |", json_text_at(phase, "phase"), units_moment(began).text);
        for (int64_t at = 0; at < BAR_WIDTH; at++)
            putchar(at >= from && at <= to ? '#' : ' ');
        printf("|  %s%s\n", units_duration(ended - began).text,
               json_int_at(phase, "ended_at") ? "" : " so far");
    }
}

static void print_hits(const json_t *cache)
{
    if (json_int_at(cache, "files") > 0)
        printf("  cache hits: %lld of %lld files, %s of %s\n",
               (long long)json_int_at(cache, "hit_files"), (long long)json_int_at(cache, "files"),
               units_size(json_int_at(cache, "hit_bytes")).text,
               units_size(json_int_at(cache, "bytes")).text);
}

static double seconds_at(const json_t *gpu, const char *key)
{
    return (double)json_int_at(gpu, key) / 1000;
}

static void print_gpus(const json_t *gpu)
{
    int64_t count = json_int_at(gpu, "gpus");
    double held = seconds_at(gpu, "gpu_ms"), known = held - seconds_at(gpu, "unknown_ms");
    printf("  %lld GPU%s: %.1f GPU-seconds waiting for staging\n", (long long)count,
           cli_plural(count), seconds_at(gpu, "wait_ms"));
    if (held <= 0)
        return;
    printf("  estimates, from samples of %.1f GPU-seconds:\n", held);
    if (known > 0)
        printf("    busy %.0f%%; idle during I/O for %.1f GPU-seconds\n",
               100 * seconds_at(gpu, "busy_ms") / known, seconds_at(gpu, "idle_io_ms"));
    if (known < held)
        printf("    for %.1f GPU-seconds the driver did not say how busy\n", held - known);
    printf("    read %s, wrote %s; at most %s of GPU memory on a node; %.1f Wh\n",
           units_size(json_int_at(gpu, "read_bytes")).text,
           units_size(json_int_at(gpu, "written_bytes")).text,
           units_size(json_int_at(gpu, "peak_memory")).text,
           (double)json_int_at(gpu, "millijoules") / 3.6e6);
}

void jobs_print_time(const json_t *job)
{
    print_timeline(json_object_get(job, "timeline"));
    print_hits(json_object_get(job, "cache"));
    if (json_object_get(job, "gpu"))
        print_gpus(json_object_get(job, "gpu"));
}
