#include "policy/preview.h"

#include "policy/trigger.h"

static int take_deed(void *actions, const struct deed *deed, struct error *err)
{
    json_t *item = trigger_deed_to_json(deed, err);
    return !item ? -1 : json_array_append_new(actions, item) < 0 ? error_memory(err) : 0;
}

json_t *preview_policy(const struct config *config, const struct policies *policies,
                       const char *name, int64_t limit, struct error *err)
{
    const struct reporter deaf = {report_nothing, NULL};
    const struct policy *policy = policies_find(policies, name, err);
    if (policy && !policy->rules)
        error_set(err, ENOENT, "policy '%s' has no rules", policy->name);
    if (!policy || !policy->rules) {
        err->code = ENOENT;
        return NULL;
    }
    AUTO(engine) engine =
        engine_open(&(struct engine_setup){config, policies, deaf, deaf, deaf, true}, err);
    json_auto_t *actions = json_array();
    struct firing firing = {engine, policy, "", {limit, 0}, {take_deed, actions}, .lineup = NULL};
    int has_run = engine ? trigger_fire(&firing, NULL, err) : -1;
    cleanup_db(&firing.lineup);
    json_auto_t *result = has_run < 0 ? NULL : trigger_totals_to_json(&firing, true);
    if (has_run >= 0 && json_object_set(result, "actions", actions) < 0) {
        error_memory(err);
        return NULL;
    }
    return TAKE(result);
}
