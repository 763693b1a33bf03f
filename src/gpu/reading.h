/* What a node's GPUs are doing at one moment. A MIG instance is a GPU of its own, as it is to
 * Slurm. A figure that the hardware does not give is -1. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

enum { GPU_MOST_PROCESSES = 128 };

struct gpu {
    char name[96];
    char uuid[96];
    bool is_mig;
    int64_t busy; /* per cent */
    int64_t memory_used;
    int64_t memory_total;
    int64_t milliwatts;
    size_t process_count;
    struct gpu_process {
        pid_t pid;
        int64_t memory;
        int64_t activity; /* only to be compared with that of the GPU's other processes */
    } processes[GPU_MOST_PROCESSES];
};

/* NVIDIA's, through NVML. For one thread. */
struct nvml;

/* Fails if there is no library or no driver. While it is open, MIG cannot be set up anew. */
struct nvml *nvml_open(struct error *err);
void nvml_close(struct nvml *nvml);
/* Appends a struct gpu for each that answers. */
void nvml_read(struct nvml *nvml, struct buffer *gpus);

/* The same for AMD's, from the `classes` of sysfs. */
void amd_read(const char *classes, struct buffer *gpus);
