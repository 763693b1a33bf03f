/* Holds gpu/nvml_api.h to NVIDIA's header. It is only compiled, with -Werror=cast-function-type. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stddef.h>

#include "gpu/nvml_api.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define MEMBER(tag, member, type, other)                       \
    SAME(offsetof(struct tag, member), offsetof(type, other)); \
    SAME(sizeof(((struct tag *)0)->member), sizeof(((type *)0)->other))

SAME(NVIDIA_OK, NVML_SUCCESS);
SAME(NVIDIA_MIG_ON, NVML_DEVICE_MIG_ENABLE);
SAME(NVIDIA_GPM_VERSION, NVML_GPM_METRICS_GET_VERSION);
SAME(NVIDIA_GPM_BUSY, NVML_GPM_METRIC_GRAPHICS_UTIL);

SAME(sizeof(struct nvidia_rates), sizeof(nvmlUtilization_t));
MEMBER(nvidia_rates, gpu, nvmlUtilization_t, gpu);
SAME(sizeof(struct nvidia_memory), sizeof(nvmlMemory_t));
MEMBER(nvidia_memory, total, nvmlMemory_t, total);
MEMBER(nvidia_memory, used, nvmlMemory_t, used);
SAME(sizeof(struct nvidia_process), sizeof(nvmlProcessInfo_t));
SAME(sizeof(struct nvidia_process), sizeof(nvmlProcessInfo_v2_t));
MEMBER(nvidia_process, pid, nvmlProcessInfo_t, pid);
MEMBER(nvidia_process, memory, nvmlProcessInfo_t, usedGpuMemory);
SAME(sizeof(struct nvidia_activity), sizeof(nvmlProcessUtilizationSample_t));
MEMBER(nvidia_activity, pid, nvmlProcessUtilizationSample_t, pid);
MEMBER(nvidia_activity, processors, nvmlProcessUtilizationSample_t, smUtil);
SAME(sizeof(struct nvidia_metric), sizeof(nvmlGpmMetric_t));
MEMBER(nvidia_metric, result, nvmlGpmMetric_t, nvmlReturn);
MEMBER(nvidia_metric, value, nvmlGpmMetric_t, value);
MEMBER(nvidia_metrics, count, nvmlGpmMetricsGet_t, numMetrics);
MEMBER(nvidia_metrics, earlier, nvmlGpmMetricsGet_t, sample1);
MEMBER(nvidia_metrics, later, nvmlGpmMetricsGet_t, sample2);
SAME(offsetof(struct nvidia_metrics, metrics), offsetof(nvmlGpmMetricsGet_t, metrics));
_Static_assert(sizeof(struct nvidia_metrics) >= sizeof(nvmlGpmMetricsGet_t), "the metrics' room");

#define CAST(result, name, parameters, optional) (void)(result(*) parameters)nvml##name;

void check_functions(void)
{
    NVIDIA_FUNCTIONS(CAST)
}
