/* Reads a policy's triggers. */
#include <string.h>

#include "base/text.h"
#include "fs/lustre/layout_targets.h"
#include "policy/loader.h"

static int setting_kind(struct loader *loader, const struct statement *statement, void *slot,
                        struct error *err)
{
    static const char *const names[] = {"periodic",   "scheduled",     "global_usage",
                                        "ost_usage",  "user_usage",    "group_usage",
                                        "pool_usage", "project_usage", NULL};
    static const enum trigger_kind kinds[] = {TRIGGER_PERIODIC, TRIGGER_PERIODIC, TRIGGER_GLOBAL,
                                              TRIGGER_OST,      TRIGGER_USER,     TRIGGER_GROUP,
                                              TRIGGER_POOL,     TRIGGER_PROJECT};
    struct trigger *trigger = slot;
    int found = source_choose("trigger", statement->value->text, names, err);
    if (found < 0)
        return -1;
    trigger->kind = kinds[found];
    trigger->names = statement->arguments;
    if (trigger->names && trigger->kind < TRIGGER_OST)
        return error_set(err, EINVAL, "%s takes no list", names[found]);
    for (const char **at = trigger->names; at && *at; at++) {
        if (trigger->kind == TRIGGER_OST && osts_parse(*at, &(struct osts){0}, err) < 0)
            return -1;
        if (trigger->kind == TRIGGER_PROJECT && !text_to_number(*at, UINT32_MAX, &(int64_t){0}))
            return error_set(err, EINVAL, "'%s' is not a project's number", *at);
    }
    return 0;
}

static int setting_threshold(struct loader *loader, const struct statement *statement, void *slot,
                             struct error *err)
{
    struct threshold *threshold = slot;
    const char *unit = strrchr(statement->name, '_');
    if (threshold->is_set)
        return error_set(err, EINVAL, "a trigger has one high and one low threshold");
    *threshold = (struct threshold){true, strcasestr(unit, "cnt"), strcasestr(unit, "pct"), 0};
    setting_reader *read = threshold->is_share         ? setting_share
                           : threshold->counts_entries ? setting_count
                                                       : setting_size;
    return read(loader, statement, &threshold->value, err);
}

static int check_trigger(const struct trigger *trigger, struct error *err)
{
    const struct threshold *high = &trigger->high, *low = &trigger->low;
    if (trigger->interval_ms == 0)
        return error_set(err, EINVAL, "check_interval cannot be 0");
    if (trigger->kind == TRIGGER_PERIODIC)
        return high->is_set || low->is_set
                   ? error_set(err, EINVAL, "a periodic trigger has no thresholds")
                   : 0;
    if (!high->is_set || !low->is_set || high->is_share != low->is_share ||
        high->counts_entries != low->counts_entries)
        return error_set(err, EINVAL,
                         "it needs a high and a low threshold of one kind, such as "
                         "high_threshold_pct and low_threshold_pct");
    if (low->value > high->value)
        return error_set(err, EINVAL, "its low threshold is above its high one");
    return 0;
}

#define IN_TRIGGER(member) offsetof(struct trigger, member)

int loader_read_trigger(struct loader *loader, const struct statement *block, struct error *err)
{
    static const struct block_setting settings[] = {
        {"trigger_on", FORM_VALUE | FORM_ARGUMENTS | FORM_REQUIRED, setting_kind, 0},
        {"check_interval", FORM_VALUE | FORM_REQUIRED, setting_duration, IN_TRIGGER(interval_ms)},
        {"high_threshold_pct", FORM_VALUE, setting_threshold, IN_TRIGGER(high)},
        {"high_threshold_vol", FORM_VALUE, setting_threshold, IN_TRIGGER(high)},
        {"high_threshold_cnt", FORM_VALUE, setting_threshold, IN_TRIGGER(high)},
        {"high_threshold_cntpct", FORM_VALUE, setting_threshold, IN_TRIGGER(high)},
        {"low_threshold_pct", FORM_VALUE, setting_threshold, IN_TRIGGER(low)},
        {"low_threshold_vol", FORM_VALUE, setting_threshold, IN_TRIGGER(low)},
        {"low_threshold_cnt", FORM_VALUE, setting_threshold, IN_TRIGGER(low)},
        {"low_threshold_cntpct", FORM_VALUE, setting_threshold, IN_TRIGGER(low)},
        {"alert_high", FORM_VALUE, setting_switch, IN_TRIGGER(alerts_high)},
        {"alert_low", FORM_VALUE, setting_switch, IN_TRIGGER(alerts_low)},
        {"post_trigger_wait", FORM_VALUE, setting_duration, IN_TRIGGER(rest_ms)},
        {"max_action_count", FORM_VALUE, setting_count, IN_TRIGGER(limits.count)},
        {"max_action_volume", FORM_VALUE, setting_size, IN_TRIGGER(limits.bytes)},
        {"action_params", FORM_BLOCK, setting_parameters, IN_TRIGGER(parameters)},
        {0}};
    struct trigger **tail = &loader->policy->triggers;
    while (*tail)
        tail = &(*tail)->next;
    struct trigger *trigger = *tail = ARENA_NEW(loader->arena, trigger, err);
    if (!trigger || settings_read(loader, block, settings, trigger, err) < 0)
        return -1;
    trigger->spot = block->spot;
    return check_trigger(trigger, err) < 0 ? spot_wrap(err, block->spot) : 0;
}
