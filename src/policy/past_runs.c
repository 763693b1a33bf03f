#include "policy/past_runs.h"

#include "base/clock.h"
#include "base/text.h"

enum { RUNS_KEPT = 10 };

static json_t *read_runs(int dir, const struct policy *policy)
{
    struct error ignored;
    AUTO_FREE char *name = text_format(&ignored, "%s.runs", policy->name);
    json_auto_t *file = name ? json_read(dir, name, &ignored) : NULL;
    json_t *runs = json_object_get(file, "runs");
    return json_is_array(runs) ? json_incref(runs) : json_array();
}

static bool was_idle(const json_t *run)
{
    return json_int_at(run, "done") + json_int_at(run, "failed") == 0 &&
           !json_object_get(run, "error");
}

void past_runs_add(const struct firing *firing, int64_t began_at, int has_run,
                   const struct error *failure)
{
    struct error ignored;
    if (firing->engine->setup.is_dry || has_run == 0 || (has_run < 0 && failure->code == ECANCELED))
        return;
    AUTO_FD int dir = open(firing->engine->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    json_auto_t *runs = read_runs(dir, firing->policy);
    json_t *run = trigger_totals_to_json(firing, true);
    json_object_update_new(run, json_pack("{sI sI so*}", "began_at", (json_int_t)began_at,
                                          "ended_at", (json_int_t)clock_wall_ms(), "error",
                                          has_run < 0 ? json_bytes(failure->text) : NULL));
    if (was_idle(json_array_get(runs, 0)))
        json_array_remove(runs, 0);
    json_array_insert_new(runs, 0, run);
    json_array_remove(runs, RUNS_KEPT);
    AUTO_FREE char *name = text_format(&ignored, "%s.runs", firing->policy->name);
    json_auto_t *file = json_pack("{sO}", "runs", runs);
    if (name && file)
        json_write(dir, name, file, FILE_ATOMIC, &ignored);
}

json_t *past_runs_list(const struct config *config, const struct policies *policies,
                       struct error *err)
{
    AUTO_FREE char *path = engine_directory(config, err);
    if (!path)
        return NULL;
    AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    json_t *list = json_array();
    for (const struct policy *policy = policies->first; policy; policy = policy->next) {
        int triggers = 0;
        for (const struct trigger *at = policy->triggers; at; at = at->next)
            triggers++;
        if (policy->rules)
            json_array_append_new(list,
                                  json_pack("{so si so}", "name", json_bytes(policy->name),
                                            "triggers", triggers, "runs", read_runs(dir, policy)));
    }
    if (!list)
        error_memory(err);
    return list;
}
