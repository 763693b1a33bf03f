/* The compute driver, KFD, numbers the GPUs and lists their processes. The figures are amdgpu's. */
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/text.h"
#include "gpu/reading.h"

enum { FILE_BYTES = 8192 };

/* The number that follows `key` in a file, or -1. */
static PRINTF_LIKE(3, 4) int64_t number_in(int dir, const char *key, const char *fmt, ...)
{
    AUTO_BUFFER text = {0};
    struct error ignored;
    char path[512];
    va_list args;
    va_start(args, fmt);
    vsnprintf(path, sizeof(path), fmt, args);
    va_end(args);
    const char *at = file_read(dir, path, FILE_BYTES, &text, &ignored) < 0
                         ? NULL
                         : strstr(buffer_text(&text), key);
    return at && at[strlen(key)] ? strtoll(at + strlen(key), NULL, 10) : -1;
}

static void list(int dir, const char *path, struct strings *names)
{
    struct error ignored;
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        dir_list(fd, names, &ignored);
}

static void read_line(int device, const char *name, char *line, size_t room)
{
    AUTO_BUFFER text = {0};
    struct error ignored;
    if (file_read(device, name, FILE_BYTES, &text, &ignored) == 0 && text.length > 1)
        snprintf(line, room, "%.*s", (int)strcspn(text.data, "\n"), text.data);
}

/* Newer GPUs give the present figure, and older ones an average. */
static int64_t milliwatts_of(int device)
{
    AUTO_STRINGS monitors = {0};
    list(device, "hwmon", &monitors);
    if (monitors.count == 0)
        return -1;
    int64_t micro = number_in(device, "", "hwmon/%s/power1_average", monitors.items[0]);
    if (micro < 0)
        micro = number_in(device, "", "hwmon/%s/power1_input", monitors.items[0]);
    return micro < 0 ? -1 : micro / 1000;
}

/* A process has a file for each GPU that it can see, so only its memory shows which it uses. */
static void add_processes(int classes, int64_t id, struct gpu *gpu)
{
    AUTO_STRINGS pids = {0};
    list(classes, "kfd/kfd/proc", &pids);
    for (size_t i = 0; i < pids.count && gpu->process_count < GPU_MOST_PROCESSES; i++) {
        int64_t pid;
        int64_t memory =
            number_in(classes, "", "kfd/kfd/proc/%s/vram_%lld", pids.items[i], (long long)id);
        if (memory > 0 && text_to_number(pids.items[i], INT32_MAX, &pid))
            gpu->processes[gpu->process_count++] = (struct gpu_process){(pid_t)pid, memory, 0};
    }
}

static void add_node(int classes, const char *node, struct buffer *gpus)
{
    char path[64];
    int64_t id = number_in(classes, "", "kfd/kfd/topology/nodes/%s/gpu_id", node);
    int64_t minor =
        number_in(classes, "drm_render_minor ", "kfd/kfd/topology/nodes/%s/properties", node);
    snprintf(path, sizeof(path), "drm/renderD%lld/device", (long long)minor);
    /* A processor is a node too, with the id 0. */
    AUTO_FD int device = id > 0 ? openat(classes, path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct gpu *gpu = device < 0 ? NULL : (void *)buffer_extend(gpus, sizeof(*gpu));
    if (!gpu)
        return;
    *gpu = (struct gpu){.name = "AMD GPU",
                        .busy = number_in(device, "", "gpu_busy_percent"),
                        .memory_used = number_in(device, "", "mem_info_vram_used"),
                        .memory_total = number_in(device, "", "mem_info_vram_total"),
                        .milliwatts = milliwatts_of(device)};
    gpu->busy = MIN(gpu->busy, 100);
    read_line(device, "product_name", gpu->name, sizeof(gpu->name));
    read_line(device, "unique_id", gpu->uuid, sizeof(gpu->uuid));
    add_processes(classes, id, gpu);
}

void amd_read(const char *classes, struct buffer *gpus)
{
    AUTO_STRINGS nodes = {0};
    AUTO_FD int dir = open(classes, O_PATH | O_DIRECTORY | O_CLOEXEC);
    list(dir, "kfd/kfd/topology/nodes", &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        add_node(dir, nodes.items[i], gpus);
}
