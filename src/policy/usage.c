#include "policy/usage.h"

#include <fnmatch.h>
#include <string.h>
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
    struct goal *goal = &survey->goal;
    goal->used = goal->has_marks ? used : 0;
    if (!goal->has_marks || (used >= goal->high && used > goal->low))
        buffer_add(survey->goals, goal, sizeof(*goal));
    return buffer_check(survey->goals, err);
}

static int is_listed(struct survey *survey, int64_t id, struct error *err)
{
    const char **names = survey->trigger->names;
    enum trigger_kind kind = survey->trigger->kind;
    const char *name =
        names && kind != TRIGGER_PROJECT
            ? engine_account(survey->engine, kind == TRIGGER_GROUP, (uint64_t)id, err)
            : "";
    for (int64_t number; name && names && *names; names++)
        if (fnmatch(*names, name, 0) == 0 ||
            (text_to_number(*names, UINT32_MAX, &number) && number == id))
            return 1;
    return name ? !names : -1;
}

/* Project 0 is all that is in none. */
static int consider_owner(void *context, int64_t id, const struct catalog_sum *sum,
                          struct error *err)
{
    struct survey *survey = context;
    int64_t used = (int64_t)(survey->goal.counts_entries ? sum->count : sum->blocks * 512);
    if (survey->goal.kind == TRIGGER_PROJECT && id == 0 && !survey->trigger->names)
        return 0;
    int counts =
        used > survey->goal.high || !survey->goal.has_marks ? is_listed(survey, id, err) : 0;
    survey->goal.id = id;
    return counts <= 0 ? counts : consider(survey, used, err);
}

static int64_t amount_of(const struct threshold *threshold, int64_t capacity)
{
    return threshold->is_share
               ? (int64_t)((double)capacity * (double)threshold->value / WHOLE_SHARE)
               : threshold->value;
}

static void set_marks(struct survey *survey, int64_t capacity)
{
    survey->goal.high = amount_of(&survey->trigger->high, capacity);
    survey->goal.low = amount_of(&survey->trigger->low, capacity);
}

bool usage_is_of_owner(const struct goal *goal)
{
    return goal && (goal->kind == TRIGGER_USER || goal->kind == TRIGGER_GROUP);
}

bool usage_is_of_osts(const struct goal *goal)
{
    return goal && (goal->kind == TRIGGER_OST || goal->kind == TRIGGER_POOL);
}

int usage_osts(const struct engine *engine, const struct goal *goal, struct osts *osts,
               struct error *err)
{
    if (goal->kind == TRIGGER_POOL)
        return lustre_pool_members(fs_lustre(engine->fs), goal->pool, osts, err);
    osts_add(osts, (uint32_t)goal->id);
    return 0;
}

/* `targets` has all that are active. */
static int consider_osts(struct survey *survey, const struct buffer *targets, struct error *err)
{
    const struct lustre_target *all = (const void *)targets->data;
    struct osts members = {0};
    struct lustre_fill sum = {0};
    if (usage_osts(survey->engine, &survey->goal, &members, err) < 0)
        return -1;
    for (size_t i = 0; i < targets->length / sizeof(*all); i++) {
        struct lustre_fill fill = survey->goal.counts_entries ? all[i].files : all[i].bytes;
        if (osts_have(&members, all[i].index))
            sum = (struct lustre_fill){sum.used + fill.used, sum.available + fill.available};
    }
    set_marks(survey, sum.used + sum.available);
    return consider(survey, sum.used, err);
}

static int survey_osts(struct survey *survey, const struct buffer *targets, struct error *err)
{
    const struct lustre_target *all = (const void *)targets->data;
    const char **names = survey->trigger->names;
    struct osts named = {0}, active = {0};
    for (const char **at = names; at && *at; at++)
        if (osts_parse(*at, &named, err) < 0)
            return -1;
    for (size_t i = 0; i < targets->length / sizeof(*all); i++)
        osts_add(&active, all[i].index);
    for (uint32_t index = 0; index < LUSTRE_MOST_TARGETS; index++) {
        if (!osts_have(names ? &named : &active, index))
            continue;
        if (!osts_have(&active, index) && !survey->goal.has_marks)
            return error_set(err, EINVAL, "there is no active OST %u; see lfs osts", index);
        survey->goal.id = index;
        if (consider_osts(survey, targets, err) < 0)
            return -1;
    }
    return 0;
}

static int survey_pools(struct survey *survey, const struct buffer *targets, struct error *err)
{
    const char *const *names = survey->trigger->names;
    AUTO_STRINGS pools = {0};
    if (!names && lustre_pools(fs_lustre(survey->engine->fs), &pools, err) < 0)
        return -1;
    for (names = names ? names : (const char *const *)pools.items; names && *names; names++) {
        const char *name = strchr(*names, '.') ? strchr(*names, '.') + 1 : *names;
        if (strlen(name) >= sizeof(survey->goal.pool))
            return error_set(err, EINVAL, "'%s' is too long for a pool's name", name);
        snprintf(survey->goal.pool, sizeof(survey->goal.pool), "%s", name);
        if (consider_osts(survey, targets, err) < 0)
            return -1;
    }
    return 0;
}

static int survey_catalog(struct survey *survey, struct error *err)
{
    enum trigger_kind kind = survey->goal.kind;
    struct catalog_filter all = catalog_filter_any();
    AUTO(catalog) catalog = catalog_open(&survey->engine->setup.config->catalog, CATALOG_READ, err);
    if (!catalog)
        return -1;
    return catalog_sums(catalog, "", &all,
                        kind == TRIGGER_USER    ? CATALOG_BY_USER
                        : kind == TRIGGER_GROUP ? CATALOG_BY_GROUP
                                                : CATALOG_BY_PROJECT,
                        consider_owner, survey, err);
}

int usage_find_goals(struct engine *engine, const struct trigger *trigger, struct buffer *goals,
                     struct error *err)
{
    struct survey survey = {engine, trigger, {.kind = trigger->kind}, goals};
    struct goal *goal = &survey.goal;
    AUTO_BUFFER targets = {0};
    int64_t used, capacity;
    goal->has_marks = trigger->high.is_set;
    goal->counts_entries = trigger->high.counts_entries;
    /* Any other file system is its own one OST. */
    if (!fs_lustre(engine->fs) && goal->kind == TRIGGER_OST)
        goal->kind = TRIGGER_GLOBAL;
    if (!fs_lustre(engine->fs) && goal->kind >= TRIGGER_POOL)
        return 0;
    if (usage_is_of_osts(goal))
        return lustre_osts(fs_root(engine->fs), &targets, err) < 0
                   ? -1
                   : (goal->kind == TRIGGER_OST ? survey_osts : survey_pools)(&survey, &targets,
                                                                              err);
    if (usage_measure(engine, goal->counts_entries, &used, &capacity, err) < 0)
        return -1;
    if (capacity == 0 && (trigger->high.is_share || goal->kind == TRIGGER_GLOBAL))
        return spot_fail(err, trigger->spot, "%s does not say how many %s it can hold",
                         fs_path(engine->fs), goal->counts_entries ? "files" : "bytes");
    set_marks(&survey, capacity);
    return goal->kind == TRIGGER_GLOBAL ? consider(&survey, used, err)
                                        : survey_catalog(&survey, err);
}

int usage_describe(struct engine *engine, const struct goal *goal, int64_t amount,
                   struct buffer *out, struct error *err)
{
    bool is_group = goal->kind == TRIGGER_GROUP;
    if (is_group || goal->kind == TRIGGER_USER) {
        const char *name = engine_account(engine, is_group, (uint64_t)goal->id, err);
        if (!name)
            return -1;
        buffer_printf(out, "%s %s", is_group ? "group" : "user", name);
    } else if (goal->kind == TRIGGER_POOL) {
        buffer_printf(out, "pool %s", goal->pool);
    } else if (goal->kind == TRIGGER_GLOBAL) {
        buffer_add_text(out, fs_path(engine->fs));
    } else {
        buffer_printf(out, "%s %lld", goal->kind == TRIGGER_OST ? "OST" : "project",
                      (long long)goal->id);
    }
    if (goal->counts_entries)
        buffer_printf(out, " has %lld entries", (long long)amount);
    else
        buffer_printf(out, " has %s", units_size(amount).text);
    return buffer_check(out, err);
}
