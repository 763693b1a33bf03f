#include "slurm/timeline.h"

#include <sys/param.h>

#include "base/amount.h"
#include "slurm/order_paths.h"

/* Of the nodes that have reported. The last is 0 unless all of them have got that far. */
struct moments {
    int64_t first;
    int64_t last;
};

static struct moments moments_of(const json_t *nodes, const char *key)
{
    struct moments moments = {0};
    bool is_missing = false;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        int64_t at = json_int_at(node, key);
        is_missing = is_missing || (at == 0 && json_int_at(node, "created_at") != 0);
        moments.first = at && (!moments.first || at < moments.first) ? at : moments.first;
        moments.last = MAX(moments.last, at);
    }
    moments.last = is_missing ? 0 : moments.last;
    return moments;
}

/* The times are from several clocks, which may differ a little. */
static void add_phase(json_t *timeline, const char *phase, int64_t began_at, int64_t ended_at)
{
    if (began_at)
        json_array_append_new(timeline,
                              json_pack("{ss sI so?}", "phase", phase, "began_at",
                                        (json_int_t)began_at, "ended_at",
                                        ended_at ? json_integer(MAX(began_at, ended_at)) : NULL));
}

static json_t *count_hits(const json_t *nodes)
{
    int64_t files = 0, bytes = 0, hit_files = 0, hit_bytes = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *paths = json_object_get(json_array_get(nodes, i), "paths");
        for (size_t j = 0; j < json_array_size(paths); j++) {
            const json_t *path = json_array_get(paths, j);
            if (!order_path_is_local(path))
                continue;
            int64_t its_files = amount_at(path, "files"), its_bytes = amount_at(path, "bytes");
            files = amount_add(files, its_files);
            bytes = amount_add(bytes, its_bytes);
            hit_files = amount_add(hit_files, MAX(its_files - amount_at(path, "copied_files"), 0));
            hit_bytes = amount_add(hit_bytes, MAX(its_bytes - amount_at(path, "copied_bytes"), 0));
        }
    }
    return json_pack("{sI sI sI sI}", "files", (json_int_t)files, "bytes", (json_int_t)bytes,
                     "hit_files", (json_int_t)hit_files, "hit_bytes", (json_int_t)hit_bytes);
}

void timeline_add(json_t *report, int64_t ended_at)
{
    const json_t *nodes = json_object_get(report, "nodes");
    const json_t *recall = json_object_get(report, "recall");
    int64_t started = moments_of(nodes, "created_at").first;
    int64_t staged = moments_of(nodes, "staged_at").last;
    struct moments ended = moments_of(nodes, "ended_at");
    json_t *timeline = json_array();
    if (started != json_int_at(report, "created_at"))
        add_phase(timeline, "queued", json_int_at(report, "created_at"),
                  started ? started : ended_at);
    add_phase(timeline, "recall", json_int_at(recall, "began_at"), json_int_at(recall, "ended_at"));
    add_phase(timeline, "stage-in", started, staged ? staged : ended_at);
    add_phase(timeline, "run", staged, ended.last ? ended.last : ended_at);
    if (order_has_output(report))
        add_phase(timeline, "write-back", ended.first, moments_of(nodes, "finished_at").last);
    json_object_set_new(report, "timeline", timeline);
    json_object_set_new(report, "cache", count_hits(nodes));
}
