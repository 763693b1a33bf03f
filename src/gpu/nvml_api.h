/* What millrace uses of NVML, from driver 470 on. No header of NVIDIA's is needed to build, and
 * tests/gpu/abi.c holds these declarations to the real ones. */
#pragma once

#include <stdint.h>

enum { NVIDIA_OK = 0, NVIDIA_MIG_ON = 1, NVIDIA_GPM_VERSION = 1, NVIDIA_GPM_BUSY = 1 };

struct nvidia_rates {
    unsigned gpu;
    unsigned memory;
};

struct nvidia_memory {
    uint64_t total;
    uint64_t free;
    uint64_t used;
};

struct nvidia_process {
    unsigned pid;
    uint64_t memory; /* all ones if it is not known */
    unsigned gpu_instance;
    unsigned compute_instance;
};

struct nvidia_activity {
    unsigned pid;
    uint64_t microseconds;
    unsigned processors;
    unsigned others[3];
};

struct nvidia_metrics {
    unsigned version;
    unsigned count;
    void *earlier;
    void *later;
    /* NVML's own array grows from release to release. */
    struct nvidia_metric {
        unsigned id;
        int result;
        double value;
        char *texts[3];
    } metrics[512];
};

/* Each is X(result, name without nvml, parameters, is optional). */
/* clang-format off */
#define NVIDIA_FUNCTIONS(X)                                                                        \
    X(int, Init_v2, (void), false)                                                                 \
    X(int, Shutdown, (void), false)                                                                \
    X(const char *, ErrorString, (int), false)                                                     \
    X(int, DeviceGetCount_v2, (unsigned *), false)                                                 \
    X(int, DeviceGetHandleByIndex_v2, (unsigned, void **), false)                                  \
    X(int, DeviceGetName, (void *, char *, unsigned), false)                                       \
    X(int, DeviceGetUUID, (void *, char *, unsigned), false)                                       \
    X(int, DeviceGetUtilizationRates, (void *, struct nvidia_rates *), false)                      \
    X(int, DeviceGetMemoryInfo, (void *, struct nvidia_memory *), false)                           \
    X(int, DeviceGetPowerUsage, (void *, unsigned *), false)                                       \
    X(int, DeviceGetComputeRunningProcesses_v2, (void *, unsigned *, struct nvidia_process *), true)    \
    X(int, DeviceGetComputeRunningProcesses_v3, (void *, unsigned *, struct nvidia_process *), true)    \
    X(int, DeviceGetMPSComputeRunningProcesses_v2, (void *, unsigned *, struct nvidia_process *), true) \
    X(int, DeviceGetMPSComputeRunningProcesses_v3, (void *, unsigned *, struct nvidia_process *), true) \
    X(int, DeviceGetProcessUtilization, (void *, struct nvidia_activity *, unsigned *, uint64_t), false) \
    X(int, DeviceGetMigMode, (void *, unsigned *, unsigned *), false)                              \
    X(int, DeviceGetMaxMigDeviceCount, (void *, unsigned *), false)                                \
    X(int, DeviceGetMigDeviceHandleByIndex, (void *, unsigned, void **), false)                    \
    X(int, DeviceGetGpuInstanceId, (void *, unsigned *), false)                                    \
    X(int, GpmSampleAlloc, (void **), true)                                                        \
    X(int, GpmSampleFree, (void *), true)                                                          \
    X(int, GpmMigSampleGet, (void *, unsigned, void *), true)                                      \
    X(int, GpmMetricsGet, (struct nvidia_metrics *), true)
/* clang-format on */
