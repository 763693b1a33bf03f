#include "slurm/summary.h"

#include <string.h>

#include "base/text.h"
#include "base/user.h"
#include "slurm/order_paths.h"

enum { NODES_NAMED = 3 };

static const char *post_state(const struct post *post)
{
    if (post->problem)
        return post->is_open ? "unreachable" : "not-staged";
    return post->report ? json_text_at(post->report, "state") : "staging";
}

static const char *run_state(const struct run_record *run)
{
    static const char *const by_urgency[] = {
        "write-back-failed", "staging",   "running", "writing-back",
        "unreachable",       "lingering", "done",    "not-staged"};
    for (size_t i = 0; i < COUNT_OF(by_urgency); i++)
        for (size_t j = 0; j < run->post_count; j++)
            if (strcmp(post_state(&run->posts[j]), by_urgency[i]) == 0)
                return by_urgency[i];
    return run->ended_at ? "not-started" : "pending";
}

static json_t *post_report(const struct post *post)
{
    json_auto_t *report =
        post->report ? json_copy(post->report) : json_pack("{s[]s[]}", "paths", "warnings");
    const char *const repeated[] = {"key", "id", "uid", "gid", "restarts", "node_count", "purpose"};
    for (size_t i = 0; i < COUNT_OF(repeated); i++)
        json_object_del(report, repeated[i]);
    if (json_object_set_new(report, "name", json_bytes(post->name)) < 0 ||
        json_object_set_new(report, "state", json_string(post_state(post))) < 0 ||
        (post->problem && json_object_set_new(report, "error", json_bytes(post->problem)) < 0))
        return NULL;
    return TAKE(report);
}

json_t *summary_report(const struct run_record *run, struct error *err)
{
    json_auto_t *nodes = json_array();
    for (size_t i = 0; i < run->post_count; i++)
        json_array_append_new(nodes, post_report(&run->posts[i]));
    AUTO_FREE char *user = user_name((uid_t)json_int_at(run->order, "uid"), err);
    const json_t *order = run->order;
    json_t *report =
        !user ? NULL
              : json_pack("{sO sO sO sO so sO ss sI sO sO}", "id", json_object_get(order, "id"),
                          "key", json_object_get(order, "key"), "name",
                          json_object_get(order, "name"), "uid", json_object_get(order, "uid"),
                          "user", json_bytes(user), "restarts", json_object_get(order, "restarts"),
                          "state", run_state(run), "created_at", (json_int_t)run->queued_at,
                          "paths", json_object_get(order, "paths"), "nodes", nodes);
    if (!report)
        error_memory(err);
    return report;
}

/* `speakers` maps each text to the nodes that said it. */
static void note(json_t *speakers, const json_t *text, const struct post *post)
{
    const char *key = json_string_value(text);
    if (key && !json_object_get(speakers, key))
        json_object_set_new(speakers, key, json_array());
    if (key)
        json_array_append_new(json_object_get(speakers, key), json_bytes(post->name));
}

static json_t *attribute(json_t *speakers, size_t node_count)
{
    json_t *lines = json_array();
    const char *text;
    json_t *nodes;
    json_object_foreach (speakers, text, nodes) {
        AUTO_BUFFER line = {0};
        size_t count = json_array_size(nodes);
        for (size_t i = 0; count < node_count && i < count && i < NODES_NAMED; i++)
            buffer_printf(&line, "%s%s", i ? ", " : "on ",
                          json_string_value(json_array_get(nodes, i)));
        if (count < node_count && count > NODES_NAMED)
            buffer_printf(&line, " and %zu more", count - NODES_NAMED);
        buffer_printf(&line, "%s%s", line.length ? ": " : "", text);
        json_array_append_new(lines, json_string(buffer_text(&line)));
    }
    return lines;
}

json_t *summary_verdict(const struct run_record *run, const char *trouble, struct error *err)
{
    json_auto_t *warnings = json_object();
    json_auto_t *failures = json_object();
    json_auto_t *shared = trouble ? json_bytes(trouble) : NULL;
    bool is_strict = order_has_flag(run->order, "strict");
    for (size_t i = 0; i < run->post_count; i++) {
        const struct post *post = &run->posts[i];
        note(is_strict ? failures : warnings, shared, post);
        const json_t *said = json_object_get(post->report, "warnings");
        for (size_t j = 0; j < json_array_size(said); j++)
            note(warnings, json_array_get(said, j), post);
        note(failures, json_object_get(post->report, "failure"), post);
        AUTO_FREE char *text =
            post->problem
                ? text_format(err,
                              is_strict ? "nothing is staged, and --strict is set: %s"
                                        : "the job's paths stay on the shared file system: %s",
                              post->problem)
                : NULL;
        json_auto_t *problem = text ? json_bytes(text) : NULL;
        note(is_strict ? failures : warnings, problem, post);
    }
    json_t *verdict = json_pack("{soso}", "warnings", attribute(warnings, run->post_count),
                                "failures", attribute(failures, run->post_count));
    if (!verdict)
        error_memory(err);
    return verdict;
}
