#include "policy/usage.h"

#include <fnmatch.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "base/units.h"
#include "catalog/totals.h"

int usage_measure(const struct engine *engine, bool counts_entries, int64_t *used,
                  int64_t *capacity, struct error *err)
{
    struct statvfs status;
    if (fstatvfs(fs_root(engine->fs), &status) < 0)
        return error_sys(err, "cannot tell how full %s is", fs_path(engine->fs));
    *used = (int64_t)(counts_entries ? status.f_files - status.f_ffree
                                     : (status.f_blocks - status.f_bfree) * status.f_frsize);
    *capacity =
        *used + (int64_t)(counts_entries ? status.f_ffree : status.f_bavail * status.f_frsize);
    return 0;
}

struct survey {
    struct engine *engine;
    const struct trigger *trigger;
    struct goal goal;
    struct buffer *goals;
};

static int consider(struct survey *survey, int64_t used, struct error *err)
{
    survey->goal.used = used;
    if (used >= survey->goal.high && used > survey->goal.low)
        buffer_add(survey->goals, &survey->goal, sizeof(survey->goal));
    return buffer_check(survey->goals, err);
}

static int is_listed(struct survey *survey, int64_t id, struct error *err)
{
    const char **names = survey->trigger->names;
    bool is_group = survey->trigger->kind == TRIGGER_GROUP;
    const char *name = names ? engine_account(survey->engine, is_group, (uint64_t)id, err) : "";
    for (int64_t number; name && names && *names; names++)
        if (fnmatch(*names, name, 0) == 0 ||
            (text_to_number(*names, UINT32_MAX, &number) && number == id))
            return 1;
    return name ? !names : -1;
}

static int consider_owner(void *context, int64_t id, const struct catalog_sum *sum,
                          struct error *err)
{
    struct survey *survey = context;
    int64_t used = (int64_t)(survey->goal.counts_entries ? sum->count : sum->blocks * 512);
    int counts = used > survey->goal.high ? is_listed(survey, id, err) : 0;
    survey->goal.id = id;
    return counts <= 0 ? counts : consider(survey, used, err);
}

static int64_t amount_of(const struct threshold *threshold, int64_t capacity)
{
    return threshold->is_share
               ? (int64_t)((double)capacity * (double)threshold->value / WHOLE_SHARE)
               : threshold->value;
}

int usage_find_goals(struct engine *engine, const struct trigger *trigger, struct buffer *goals,
                     struct error *err)
{
    struct survey survey = {engine, trigger, {.kind = trigger->kind}, goals};
    int64_t used, capacity;
    survey.goal.counts_entries = trigger->high.counts_entries;
    if (trigger->kind == TRIGGER_NEVER)
        return 0;
    if (usage_measure(engine, survey.goal.counts_entries, &used, &capacity, err) < 0)
        return -1;
    if (capacity == 0 && (trigger->high.is_share || trigger->kind == TRIGGER_GLOBAL))
        return spot_fail(err, trigger->spot, "%s does not say how many %s it can hold",
                         fs_path(engine->fs), survey.goal.counts_entries ? "files" : "bytes");
    survey.goal.high = amount_of(&trigger->high, capacity);
    survey.goal.low = amount_of(&trigger->low, capacity);
    if (trigger->kind == TRIGGER_GLOBAL)
        return consider(&survey, used, err);
    struct catalog_filter all = catalog_filter_any();
    AUTO(catalog) catalog = catalog_open(&engine->setup.config->catalog, CATALOG_READ, err);
    if (!catalog)
        return -1;
    return catalog_sums(catalog, "", &all,
                        trigger->kind == TRIGGER_USER ? CATALOG_BY_USER : CATALOG_BY_GROUP,
                        consider_owner, &survey, err);
}

int usage_describe(struct engine *engine, const struct goal *goal, int64_t amount,
                   struct buffer *out, struct error *err)
{
    bool is_group = goal->kind == TRIGGER_GROUP;
    const char *name = goal->kind == TRIGGER_GLOBAL
                           ? fs_path(engine->fs)
                           : engine_account(engine, is_group, (uint64_t)goal->id, err);
    if (!name)
        return -1;
    buffer_printf(out, "%s%s has ",
                  is_group                     ? "group "
                  : goal->kind == TRIGGER_USER ? "user "
                                               : "",
                  name);
    if (goal->counts_entries)
        buffer_printf(out, "%lld entries", (long long)amount);
    else
        buffer_add_text(out, units_size(amount).text);
    return buffer_check(out, err);
}
