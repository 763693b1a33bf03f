/* From readings of GPUs and a process table to each job's figures. */
#include "check.h"

#include "base/dir.h"
#include "base/path.h"
#include "gpu/use.h"
#include "slurm/order.h"

enum { STEP_MS = 1000, MIB = 1 << 20 };

struct node {
    char top[64];
    struct census census;
};

static int make_node(void **state)
{
    struct node *node = *state = calloc(1, sizeof(*node));
    snprintf(node->top, sizeof(node->top), "/var/tmp/millrace-unit.XXXXXX");
    return mkdtemp(node->top) ? 0 : -1;
}

static int remove_node(void **state)
{
    AUTO_FREE struct node *node = *state;
    census_free(&node->census);
    AUTO_FD int holder = open("/var/tmp", O_PATH);
    return dir_remove_tree(holder, path_name(node->top), &(struct error){0});
}

/* Each '|' is written as a NUL. */
static PRINTF_LIKE(3, 4) void put(const struct node *node, const char *text, const char *fmt, ...)
{
    char name[128];
    struct error err;
    va_list args;
    va_start(args, fmt);
    vsnprintf(name, sizeof(name), fmt, args);
    va_end(args);
    AUTO_FREE char *path = path_join(node->top, name, &err);
    AUTO_FREE char *dir = path_parent(path, &err);
    assert_int_equal(dir_make_all(dir, 0700, &err), 0);
    FILE *file = fopen(path, "we");
    for (; *text; text++)
        fputc(*text == '|' ? '\0' : *text, file);
    assert_int_equal(fclose(file), 0);
}

static void put_process(const struct node *node, int pid, int parent, int uid, const char *name,
                        const char *cgroup)
{
    char text[128];
    snprintf(text, sizeof(text), "Name:\t%s\nPPid:\t%d\nUid:\t%d\n", name, parent, uid);
    put(node, text, "%d/status", pid);
    put(node, cgroup, "%d/cgroup", pid);
}

/* Job N has the slurmstepd N00 and the task N01, in a cgroup whose name lacks its id. */
static void put_job(const struct node *node, int job, int gpus)
{
    char text[128];
    snprintf(text, sizeof(text), "0::/slurmstepd.scope/s%c/step_batch/user/task_0\n", 'A' + job);
    put_process(node, job * 100, 1, 0, "slurmstepd", "0::/system\n");
    put_process(node, job * 100 + 1, job * 100, 1000 + job, "python", text);
    snprintf(text, sizeof(text), "slurmstepd: [%d.batch]|", job);
    put(node, text, "%d/cmdline", job * 100);
    snprintf(text, sizeof(text), "SLURM_JOB_ID=%d|SLURM_GPUS_ON_NODE=%d|SLURM_JOB_NAME=train|", job,
             gpus);
    put(node, text, "%d/environ", job * 100 + 1);
}

static const struct presence *take(struct node *node)
{
    assert_int_equal(census_take(&node->census, node->top, &(struct error){0}), 0);
    return (const void *)node->census.jobs.data;
}

static struct gpu_sums sums_of(const struct node *node, size_t job, const struct gpu *gpus,
                               size_t count)
{
    struct gpu_use use = {0};
    const struct presence *jobs = (const void *)node->census.jobs.data;
    gpu_use_add(&use, &jobs[job],
                &(struct gpu_sample){STEP_MS, STEP_MS, gpus, count, &node->census});
    return use.sums;
}

static void processes_belong_to_a_job_by_descent_or_cgroup_but_not_by_their_own_word(void **state)
{
    struct node *node = *state;
    put_job(node, 1, 1);
    put_process(node, 102, 101, 1001, "worker", "");
    put_process(node, 103, 1, 1001, "orphan", "0::/slurmstepd.scope/sB/step_batch/user/task_1\n");
    put_process(node, 900, 1, 1009, "slurmstepd", "0::/user.slice\n");
    put(node, "slurmstepd: [1.batch]|", "900/cmdline");
    put(node, "SLURM_JOB_ID=1|", "900/environ");
    const struct presence *job = take(node);
    assert_int_equal(node->census.jobs.length, sizeof(*job));
    assert_int_equal(job->uid, 1001);
    assert_string_equal(job->name, "train");
    for (pid_t pid = 101; pid <= 103; pid++)
        assert_int_equal(census_job_of(&node->census, pid), 1);
    assert_int_equal(census_job_of(&node->census, 900), 0);
}

static void a_step_that_is_slow_to_start_is_found(void **state)
{
    struct node *node = *state;
    put_process(node, 100, 1, 0, "slurmd", "0::/system\n");
    for (int i = 0; i < 5; i++)
        take(node);
    put_job(node, 1, 1);
    take(node);
    assert_int_equal(census_job_of(&node->census, 101), 1);
}

static void idle_time_counts_against_io_only_while_the_job_reads(void **state)
{
    struct node *node = *state;
    const struct gpu gpus[2] = {{.busy = 25, .milliwatts = 200000, 1, {{101, MIB, 0}}},
                                {.busy = 0}};
    put_job(node, 1, 2);
    put(node, "rchar: 900000000\nwchar: 0\nread_bytes: 0\n", "101/io");
    take(node);
    struct gpu_sums sums = sums_of(node, 0, gpus, 2);
    assert_memory_equal(&sums, (&(struct gpu_sums){2000, 250, .millijoules = 200000}),
                        sizeof(sums));
    put(node, "rchar: 905000000\nwchar: 7\nread_bytes: 0\n", "101/io");
    take(node);
    sums = sums_of(node, 0, gpus, 2);
    assert_memory_equal(&sums, (&(struct gpu_sums){2000, 250, 0, 1750, 5000000, 7, 200000}),
                        sizeof(sums));
}

static void jobs_that_share_a_gpu_share_all_of_it_and_no_more(void **state)
{
    struct node *node = *state;
    uint64_t seed = 9;
    for (int job = 1; job <= 3; job++)
        put_job(node, job, 0);
    take(node);
    struct gpu gpu = {.busy = 80, .process_count = 2, {{101, 0, 30}, {201, 0, 10}}};
    assert_int_equal(sums_of(node, 0, &gpu, 1).busy_ms, 600);
    assert_int_equal(sums_of(node, 1, &gpu, 1).gpu_ms, 300);
    assert_int_equal(sums_of(node, 2, &gpu, 1).gpu_ms, 0);
    for (int round = 0; round < 500; round++) {
        struct gpu_sums all = {0};
        gpu = (struct gpu){.busy = (int64_t)(next_random(&seed) % 102) - 1,
                           .process_count = 1 + next_random(&seed) % 6};
        for (size_t i = 0; i < gpu.process_count; i++)
            gpu.processes[i] = (struct gpu_process){(pid_t)(101 + next_random(&seed) % 3 * 100), 0,
                                                    (int64_t)(next_random(&seed) % 3)};
        for (size_t job = 0; job < 3; job++) {
            struct gpu_sums own = sums_of(node, job, &gpu, 1);
            gpu_sums_add(&all, &own);
        }
        assert_in_range(all.gpu_ms, STEP_MS - 6, STEP_MS);
        assert_in_range(gpu.busy < 0 ? all.gpu_ms - all.unknown_ms : gpu.busy * 10 - all.busy_ms, 0,
                        3);
    }
}

static void a_long_job_keeps_its_sums_in_a_bounded_number_of_points(void **state)
{
    struct node *node = *state;
    struct gpu_use use = {0};
    const struct gpu gpu = {.busy = 50, .process_count = 1, {{101, 0, 0}}};
    int64_t ms = 0, busy_ms = 0;
    put_job(node, 1, 1);
    const struct presence *job = take(node);
    for (int64_t i = 1; i <= 10007; i++)
        gpu_use_add(&use, job, &(struct gpu_sample){i * STEP_MS, STEP_MS, &gpu, 1, &node->census});
    assert_in_range(use.point_count, USE_POINTS / 2, USE_POINTS);
    for (size_t i = 0; i < use.point_count; i++) {
        ms += use.points[i].ms;
        busy_ms += use.points[i].sums.busy_ms;
    }
    assert_int_equal(ms, 10007 * STEP_MS);
    assert_int_equal(busy_ms, ms / 2);
}

static void amd_gpus_are_read_from_sysfs(void **state)
{
    const struct node *node = *state;
    AUTO_BUFFER found = {0};
    put(node, "0\n", "kfd/kfd/topology/nodes/0/gpu_id");
    put(node, "4242\n", "kfd/kfd/topology/nodes/1/gpu_id");
    put(node, "simd_count 4\ndrm_render_minor 129\n", "kfd/kfd/topology/nodes/1/properties");
    put(node, "37\n", "drm/renderD129/device/gpu_busy_percent");
    put(node, "1024\n", "drm/renderD129/device/mem_info_vram_used");
    put(node, "95000000\n", "drm/renderD129/device/hwmon/hwmon3/power1_input");
    put(node, "512\n", "kfd/kfd/proc/77/vram_4242");
    put(node, "0\n", "kfd/kfd/proc/78/vram_4242");
    amd_read(node->top, &found);
    const struct gpu *gpu = (const void *)found.data;
    assert_int_equal(found.length, sizeof(*gpu));
    assert_int_equal(gpu->busy, 37);
    assert_int_equal(gpu->memory_used, 1024);
    assert_int_equal(gpu->memory_total, -1);
    assert_int_equal(gpu->milliwatts, 95000);
    assert_int_equal(gpu->process_count, 1);
    assert_int_equal(gpu->processes->pid, 77);
}

static void gpus_are_counted_in_each_of_slurms_spellings(void **state)
{
    assert_int_equal(order_gpus_in("cpu=4,gres/gpu=2,gres/gpu:a100=2"), 2);
    assert_int_equal(order_gpus_in("gres:gpu:a100:3"), 3);
    assert_int_equal(order_gpus_in("gres/gpu:a100"), 1);
    assert_int_equal(order_gpus_in("gpu:4"), 4);
    assert_int_equal(order_gpus_in("gres/gpumem=80,gres:mps:50,N/A"), 0);
}

#define ON_NODE(test) cmocka_unit_test_setup_teardown(test, make_node, remove_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_NODE(processes_belong_to_a_job_by_descent_or_cgroup_but_not_by_their_own_word),
        ON_NODE(a_step_that_is_slow_to_start_is_found),
        ON_NODE(idle_time_counts_against_io_only_while_the_job_reads),
        ON_NODE(jobs_that_share_a_gpu_share_all_of_it_and_no_more),
        ON_NODE(a_long_job_keeps_its_sums_in_a_bounded_number_of_points),
        ON_NODE(amd_gpus_are_read_from_sysfs),
        cmocka_unit_test(gpus_are_counted_in_each_of_slurms_spellings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
