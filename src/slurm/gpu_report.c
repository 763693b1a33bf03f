#include "slurm/gpu_report.h"

#include <sys/param.h>

#include "base/amount.h"
#include "base/user.h"
#include "gpu/use.h"

static bool is_of_run(const json_t *use, const json_t *report)
{
    return json_int_at(use, "restarts") == json_int_at(report, "restarts") &&
           json_int_at(use, "uid") == json_int_at(report, "uid");
}

static void raise_to(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(MAX(json_int_at(object, key), value)));
}

static int64_t sum_of(json_t *numbers)
{
    int64_t sum = 0;
    for (void *at = json_object_iter(numbers); at; at = json_object_iter_next(numbers, at))
        sum = amount_add(sum, amount_of(json_integer_value(json_object_iter_value(at))));
    return sum;
}

/* A node whose daemon was restarted has several uses. */
static void add_gpu(json_t *report, const json_t *uses)
{
    struct gpu_sums sums = {0};
    int64_t wait_ms = 0, allocated = 0, peak_memory = 0;
    json_auto_t *samples = json_array();
    json_auto_t *gpus_by_node = json_object();
    for (size_t i = 0; i < json_array_size(uses); i++) {
        json_t *use = json_array_get(uses, i);
        struct gpu_sums own = {0};
        if (!is_of_run(use, report) ||
            fields_from_json(gpu_sums_fields, use, &own, &(struct error){0}) < 0)
            continue;
        gpu_sums_add(&sums, &own);
        wait_ms = amount_add(wait_ms, amount_at(use, "wait_ms"));
        peak_memory = MAX(peak_memory, json_int_at(use, "peak_memory"));
        if (!json_object_get(use, "node")) {
            allocated = json_int_at(use, "gpus");
            continue;
        }
        raise_to(gpus_by_node, json_text_at(use, "node"), json_int_at(use, "gpus"));
        json_array_append_new(samples, json_pack("{sO sO sO}", "node", json_object_get(use, "node"),
                                                 "began_at", json_object_get(use, "first_at"),
                                                 "points", json_object_get(use, "points")));
    }
    int64_t gpus = MAX(allocated, sum_of(gpus_by_node));
    if (gpus == 0)
        return;
    json_t *gpu = fields_to_json(gpu_sums_fields, &sums);
    json_object_update_new(gpu, json_pack("{sI sI sI sO}", "gpus", (json_int_t)gpus, "wait_ms",
                                          (json_int_t)wait_ms, "peak_memory",
                                          (json_int_t)peak_memory, "samples", samples));
    json_object_set_new(report, "gpu", gpu);
}

static json_t *report_of(const char *id, const json_t *use)
{
    json_int_t uid = json_int_at(use, "uid"), first_at = json_int_at(use, "first_at");
    AUTO_FREE char *user = user_name((uid_t)uid, &(struct error){0});
    return json_pack("{ss ss ss sI so sI ss sI s[] s[] s[{ss sI si}]}", "id", id, "key", "", "name",
                     json_text_at(use, "name"), "uid", uid, "user", json_bytes(user ? user : ""),
                     "restarts", (json_int_t)json_int_at(use, "restarts"), "state", "no-directives",
                     "created_at", first_at, "paths", "nodes", "timeline", "phase", "run",
                     "began_at", first_at, "ended_at", 0);
}

static void make_reports(const char *id, const json_t *uses, json_t *reports)
{
    json_t *report = NULL;
    for (size_t i = 0; i < json_array_size(uses); i++) {
        const json_t *use = json_array_get(uses, i);
        if (!report || !is_of_run(use, report)) {
            json_array_append_new(reports, report_of(id, use));
            report = json_array_get(reports, json_array_size(reports) - 1);
        }
        raise_to(json_array_get(json_object_get(report, "timeline"), 0), "ended_at",
                 json_int_at(use, "last_at"));
    }
}

int gpu_report_job(struct annals *annals, const char *id, int64_t uid, json_t *reports,
                   struct error *err)
{
    json_auto_t *uses = annals_uses(annals, strtoll(id, NULL, 10), uid, err);
    if (!uses)
        return -1;
    if (json_array_size(reports) == 0)
        make_reports(id, uses, reports);
    for (size_t i = 0; i < json_array_size(reports); i++)
        add_gpu(json_array_get(reports, i), uses);
    return 0;
}
