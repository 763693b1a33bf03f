/* /metrics, in Prometheus's text format. Any user may ask, so it names no user, job or path. */
#include "api/panel.h"

struct family {
    struct buffer *out;
    const char *name;
};

static struct family begin(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP millrace_%s %s\n# TYPE millrace_%s %s\n", name, help, name, type);
    return (struct family){out, name};
}

static void put(struct family family, double value)
{
    buffer_printf(family.out, "millrace_%s %.17g\n", family.name, value);
}

/* `text` is a word of millrace's own. */
static void put_as(struct family family, const char *label, const char *text, double value)
{
    buffer_printf(family.out, "millrace_%s{%s=\"%s\"} %.17g\n", family.name, label, text, value);
}

static double number_at(const json_t *object, const char *key)
{
    return (double)json_int_at(object, key);
}

/* One sample for each member of `object`: the member itself, or its own member `key`. */
static void put_each(struct family family, const char *label, json_t *object, const char *key,
                     double unit)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        put_as(family, label, name,
               (key ? number_at(value, key) : json_number_value(value)) * unit);
}

static void put_tiers(struct family family, const json_t *tiers, const char *key)
{
    for (size_t i = 0; i < json_array_size(tiers); i++) {
        const json_t *tier = json_array_get(tiers, i);
        if (json_is_integer(json_object_get(tier, key)))
            put_as(family, "tier", json_text_at(tier, "name"), number_at(tier, key));
    }
}

static void put_jobs(struct buffer *out, const struct site_state *state)
{
    const json_t *totals = state->totals;
    put_each(begin(out, "jobs", "gauge", "Jobs with directives that are not yet done."), "state",
             json_object_get(totals, "jobs"), NULL, 1);
    put_each(begin(out, "prefetches", "gauge", "Prefetches for pending jobs."), "state",
             json_object_get(totals, "prefetch"), NULL, 1);
    put(begin(out, "job_starts_total", "counter", "Starts of jobs with directives."),
        number_at(totals, "starts"));
    put(begin(out, "job_start_hits_total", "counter", "Those that had nothing left to copy."),
        number_at(totals, "hits"));
    struct family nodes = begin(out, "nodes", "gauge", "Nodes that have reported within a day.");
    put_as(nodes, "state", "reporting", (double)(state->nodes.count - state->nodes.silent));
    put_as(nodes, "state", "silent", (double)state->nodes.silent);
}

static void put_counts(struct buffer *out, struct annals_counts counts)
{
    struct family bytes = begin(out, "traffic_bytes_total", "counter", "Data moved between tiers.");
    for (int way = 0; way < WAYS; way++)
        put_as(bytes, "way", annals_ways[way], (double)counts.bytes[way]);
    put(begin(out, "gpu_held_seconds_total", "counter", "GPU time of running jobs, sampled."),
        (double)counts.gpu_ms / 1000);
    put(begin(out, "gpu_busy_seconds_total", "counter", "An estimate of how much of it was busy."),
        (double)counts.busy_ms / 1000);
    put(begin(out, "gpu_idle_io_seconds_total", "counter",
              "An estimate of how much was idle while its job read or wrote."),
        (double)counts.idle_io_ms / 1000);
    put(begin(out, "gpu_staging_wait_seconds_total", "counter",
              "GPU time that jobs held while they waited for staging."),
        (double)counts.wait_ms / 1000);
}

static void put_queue(struct buffer *out, const json_t *queue)
{
    json_t *urgencies = json_object_get(queue, "urgencies");
    put_each(begin(out, "queue_requests", "gauge", "Files that wait or are being moved."),
             "urgency", urgencies, "depth", 1);
    put_each(begin(out, "queue_bytes", "gauge", "Their size."), "urgency", urgencies, "bytes", 1);
    put_each(begin(out, "queue_oldest_wait_seconds", "gauge", "The age of the oldest ticket."),
             "urgency", urgencies, "oldest_wait_ms", 0.001);
    put_each(begin(out, "queue_done_total", "counter", "Requests that are done."), "verb",
             json_object_get(queue, "rates"), "requests", 1);
    put(begin(out, "queue_pauses", "gauge", "Archives that are full or do not answer, by verb."),
        (double)json_array_size(json_object_get(queue, "alerts")));
    put(begin(out, "movers", "gauge", "Movers that are in touch, the spare one among them."),
        (double)json_array_size(json_object_get(queue, "movers")));
}

static void put_catalog(struct buffer *out, const struct site_state *state)
{
    int failing = 0;
    put(begin(out, "feed_failing", "gauge", "1 if the catalog cannot be kept up to date."),
        *json_text_at(state->feed, "problem") != '\0');
    if (json_is_integer(json_object_get(state->feed, "behind_ms")))
        put(begin(out, "feed_behind_seconds", "gauge", "How far the catalog is behind."),
            number_at(state->feed, "behind_ms") / 1000);
    for (size_t i = 0; i < json_array_size(state->policies); i++) {
        const json_t *run =
            json_array_get(json_object_get(json_array_get(state->policies, i), "runs"), 0);
        failing += json_object_get(run, "error") || json_int_at(run, "failed") > 0;
    }
    put(begin(out, "policies_failing", "gauge", "Policies whose last run had a failure."), failing);
}

int panel_metrics(void *context, struct call *call, struct error *err)
{
    struct panel *panel = context;
    struct buffer *out = &call->reply_text;
    AUTO_SITE_STATE state = {0};
    if (panel_look(panel, -1, &state, err) < 0)
        return -1;
    call->reply_type = "text/plain; version=0.0.4; charset=utf-8";
    put_as(begin(out, "build_info", "gauge", "The manager's version."), "version", MILLRACE_VERSION,
           1);
    put_tiers(begin(out, "tier_used_bytes", "gauge", "What each tier holds."), state.tiers, "used");
    put_tiers(begin(out, "tier_capacity_bytes", "gauge", "What it can hold, if that is known."),
              state.tiers, "capacity");
    put_jobs(out, &state);
    put_counts(out, annals_counts(panel->manager->annals));
    if (state.queue)
        put_queue(out, state.queue);
    if (state.feed)
        put_catalog(out, &state);
    return buffer_check(out, err);
}
