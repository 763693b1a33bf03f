/* A stand-in for NVML. The file that NVML_SCRIPT names is read before each count of the devices:
 *
 *   gpu BUSY MEMORY MILLIWATTS
 *   instance BUSY MEMORY          of the last gpu, which is then under MIG; BUSY is -1 before
 * Hopper process PID MEMORY ACTIVITY   on the last gpu or instance; `mps` is the same, as MPS's
 * client
 *
 * Without the file there is no driver. What MIG does not support fails as it does there. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/nvml_api.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration. */
#define DECLARE(result, name, parameters, optional) result nvml##name parameters;
NVIDIA_FUNCTIONS(DECLARE)

enum { INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9, MOST = 32 };

static struct device {
    long busy, memory, milliwatts;
    bool is_instance;
    unsigned instances; /* which follow it */
    unsigned process_count;
    struct process {
        long pid, memory, activity;
        bool is_mps;
    } processes[MOST];
} devices[MOST], *gpus[MOST];
static unsigned gpu_count;

static int read_script(void)
{
    char line[128];
    struct device *last = NULL;
    FILE *script = getenv("NVML_SCRIPT") ? fopen(getenv("NVML_SCRIPT"), "re") : NULL;
    if (!script)
        return NO_DRIVER;
    for (gpu_count = 0; fgets(line, sizeof(line), script);) {
        char *at = line + strcspn(line, " ");
        long first = strtol(at, &at, 10), second = strtol(at, &at, 10), third = strtol(at, &at, 10);
        if (*line == 'g' || (*line == 'i' && last)) {
            last = last ? last + 1 : devices;
            *last = (struct device){first, second, third, .is_instance = *line == 'i'};
            if (last->is_instance)
                gpus[gpu_count - 1]->instances++;
            else
                gpus[gpu_count++] = last;
        } else if (last && first > 0) {
            last->processes[last->process_count++] =
                (struct process){first, second, third, *line == 'm'};
        }
    }
    fclose(script);
    return NVIDIA_OK;
}

static bool is_under_mig(const struct device *device)
{
    return device->is_instance || device->instances > 0;
}

int nvmlInit_v2(void)
{
    return read_script();
}

int nvmlShutdown(void)
{
    return NVIDIA_OK;
}

const char *nvmlErrorString(int code)
{
    return code == NO_DRIVER ? "Driver Not Loaded" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    int result = read_script();
    *count = gpu_count;
    return result;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = gpus[index % MOST];
    return index < gpu_count ? NVIDIA_OK : INVALID;
}

int nvmlDeviceGetName(void *device, char *name, unsigned room)
{
    snprintf(name, room, "Stand-in GPU");
    return NVIDIA_OK;
}

int nvmlDeviceGetUUID(void *device, char *uuid, unsigned room)
{
    snprintf(uuid, room, "GPU-%td", (struct device *)device - devices);
    return NVIDIA_OK;
}

int nvmlDeviceGetUtilizationRates(void *device, struct nvidia_rates *rates)
{
    *rates = (struct nvidia_rates){(unsigned)((struct device *)device)->busy, 0};
    return is_under_mig(device) ? NOT_SUPPORTED : NVIDIA_OK;
}

int nvmlDeviceGetMemoryInfo(void *device, struct nvidia_memory *memory)
{
    uint64_t total = UINT64_C(80) << 30, used = (uint64_t)((struct device *)device)->memory;
    *memory = (struct nvidia_memory){total, total - used, used};
    return NVIDIA_OK;
}

int nvmlDeviceGetPowerUsage(void *handle, unsigned *milliwatts)
{
    const struct device *device = handle;
    *milliwatts = (unsigned)device->milliwatts;
    return device->is_instance ? INVALID : NVIDIA_OK;
}

static int list(const struct device *device, bool of_mps, unsigned *count,
                struct nvidia_process *found)
{
    if (*count < device->process_count)
        return TOO_SMALL;
    *count = 0;
    for (const struct process *at = device->processes;
         at < device->processes + device->process_count; at++)
        if (at->is_mps == of_mps)
            found[(*count)++] =
                (struct nvidia_process){(unsigned)at->pid, (uint64_t)at->memory, 0, 0};
    return NVIDIA_OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count,
                                            struct nvidia_process *found)
{
    return list(device, false, count, found);
}

/* The other is of a later driver, so both ways are taken. */
int nvmlDeviceGetMPSComputeRunningProcesses_v2(void *device, unsigned *count,
                                               struct nvidia_process *found)
{
    return list(device, true, count, found);
}

int nvmlDeviceGetProcessUtilization(void *handle, struct nvidia_activity *found, unsigned *count,
                                    uint64_t since)
{
    const struct device *device = handle;
    if (is_under_mig(device))
        return NOT_SUPPORTED;
    for (*count = 0; *count < device->process_count; ++*count) {
        const struct process *at = &device->processes[*count];
        found[*count] =
            (struct nvidia_activity){(unsigned)at->pid, since + 1, (unsigned)at->activity, {0}};
    }
    return NVIDIA_OK;
}

int nvmlDeviceGetMigMode(void *device, unsigned *mode, unsigned *pending)
{
    *mode = *pending = is_under_mig(device);
    return NVIDIA_OK;
}

int nvmlDeviceGetMaxMigDeviceCount(void *device, unsigned *count)
{
    *count = 7;
    return NVIDIA_OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned index, void **instance)
{
    struct device *device = handle;
    if (index >= device->instances)
        return NOT_FOUND;
    *instance = device + 1 + index;
    return NVIDIA_OK;
}

int nvmlDeviceGetGpuInstanceId(void *instance, unsigned *id)
{
    *id = (unsigned)((struct device *)instance - devices);
    return NVIDIA_OK;
}

int nvmlGpmSampleAlloc(void **sample)
{
    *sample = malloc(sizeof(long));
    return NVIDIA_OK;
}

int nvmlGpmSampleFree(void *sample)
{
    free(sample);
    return NVIDIA_OK;
}

int nvmlGpmMigSampleGet(void *device, unsigned id, void *sample)
{
    *(long *)sample = devices[id].busy;
    return devices[id].busy < 0 ? NOT_SUPPORTED : NVIDIA_OK;
}

int nvmlGpmMetricsGet(struct nvidia_metrics *query)
{
    if (!query->earlier || !query->later || query->count != 1)
        return INVALID;
    query->metrics->result = NVIDIA_OK;
    query->metrics->value = (double)*(long *)query->later;
    return NVIDIA_OK;
}
