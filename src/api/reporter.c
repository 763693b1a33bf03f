#include "api/reporter.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "queue/contact.h"

enum { TIMEOUT_MS = 10000, LOOK_MS = 1000 };

/* Reading every tree's record is most of what an idle node would do. */
static void count_cache(struct node_reporter *reporter)
{
    AUTO_TREES trees = {0};
    struct stat folder;
    struct traffic traffic = traffic_so_far(reporter->cache);
    if (fstat(reporter->cache->trees, &folder) < 0 ||
        (entry_time_ns(folder.st_mtim) == entry_time_ns(reporter->trees_changed) &&
         memcmp(&traffic, &reporter->traffic, sizeof(traffic)) == 0) ||
        cache_list(reporter->cache, NULL, &trees, &(struct error){0}) < 0)
        return;
    reporter->trees_changed = folder.st_mtim;
    reporter->traffic = traffic;
    reporter->datasets = (int64_t)trees.count;
    reporter->used = 0;
    for (size_t i = 0; i < trees.count; i++)
        reporter->used += trees.items[i]->charge;
}

static json_t *compose(struct node_reporter *reporter)
{
    count_cache(reporter);
    json_auto_t *report = sampler_report(reporter->sampler);
    const int64_t *bytes = reporter->traffic.bytes;
    if (json_object_update_new(json_object_get(report, "sums"),
                               json_pack("{sI sI}", "staged", (json_int_t)bytes[TRAFFIC_STAGED],
                                         "written_back", (json_int_t)bytes[TRAFFIC_WRITTEN_BACK])) <
            0 ||
        json_object_update_new(
            report,
            json_pack("{ss sI s{sI sI sI}}", "version", MILLRACE_VERSION, "interval_ms",
                      (json_int_t)reporter->cache->config->node.report_interval, "cache", "used",
                      (json_int_t)reporter->used, "size", (json_int_t)reporter->cache->limit,
                      "datasets", (json_int_t)reporter->datasets)) < 0)
        return NULL;
    return TAKE(report);
}

static bool goes_on(const void *is_stopping)
{
    return !*(const atomic_bool *)is_stopping;
}

static int send_report(struct node_reporter *reporter, struct error *err)
{
    json_auto_t *report = compose(reporter);
    AUTO_FREE char *target = text_format(err, "/v1/nodes/%s", reporter->name);
    if (!report || !target)
        return error_memory(err);
    json_auto_t *reply = contact_manager(
        reporter->cache->config, &(struct client_request){"PUT", target, report, TIMEOUT_MS},
        &(struct patience){goes_on, reporter->is_stopping}, err);
    if (!reply)
        return -1;
    sampler_acknowledge(reporter->sampler, report);
    return 0;
}

int64_t node_reporter_work(void *context)
{
    struct node_reporter *reporter = context;
    const struct config *config = reporter->cache->config;
    struct error err;
    bool is_due = clock_steady_ms() >= reporter->due_ms ||
                  (!reporter->is_failing && sampler_has_news(reporter->sampler));
    if (is_due && contact_is_possible(config)) {
        bool has_failed = send_report(reporter, &err) < 0;
        if (has_failed && !reporter->is_failing && !*reporter->is_stopping)
            log_line("cannot report to the manager, and will go on trying: %s", err.text);
        reporter->is_failing = has_failed;
        reporter->due_ms = clock_steady_ms() + config->node.report_interval;
    }
    return MIN(config->node.report_interval, LOOK_MS);
}
