#include "policy/trigger.h"

#include "base/units.h"
#include "catalog/totals.h"
#include "policy/act.h"
#include "policy/audit.h"
#include "policy/outline.h"

int trigger_has_catalog(const struct config *config, struct error *err)
{
    struct catalog_freshness freshness;
    AUTO(catalog) catalog = catalog_open(&config->catalog, CATALOG_READ, err);
    if (!catalog)
        return err->code == ENOENT ? 0 : -1;
    return catalog_freshness(catalog, &freshness, err) < 0 ? -1 : freshness.scanned_at != 0;
}

/* A bit for each kind of action that its rules have. */
static unsigned actions_of(const struct policy *policy)
{
    unsigned kinds = 0;
    for (const struct rule *rule = policy->rules; rule; rule = rule->next)
        kinds |= 1U << policy_action(policy, rule)->kind;
    return kinds;
}

int trigger_require_allowed(const struct config *config, const struct policy *policy,
                            struct error *err)
{
    unsigned harmless = 1U << ACTION_NONE | 1U << ACTION_LOG | 1U << ACTION_ALERT;
    unsigned others = actions_of(policy) & ~harmless;
    if (policy->before.kind == ACTION_COMMAND || policy->after.kind == ACTION_COMMAND)
        others |= 1U << ACTION_COMMAND;
    if (!config->lustre.observe_only || others == 0)
        return 0;
    return error_set(err, EPERM,
                     "with lustre { observe_only }, policies only log and alert, and '%s' has the "
                     "action %s; try it with --dry-run",
                     policy->name, action_names[__builtin_ctz(others)]);
}

static int require_means(const struct engine *engine, const struct policy *policy,
                         struct error *err)
{
    const struct config *config = engine->setup.config;
    unsigned actions = actions_of(policy);
    bool has_other_hsm =
        fs_lustre(engine->fs) && (config->lustre.other_archives || config->lustre.observe_only);
    if (actions >> ACTION_ARCHIVE && !config->archives && !has_other_hsm)
        return spot_fail(err, policy->spot,
                         "policy '%s' needs an archive; run millrace init FS_PATH --archive URL",
                         policy->name);
    if (actions & (1U << ACTION_RESTRIPE | 1U << ACTION_MIRROR | 1U << ACTION_DRAIN) &&
        !fs_lustre(engine->fs))
        return spot_fail(err, policy->spot, "policy '%s' changes layouts, and %s is not on Lustre",
                         policy->name, fs_path(engine->fs));
    return engine->setup.is_dry ? 0 : trigger_require_allowed(config, policy, err);
}

static int run_command(const struct firing *firing, const struct action *action, const char *name,
                       struct error *err)
{
    if (action->kind != ACTION_COMMAND || firing->engine->setup.is_dry)
        return 0;
    AUTO(deed) deed = deed_create(firing->engine, firing->policy, NULL, err);
    return deed && act_command(deed, action->words, err) == 0 ? 0 : error_wrap(err, "%s", name);
}

static int tell_of_usage(const struct firing *firing, const struct goal *goal, int64_t amount,
                         const char *ending, bool is_alert, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (usage_describe(firing->engine, goal, amount, &text, err) < 0)
        return -1;
    buffer_add_text(&text, ending);
    if (is_alert)
        return audit_alert(firing->engine, firing->policy, buffer_text(&text), err);
    report(&firing->engine->setup.notices, "%s: %s", firing->policy->name, buffer_text(&text));
    return 0;
}

static struct run_limits left_of(struct run_limits limits, const struct run_totals *totals,
                                 const struct run_totals *before)
{
    int64_t count = limits.count - (totals->done - before->done);
    int64_t bytes = limits.bytes - (totals->bytes - before->bytes);
    if ((limits.count > 0 && count <= 0) || (limits.bytes > 0 && bytes <= 0))
        return (struct run_limits){-1, -1};
    return (struct run_limits){limits.count > 0 ? count : 0, limits.bytes > 0 ? bytes : 0};
}

/* `before` is the totals when the trigger fired: its limits cover all of its goals. */
static int pursue(struct firing *firing, const struct trigger *trigger, const struct goal *goal,
                  const struct run_totals *before, struct error *err)
{
    const struct policy *policy = firing->policy;
    struct run_totals *totals = &firing->totals;
    struct run_limits all = left_of(run_limits_tighter(policy->limits, firing->limits), totals,
                                    &(struct run_totals){0});
    struct run_limits own = trigger ? left_of(trigger->limits, totals, before) : all;
    struct osts osts = {0};
    struct run_order order = {{firing->engine, policy, goal, firing->tree, firing->lineup,
                               usage_is_of_osts(goal) ? &osts : NULL},
                              trigger,
                              run_limits_tighter(all, own),
                              firing->listener};
    int64_t gained = 0;
    bool has_marks = goal && goal->has_marks;
    if (order.choice.osts && usage_osts(firing->engine, goal, &osts, err) < 0)
        return -1;
    if (has_marks && tell_of_usage(firing, goal, goal->used, ", which is at or above its high mark",
                                   trigger->alerts_high, err) < 0)
        return -1;
    if (order.limits.count < 0)
        totals->end = RUN_LIMITED;
    else if (run_policy(&order, totals, &gained, err) < 0)
        return -1;
    if (!has_marks || totals->end == RUN_AT_LOW_MARK || goal->used - gained <= goal->low)
        return 0;
    return tell_of_usage(firing, goal, goal->used - gained, " left, which is above its low mark",
                         trigger->alerts_low, err);
}

static int run_for(struct firing *firing, const struct trigger *trigger, const struct goal *goals,
                   size_t count, struct error *err)
{
    struct engine *engine = firing->engine;
    const struct policy *policy = firing->policy;
    const struct run_totals before = firing->totals;
    unsigned actions = actions_of(policy);
    if (require_means(engine, policy, err) < 0 ||
        (!firing->lineup && !(firing->lineup = lineup_create(err))) ||
        run_command(firing, &policy->before, "pre_run_command", err) < 0)
        return -1;
    if (!engine->setup.is_dry && (actions >> ACTION_ARCHIVE & 1 || policy->role == ROLE_REMOVED) &&
        outline_record(engine, &firing->totals.failed, err) < 0)
        return -1;
    for (size_t i = 0; i < count && firing->totals.end != RUN_TOO_MANY_FAILURES; i++)
        if (pursue(firing, trigger, goals ? &goals[i] : NULL, &before, err) < 0)
            return -1;
    return run_command(firing, &policy->after, "post_run_command", err) < 0 ? -1 : 1;
}

int trigger_fire(struct firing *firing, const struct trigger *trigger, struct error *err)
{
    AUTO_BUFFER goals = {0};
    if (!trigger || trigger->kind == TRIGGER_PERIODIC)
        return run_for(firing, trigger, NULL, 1, err);
    if (usage_find_goals(firing->engine, trigger, &goals, err) < 0)
        return -1;
    size_t count = goals.length / sizeof(struct goal);
    return count > 0 ? run_for(firing, trigger, (const void *)goals.data, count, err) : 0;
}

int trigger_fire_all(struct firing *firing, struct error *err)
{
    const struct trigger *periodic = NULL;
    bool has_run = false;
    for (const struct trigger *at = firing->policy->triggers; at; at = at->next) {
        int result = at->kind == TRIGGER_PERIODIC ? 0 : trigger_fire(firing, at, err);
        if (result < 0 || firing->totals.end == RUN_TOO_MANY_FAILURES)
            return result;
        has_run = has_run || result;
        periodic = !periodic && at->kind == TRIGGER_PERIODIC ? at : periodic;
    }
    return periodic || !firing->policy->triggers ? trigger_fire(firing, periodic, err) : has_run;
}

void trigger_summarise(const struct firing *firing, struct buffer *out)
{
    static const char *const endings[] = {"", "; stopped at its limit", "; stopped at the low mark",
                                          "; stopped, as too many actions failed"};
    const struct run_totals *totals = &firing->totals;
    buffer_printf(out, "%s: %lld %s (%s), %lld passed over, %lld kept for jobs, %lld failed%s",
                  firing->policy->name, (long long)totals->done,
                  firing->engine->setup.is_dry ? "would be done" : "done",
                  units_size(totals->bytes).text, (long long)totals->skipped,
                  (long long)totals->claimed, (long long)totals->failed, endings[totals->end]);
}

json_t *trigger_totals_to_json(const struct firing *firing, bool has_run)
{
    static const char *const ends[] = {"done", "limit", "low_mark", "failures"};
    const struct run_totals *totals = &firing->totals;
    return json_pack("{s:s, s:b, s:I, s:I, s:I, s:I, s:I, s:s}", "policy", firing->policy->name,
                     "ran", has_run, "done", (json_int_t)totals->done, "bytes",
                     (json_int_t)totals->bytes, "skipped", (json_int_t)totals->skipped, "claimed",
                     (json_int_t)totals->claimed, "failed", (json_int_t)totals->failed, "end",
                     ends[totals->end]);
}

json_t *trigger_deed_to_json(const struct deed *deed, struct error *err)
{
    AUTO_FREE char *path = subject_path(&deed->subject, err);
    json_t *item =
        !path ? NULL
              : json_pack("{s:o, s:o, s:s, s:I}", "path", json_bytes(path), "rule",
                          json_bytes(deed->verdict.rule->name), "action", action_names[deed->kind],
                          "size", (json_int_t)deed->subject.item.entry.size);
    if (path && !item)
        error_memory(err);
    return item;
}
