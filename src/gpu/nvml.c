#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/library.h"
#include "gpu/nvml_api.h"
#include "gpu/reading.h"

enum { MOST_DEVICES = 32, MOST_INSTANCES = 8, MOST_ACTIVITIES = 1024 };

/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations. */
#define MEMBER(result, name, parameters, optional) result(*name) parameters;
#define SYMBOL(result, name, parameters, optional) \
    {"nvml" #name, offsetof(struct api, name), optional},
/* NOLINTEND(bugprone-macro-parentheses) */

struct api {
    NVIDIA_FUNCTIONS(MEMBER)
};

struct nvml {
    const struct api *api;
    uint64_t read_at_us;
    void *counters[MOST_DEVICES][MOST_INSTANCES]; /* of each MIG instance, as last read */
};

struct nvml *nvml_open(struct error *err)
{
    static struct api table;
    static const struct library_symbol symbols[] = {NVIDIA_FUNCTIONS(SYMBOL){0}};
    static struct library library = {"libnvidia-ml.so.1", "NVIDIA's driver is not installed",
                                     symbols, .table = &table};
    const struct api *api = library_load(&library, err);
    AUTO_FREE struct nvml *nvml = api ? calloc(1, sizeof(*nvml)) : NULL;
    int result = nvml ? api->Init_v2() : NVIDIA_OK;
    if (api && !nvml)
        error_memory(err);
    if (result != NVIDIA_OK)
        error_set(err, ENODEV, "NVML: %s", api->ErrorString(result));
    if (!nvml || result != NVIDIA_OK)
        return NULL;
    nvml->api = api;
    return TAKE(nvml);
}

void nvml_close(struct nvml *nvml)
{
    for (size_t i = 0; i < MOST_DEVICES; i++)
        for (size_t j = 0; j < MOST_INSTANCES; j++)
            if (nvml->counters[i][j])
                nvml->api->GpmSampleFree(nvml->counters[i][j]);
    nvml->api->Shutdown();
    free(nvml);
}

typedef int process_lister(void *device, unsigned *count, struct nvidia_process *processes);

static void add_processes(process_lister *newer, process_lister *older, void *device,
                          struct gpu *gpu)
{
    /* Early 535 drivers wrote longer entries, so there is room to spare. */
    struct nvidia_process found[2 * GPU_MOST_PROCESSES];
    unsigned count = GPU_MOST_PROCESSES;
    process_lister *list = newer ? newer : older;
    if (!list || list(device, &count, found) != NVIDIA_OK)
        return;
    for (unsigned i = 0; i < count && gpu->process_count < GPU_MOST_PROCESSES; i++)
        gpu->processes[gpu->process_count++] = (struct gpu_process){
            (pid_t)found[i].pid, found[i].memory == UINT64_MAX ? 0 : (int64_t)found[i].memory, 0};
}

/* This is the costly call, and tells nothing where a GPU has one user. */
static void add_activities(const struct nvml *nvml, void *device, struct gpu *gpu)
{
    struct nvidia_activity found[MOST_ACTIVITIES];
    unsigned count = MOST_ACTIVITIES;
    if (gpu->process_count < 2 || nvml->api->DeviceGetProcessUtilization(
                                      device, found, &count, nvml->read_at_us) != NVIDIA_OK)
        return;
    for (unsigned i = 0; i < count; i++)
        for (size_t j = 0; j < gpu->process_count; j++)
            if (gpu->processes[j].pid == (pid_t)found[i].pid)
                gpu->processes[j].activity += found[i].processors;
}

static struct gpu *add_gpu(const struct api *api, void *device, struct buffer *gpus)
{
    struct nvidia_memory memory;
    struct gpu *gpu = (void *)buffer_extend(gpus, sizeof(*gpu));
    if (!gpu)
        return NULL;
    *gpu = (struct gpu){.busy = -1, .memory_used = -1, .memory_total = -1, .milliwatts = -1};
    api->DeviceGetName(device, gpu->name, sizeof(gpu->name));
    api->DeviceGetUUID(device, gpu->uuid, sizeof(gpu->uuid));
    if (api->DeviceGetMemoryInfo(device, &memory) == NVIDIA_OK) {
        gpu->memory_used = (int64_t)memory.used;
        gpu->memory_total = (int64_t)memory.total;
    }
    add_processes(api->DeviceGetComputeRunningProcesses_v3,
                  api->DeviceGetComputeRunningProcesses_v2, device, gpu);
    add_processes(api->DeviceGetMPSComputeRunningProcesses_v3,
                  api->DeviceGetMPSComputeRunningProcesses_v2, device, gpu);
    return gpu;
}

/* Under MIG only the counters of Hopper and later tell, from one reading to the next. */
static int64_t instance_busy(const struct api *api, void *device, void *instance, void **counters)
{
    unsigned id;
    struct nvidia_metrics query = {
        NVIDIA_GPM_VERSION, 1, *counters, NULL, {{.id = NVIDIA_GPM_BUSY}}};
    if (!api->GpmMigSampleGet || api->DeviceGetGpuInstanceId(instance, &id) != NVIDIA_OK ||
        api->GpmSampleAlloc(&query.later) != NVIDIA_OK)
        return -1;
    if (api->GpmMigSampleGet(device, id, query.later) != NVIDIA_OK) {
        api->GpmSampleFree(query.later);
        return -1;
    }
    *counters = query.later;
    if (!query.earlier)
        return -1;
    bool is_known = api->GpmMetricsGet(&query) == NVIDIA_OK && query.metrics->result == NVIDIA_OK &&
                    query.metrics->value >= 0;
    api->GpmSampleFree(query.earlier);
    return is_known ? (int64_t)MIN(query.metrics->value + 0.5, 100) : -1;
}

static void add_instances(const struct api *api, void *device, int64_t milliwatts, void **counters,
                          struct buffer *gpus)
{
    void *instances[MOST_INSTANCES] = {0};
    unsigned slots = 0;
    int64_t count = 0;
    api->DeviceGetMaxMigDeviceCount(device, &slots);
    for (unsigned i = 0; i < MIN(slots, MOST_INSTANCES); i++)
        count += api->DeviceGetMigDeviceHandleByIndex(device, i, &instances[count]) == NVIDIA_OK;
    for (int64_t i = 0; i < count; i++) {
        struct gpu *gpu = add_gpu(api, instances[i], gpus);
        if (!gpu)
            return;
        gpu->is_mig = true;
        gpu->busy = instance_busy(api, device, instances[i], &counters[i]);
        gpu->milliwatts = milliwatts < 0 ? -1 : milliwatts / count;
    }
}

static void add_device(struct nvml *nvml, unsigned index, struct buffer *gpus)
{
    const struct api *api = nvml->api;
    struct nvidia_rates rates;
    unsigned mode, pending, power;
    void *device;
    if (api->DeviceGetHandleByIndex_v2(index, &device) != NVIDIA_OK)
        return;
    int64_t milliwatts =
        api->DeviceGetPowerUsage(device, &power) == NVIDIA_OK ? (int64_t)power : -1;
    if (api->DeviceGetMigMode(device, &mode, &pending) == NVIDIA_OK && mode == NVIDIA_MIG_ON) {
        add_instances(api, device, milliwatts, nvml->counters[index], gpus);
        return;
    }
    struct gpu *gpu = add_gpu(api, device, gpus);
    if (!gpu)
        return;
    gpu->milliwatts = milliwatts;
    if (api->DeviceGetUtilizationRates(device, &rates) == NVIDIA_OK)
        gpu->busy = MIN(rates.gpu, 100);
    add_activities(nvml, device, gpu);
}

void nvml_read(struct nvml *nvml, struct buffer *gpus)
{
    unsigned count = 0;
    nvml->api->DeviceGetCount_v2(&count);
    for (unsigned i = 0; i < MIN(count, MOST_DEVICES); i++)
        add_device(nvml, i, gpus);
    nvml->read_at_us = (uint64_t)clock_wall_ns() / 1000;
}
