/* What one job has done with one node's GPUs, summed over samples. docs/gpu.md has the method. */
#pragma once

#include "base/json.h"
#include "gpu/census.h"
#include "gpu/reading.h"

enum { USE_POINTS = 60, USE_IO_BYTES_PER_SECOND = 256 << 10 };

/* Times are in GPU-milliseconds. */
struct gpu_sums {
    int64_t gpu_ms;
    int64_t busy_ms;
    int64_t unknown_ms;
    int64_t idle_io_ms;
    int64_t read_bytes;
    int64_t written_bytes;
    int64_t millijoules;
};

/* All of them are FIELD_INT. */
extern const struct field gpu_sums_fields[];
void gpu_sums_add(struct gpu_sums *sums, const struct gpu_sums *more);

struct gpu_use {
    struct presence presence;
    int64_t first_at;
    int64_t last_at;
    int64_t peak_memory;
    struct gpu_sums sums;
    /* Each point covers `span` samples, which doubles when there is no room for another. */
    int64_t span;
    size_t point_count;
    struct use_point {
        int64_t samples;
        int64_t ms;
        struct gpu_sums sums;
    } points[USE_POINTS];
};

struct gpu_sample {
    int64_t at;
    int64_t ms; /* since the one before */
    const struct gpu *gpus;
    size_t gpu_count;
    const struct census *census;
};

/* Returns false, and changes nothing, if the job neither holds nor uses a GPU. A use starts zeroed.
 */
bool gpu_use_add(struct gpu_use *use, const struct presence *job, const struct gpu_sample *sample);
json_t *gpu_use_to_json(const struct gpu_use *use);
