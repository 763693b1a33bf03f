/* Reads a policy's definition, parameters and rules. */
#include <string.h>

#include "policy/loader.h"

const char *const manager_names[] = {"none",      "basic", "checker", "alerter",
                                     "modeguard", "lhsm",  "backup",  NULL};

static int setting_manager(struct loader *loader, const struct statement *statement, void *slot,
                           struct error *err)
{
    static const char *const roles[] = {"archive", "release", "removed", "deleted", NULL};
    struct policy *policy = loader->policy;
    const char *name = statement->value->text;
    if (strcasecmp(name, "shook") == 0)
        return error_set(err, EINVAL,
                         "shook is not supported, as millrace releases files itself; use lhsm");
    int manager = source_choose("status manager", name, manager_names, err);
    if (manager < 0)
        return -1;
    policy->manager = (enum status_manager)manager;
    if (!statement->arguments)
        return 0;
    if (manager < MANAGER_LHSM || statement->argument_count > 1)
        return error_set(err, EINVAL, "only lhsm and backup take an argument, and only one");
    int role = source_choose("kind of policy", statement->arguments[0], roles, err);
    policy->role = role == 0 ? ROLE_ARCHIVE : role == 1 ? ROLE_RELEASE : ROLE_REMOVED;
    return role;
}

int loader_read_manager(struct loader *loader, const struct statement *block, struct error *err)
{
    for (const struct statement *at = block->children; at; at = at->next)
        if (at->value && strcasecmp(at->name, "status_manager") == 0 &&
            setting_manager(loader, at, NULL, err) < 0)
            return spot_wrap(err, at->value->spot);
    return 0;
}

#define IN_POLICY(member) offsetof(struct policy, member)

int loader_read_definition(struct loader *loader, const struct statement *block, struct error *err)
{
    static const struct block_setting settings[] = {
        {"scope", FORM_VALUE | FORM_TERM | FORM_REQUIRED, setting_condition, IN_POLICY(scope)},
        {"status_manager", FORM_VALUE | FORM_ARGUMENTS, setting_manager, 0},
        {"default_action", FORM_VALUE | FORM_ARGUMENTS, setting_action, IN_POLICY(action)},
        {"default_lru_sort_attr", FORM_VALUE | FORM_ARGUMENTS, setting_order, IN_POLICY(order)},
        {.name = "status_current"},
        {0}};
    struct policy *policy = loader->policy;
    policy->threads = 1;
    policy->timeout_ms = 2 * 3600 * 1000;
    policy->error_share = WHOLE_SHARE / 2;
    policy->error_count = 100;
    return settings_read(loader, block, settings, policy, err);
}

/* A scheduler's own block counts only if `schedulers` names it. */
struct tuning {
    struct policy policy;
    unsigned schedulers;
    struct pace {
        struct run_limits limits;
        int64_t period_ms;
    } rate, per_run;
};

enum { RATE_LIMIT = 1, MAX_PER_RUN = 2 };

static int setting_schedulers(struct loader *loader, const struct statement *statement, void *slot,
                              struct error *err)
{
    static const char *const names[] = {"common.rate_limit", "common.max_per_run", NULL};
    char *rest = arena_text(loader->arena, statement->value->text, err);
    if (!rest)
        return -1;
    for (const char *name; (name = strsep(&rest, ", "));) {
        int found = *name ? source_choose("scheduler", name, names, err) : 0;
        if (found < 0)
            return -1;
        *(unsigned *)slot |= *name ? 1U << found : 0;
    }
    return 0;
}

static int setting_pace(struct loader *loader, const struct statement *statement, void *slot,
                        struct error *err)
{
    static const struct block_setting settings[] = {
        {"max_count", FORM_VALUE, setting_count, offsetof(struct pace, limits.count)},
        {"max_size", FORM_VALUE, setting_size, offsetof(struct pace, limits.bytes)},
        {"max_vol", FORM_VALUE, setting_size, offsetof(struct pace, limits.bytes)},
        {"period_ms", FORM_VALUE, setting_count, offsetof(struct pace, period_ms)},
        {.name = "max_waits"},
        {0}};
    return settings_read(loader, statement, settings, slot, err);
}

static int setting_threads(struct loader *loader, const struct statement *statement, void *slot,
                           struct error *err)
{
    int64_t *threads = slot;
    if (setting_count(loader, statement, slot, err) < 0 || *threads < 1 || *threads > LIMIT_THREADS)
        return error_set(err, EINVAL, "nb_threads is a number from 1 to %d", LIMIT_THREADS);
    return 0;
}

#define TUNED(member) offsetof(struct tuning, member)

static const struct block_setting parameter_settings[] = {
    {"lru_sort_attr", FORM_VALUE | FORM_ARGUMENTS, setting_order, TUNED(policy.order)},
    {"max_action_count", FORM_VALUE, setting_count, TUNED(policy.limits.count)},
    {"max_action_volume", FORM_VALUE, setting_size, TUNED(policy.limits.bytes)},
    {"nb_threads", FORM_VALUE, setting_threads, TUNED(policy.threads)},
    {"suspend_error_pct", FORM_VALUE, setting_share, TUNED(policy.error_share)},
    {"suspend_error_min", FORM_VALUE, setting_count, TUNED(policy.error_count)},
    {"action_timeout", FORM_VALUE, setting_duration, TUNED(policy.timeout_ms)},
    {"action", FORM_VALUE | FORM_ARGUMENTS, setting_action, TUNED(policy.action)},
    {"action_params", FORM_BLOCK, setting_parameters, TUNED(policy.parameters)},
    {"pre_run_command", FORM_VALUE, setting_command, TUNED(policy.before)},
    {"post_run_command", FORM_VALUE, setting_command, TUNED(policy.after)},
    {"schedulers", FORM_VALUE, setting_schedulers, TUNED(schedulers)},
    {"rate_limit", FORM_BLOCK, setting_pace, TUNED(rate)},
    {"max_per_run", FORM_BLOCK, setting_pace, TUNED(per_run)},
    {.name = "queue_size"},
    {.name = "db_result_size_max"},
    {.name = "report_interval"},
    {.name = "report_actions"},
    {.name = "check_actions_interval"},
    {.name = "check_actions_on_startup"},
    {.name = "recheck_ignored_entries"},
    {.name = "recheck_ignored_classes"},
    {.name = "pre_maintenance_window"},
    {.name = "maint_min_apply_delay"},
    {.name = "pre_sched_match"},
    {.name = "post_sched_match"},
    {.name = "reschedule_delay_ms"},
    {0}};

int loader_read_parameters(struct loader *loader, const struct statement *block, struct error *err)
{
    struct policy *policy = loader->policy;
    struct tuning tuning = {*policy, .rate.period_ms = 1000};
    if (settings_read(loader, block, parameter_settings, &tuning, err) < 0)
        return -1;
    *policy = tuning.policy;
    if (tuning.schedulers & RATE_LIMIT) {
        policy->rate = tuning.rate.limits;
        policy->period_ms = tuning.rate.period_ms;
    }
    if (tuning.schedulers & MAX_PER_RUN)
        policy->limits = run_limits_tighter(policy->limits, tuning.per_run.limits);
    if ((!(tuning.schedulers & RATE_LIMIT) &&
         (tuning.rate.limits.count || tuning.rate.limits.bytes)) ||
        (!(tuning.schedulers & MAX_PER_RUN) &&
         (tuning.per_run.limits.count || tuning.per_run.limits.bytes)))
        spot_warn(loader->warnings, block->spot,
                  "a scheduler's limits have no effect unless 'schedulers' names it");
    return 0;
}

/* A class that two rules name, or that is also ignored, would never reach the later one. */
static int refuse_second_use(const struct policy *policy, const struct fileclass *fileclass,
                             struct error *err)
{
    for (const struct exception *at = policy->exceptions; at; at = at->next)
        if (at->fileclass == fileclass)
            return error_set(err, EINVAL, "class '%s' is already ignored, on line %d",
                             fileclass->name, at->spot.line);
    for (const struct rule *rule = policy->rules; rule; rule = rule->next)
        for (const struct class_list *at = rule->targets; at; at = at->next)
            if (at->fileclass == fileclass)
                return error_set(err, EINVAL, "class '%s' is already a target of rule '%s'",
                                 fileclass->name, rule->name);
    return 0;
}

static int setting_target(struct loader *loader, const struct statement *statement, void *slot,
                          struct error *err)
{
    const struct fileclass *fileclass = loader_find_class(loader, statement->value->text, err);
    struct class_list **tail = slot;
    if (!fileclass || refuse_second_use(loader->policy, fileclass, err) < 0)
        return -1;
    while (*tail)
        tail = &(*tail)->next;
    if (!(*tail = ARENA_NEW(loader->arena, class_list, err)))
        return -1;
    (*tail)->fileclass = fileclass;
    return 0;
}

static int setting_exception(struct loader *loader, const struct statement *statement, void *slot,
                             struct error *err)
{
    struct exception **tail = &loader->policy->exceptions;
    struct exception *exception = ARENA_NEW(loader->arena, exception, err);
    if (!exception)
        return -1;
    exception->spot = statement->spot;
    if (statement->value) {
        if (!(exception->fileclass = loader_find_class(loader, statement->value->text, err)) ||
            refuse_second_use(loader->policy, exception->fileclass, err) < 0)
            return -1;
        exception->condition = exception->fileclass->definition;
    } else if (setting_condition(loader, statement, &exception->condition, err) < 0) {
        return -1;
    }
    while (*tail)
        tail = &(*tail)->next;
    *tail = exception;
    return 0;
}

#define IN_RULE(member) offsetof(struct rule, member)

static int setting_rule(struct loader *loader, const struct statement *statement, void *slot,
                        struct error *err)
{
    static const struct block_setting settings[] = {
        {"target_fileclass", FORM_VALUE | FORM_REPEATS, setting_target, IN_RULE(targets)},
        {"condition", FORM_VALUE | FORM_TERM | FORM_REQUIRED, setting_condition,
         IN_RULE(condition)},
        {"action", FORM_VALUE | FORM_ARGUMENTS, setting_action, IN_RULE(action)},
        {"action_params", FORM_BLOCK, setting_parameters, IN_RULE(parameters)},
        {0}};
    struct rule **tail = &loader->policy->rules;
    if (!statement->label)
        return spot_fail(err, statement->spot, "a rule needs a name, such as 'default'");
    const char *name = statement->label->text;
    for (; *tail; tail = &(*tail)->next)
        if (strcasecmp((*tail)->name, name) == 0)
            return spot_fail(err, statement->spot, "there is already a rule '%s', on line %d", name,
                             (*tail)->spot.line);
    struct rule *rule = *tail = ARENA_NEW(loader->arena, rule, err);
    if (!rule)
        return -1;
    *rule = (struct rule){.name = name, .spot = statement->spot};
    if (settings_read(loader, statement, settings, rule, err) < 0)
        return -1;
    bool is_default = strcasecmp(name, "default") == 0;
    if (is_default == (rule->targets != NULL))
        return spot_fail(err, rule->spot,
                         "rule 'default' has no target_fileclass, and every other rule needs one");
    if (is_default)
        loader->policy->default_rule = rule;
    return 0;
}

int loader_read_rules(struct loader *loader, const struct statement *block, struct error *err)
{
    static const struct block_setting settings[] = {
        {"ignore", FORM_TERM | FORM_REPEATS, setting_exception, 0},
        {"ignore_fileclass", FORM_VALUE | FORM_REPEATS, setting_exception, 0},
        {"rule", FORM_BLOCK | FORM_REPEATS, setting_rule, 0},
        {"policy", FORM_BLOCK | FORM_REPEATS, setting_rule, 0},
        {0}};
    return settings_read(loader, block, settings, loader->policy, err);
}
