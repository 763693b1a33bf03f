/* panel_alerts(). */
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "api/panel.h"

#define POLICY_FIX "see the manager's log, or try millrace policy run"

enum { FULL_PERCENT = 90 };

static void add(json_t *alerts, const char *severity, json_t *text, const char *fix)
{
    json_array_append_new(alerts,
                          json_pack("{ss so ss}", "severity", severity, "text", text, "fix", fix));
}

static void add_count(json_t *alerts, const char *severity, int64_t count, const char *one,
                      const char *several, const char *fix)
{
    if (count > 0)
        add(alerts, severity, json_sprintf("%lld %s", (long long)count, count == 1 ? one : several),
            fix);
}

/* A cache is meant to be full. */
static void add_full_tier(json_t *alerts, const json_t *tier)
{
    const char *name = json_text_at(tier, "name");
    int64_t capacity = json_int_at(tier, "capacity");
    double percent = capacity > 0 ? 100 * (double)json_int_at(tier, "used") / (double)capacity : 0;
    if (strcmp(name, "node_caches") != 0 && percent >= FULL_PERCENT)
        add(alerts, "warning",
            json_sprintf("The %s is %d%% full", strcmp(name, "archive") == 0 ? name : "file system",
                         (int)MIN(percent, INT_MAX)),
            strcmp(name, "archive") == 0 ? "add room, or run millrace expire"
                                         : "release or remove files; see millrace report");
}

static void add_failed_run(json_t *alerts, const json_t *policy)
{
    const json_t *run = json_array_get(json_object_get(policy, "runs"), 0);
    const char *name = json_text_at(policy, "name");
    if (json_object_get(run, "error"))
        add(alerts, "error",
            json_sprintf("Policy %s has failed: %s", name, json_text_at(run, "error")), POLICY_FIX);
    else if (json_int_at(run, "failed") > 0)
        add(alerts, "warning",
            json_sprintf("Policy %s: %lld of its last run's actions failed", name,
                         (long long)json_int_at(run, "failed")),
            POLICY_FIX);
}

json_t *panel_alerts(const struct site_state *state)
{
    json_t *alerts = json_array();
    const json_t *jobs = json_object_get(state->totals, "jobs");
    const json_t *pauses = json_object_get(state->queue, "alerts");
    add_count(alerts, "error", json_int_at(jobs, "write-back-failed"),
              "job has output that cannot be written back",
              "jobs have output that cannot be written back",
              "millrace jobs ID says why; then run millrace cache flush on the node");
    for (size_t i = 0; i < json_array_size(pauses); i++)
        add(alerts, "error", json_string(json_text_at(json_array_get(pauses, i), "text")),
            "mend the archive; the queue then goes on by itself");
    if (*json_text_at(state->feed, "problem"))
        add(alerts, "error",
            json_sprintf("The catalog is falling behind: %s", json_text_at(state->feed, "problem")),
            "see millrace feed");
    for (size_t i = 0; i < json_array_size(state->policies); i++)
        add_failed_run(alerts, json_array_get(state->policies, i));
    add_count(alerts, "warning", json_int_at(jobs, "unreachable"),
              "job is on a node that does not answer", "jobs are on nodes that do not answer",
              "start millraced node there; millrace jobs names them");
    add_count(alerts, "warning", state->nodes.silent, "node has stopped reporting",
              "nodes have stopped reporting",
              "unless Slurm has powered it down, start millraced node there");
    for (size_t i = 0; i < json_array_size(state->tiers); i++)
        add_full_tier(alerts, json_array_get(state->tiers, i));
    return alerts;
}
