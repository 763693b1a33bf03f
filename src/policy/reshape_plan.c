#include "policy/reshape_plan.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/units.h"

enum { MOST_STRIPES = 2000, MOST_MIRRORS = 16, STRIPE_UNIT = 65536 };

/* The deed's parameters. A number is 0 if it is not set. */
struct wish {
    int64_t stripe_count; /* -1: all */
    int64_t stripe_size;
    int64_t mirrors;
    struct buffer pool;
    struct osts leaving;
};

struct planning {
    const struct deed *deed;
    const struct striping *layout;
    struct wish wish;
    struct step *step;
    struct buffer targets; /* of struct lustre_target, emptiest first */
};

void step_free(struct step *step)
{
    strings_free(&step->words);
    for (size_t i = 0; i < COUNT_OF(step->after); i++)
        strings_free(&step->after[i]);
}

static int read_number(const struct deed *deed, const char *name, int64_t most, int64_t *number,
                       struct error *err)
{
    AUTO_BUFFER text = {0};
    int is_set = deed_parameter(deed, name, &text, err);
    if (is_set > 0 && most == MOST_STRIPES && strcmp(buffer_text(&text), "-1") == 0)
        *number = -1;
    else if (is_set > 0 && (!text_to_number(buffer_text(&text), most, number) || *number == 0))
        return error_set(err, EINVAL, "%s is '%s', and must be from 1 to %d", name,
                         buffer_text(&text), (int)most);
    return is_set;
}

static int read_wish(const struct deed *deed, struct wish *wish, struct error *err)
{
    AUTO_BUFFER size = {0};
    AUTO_BUFFER osts = {0};
    if (read_number(deed, "stripe_count", MOST_STRIPES, &wish->stripe_count, err) < 0 ||
        read_number(deed, "mirror_count", MOST_MIRRORS, &wish->mirrors, err) < 0 ||
        deed_parameter(deed, "stripe_size", &size, err) < 0 ||
        deed_parameter(deed, "pool", &wish->pool, err) < 0 ||
        deed_parameter(deed, "osts", &osts, err) < 0 ||
        (size.length > 0 && units_parse_size(size.data, &wish->stripe_size, err) < 0) ||
        (osts.length > 0 && osts_parse(osts.data, &wish->leaving, err) < 0))
        return -1;
    if (wish->stripe_size % STRIPE_UNIT != 0 || wish->stripe_size > UINT32_MAX)
        return error_set(err, EINVAL,
                         "stripe_size is %s, and must be a multiple of 64KB, under 4GB", size.data);
    if (deed->kind != ACTION_DRAIN)
        return 0;
    if (usage_is_of_osts(deed->goal))
        return usage_osts(deed->subject.engine, deed->goal, &wish->leaving, err);
    return osts.length > 0
               ? 0
               : error_set(err, EINVAL,
                           "lustre.drain needs OSTs to leave: an ost_usage or pool_usage "
                           "trigger, --target ost:N, or the parameter osts");
}

static int add_words(struct strings *words, const char *const *more, struct error *err)
{
    for (; *more; more++)
        if (strings_add(words, *more, err) < 0)
            return -1;
    return 0;
}

#define WORDS(...) ((const char *const[]){"lfs", __VA_ARGS__, NULL})

static double fullness(struct lustre_fill fill)
{
    return (double)fill.used / (double)MAX(fill.used + fill.available, 1);
}

static int compare_targets(const void *a, const void *b)
{
    double x = fullness(((const struct lustre_target *)a)->bytes);
    double y = fullness(((const struct lustre_target *)b)->bytes);
    return (x > y) - (x < y);
}

static int list_targets(struct planning *planning, struct error *err)
{
    struct buffer *targets = &planning->targets;
    if (lustre_osts(fs_root(planning->deed->subject.engine->fs), targets, err) < 0)
        return -1;
    if (targets->data)
        qsort(targets->data, targets->length / sizeof(struct lustre_target),
              sizeof(struct lustre_target), compare_targets);
    return 0;
}

/* Rebalancing must not push another OST over the mark that this one is to come down from. */
static bool has_room(const struct planning *planning, const struct lustre_target *target,
                     int64_t bytes)
{
    const struct deed *deed = planning->deed;
    const struct goal *goal = deed->goal;
    if (!target->takes_objects || target->bytes.available <= bytes)
        return false;
    if (deed->kind != ACTION_DRAIN || !goal || goal->kind != TRIGGER_OST || !goal->has_marks)
        return true;
    struct lustre_fill fill = goal->counts_entries ? target->files : target->bytes;
    int64_t more = goal->counts_entries ? 1 : bytes;
    const struct threshold *high = &deed->trigger->high;
    return high->is_share
               ? fullness((struct lustre_fill){fill.used + more, fill.available - more}) *
                         WHOLE_SHARE <
                     (double)high->value
               : fill.used + more < high->value;
}

/* Names the emptiest OSTs that may take the component: fewer than it asks, if there are no more. */
static int add_osts(struct planning *planning, const struct component *shape, const char *pool,
                    const struct osts *barred, struct error *err)
{
    const struct subject *subject = &planning->deed->subject;
    const struct lustre_target *all = (const void *)planning->targets.data;
    int64_t wanted = shape->stripe_count < 0 ? MOST_STRIPES : MAX(shape->stripe_count, 1);
    uint64_t end = MIN(subject->item.entry.blocks * 512, shape->end);
    int64_t bytes = (int64_t)(end - MIN(shape->start, end)) / wanted;
    struct osts members = {0};
    AUTO_BUFFER list = {0};
    int64_t count = 0;
    if (*pool && lustre_pool_members(fs_lustre(subject->engine->fs), pool, &members, err) < 0)
        return -1;
    for (size_t i = 0; i < planning->targets.length / sizeof(*all) && count < wanted; i++)
        if ((!*pool || osts_have(&members, all[i].index)) && !osts_have(barred, all[i].index) &&
            has_room(planning, &all[i], bytes))
            buffer_printf(&list, "%s%u", count++ > 0 ? "," : "", all[i].index);
    if (count == 0)
        return error_set(err, ENOSPC, "no other OST%s%s has room for it", *pool ? " of pool " : "",
                         pool);
    return buffer_check(&list, err) < 0
               ? -1
               : strings_addf(&planning->step->words, err, "--ost=%s", list.data);
}

/* With `barred`, millrace chooses the OSTs of a component that has data. */
static int add_shape(struct planning *planning, const struct component *shape,
                     const struct osts *barred, struct error *err)
{
    struct strings *words = &planning->step->words;
    const char *pool = planning->wish.pool.length > 0 ? planning->wish.pool.data : shape->pool;
    if (shape->is_on_mdt)
        return add_words(words, (const char *const[]){"-L", "mdt", NULL}, err);
    if ((shape->stripe_size > 0 &&
         strings_addf(words, err, "--stripe-size=%u", shape->stripe_size) < 0) ||
        (*pool && strings_addf(words, err, "--pool=%s", pool) < 0))
        return -1;
    if (barred && shape->ost_count > 0)
        return add_osts(planning, shape, pool, barred, err);
    return strings_addf(words, err, "--stripe-count=%d", shape->stripe_count);
}

/* The same components, on other OSTs. One that could extend itself gets all of its room. */
static int add_mirror(struct planning *planning, uint32_t mirror, const struct osts *barred,
                      struct error *err)
{
    const struct striping *layout = planning->layout;
    const struct component *end = layout->components + layout->count;
    for (const struct component *at = layout->components; at < end; at++) {
        if (at->mirror != mirror || at->is_extension)
            continue;
        uint64_t limit = at + 1 < end && at[1].is_extension ? at[1].end : at->end;
        bool is_whole = at->start == 0 && limit == LAYOUT_END;
        if (limit > at->start &&
            ((!is_whole && strings_addf(&planning->step->words, err, "--component-end=%lld",
                                        (long long)limit) < 0) ||
             add_shape(planning, at, barred, err) < 0))
            return -1;
    }
    return 1;
}

static struct component wished_shape(const struct planning *planning)
{
    const struct wish *wish = &planning->wish;
    struct component shape = *striping_last_used(planning->layout);
    shape.start = 0;
    shape.end = LAYOUT_END;
    shape.stripe_count = wish->stripe_count ? (int)wish->stripe_count : shape.stripe_count;
    shape.stripe_size = wish->stripe_size ? (uint32_t)wish->stripe_size : shape.stripe_size;
    shape.is_on_mdt = false;
    shape.ost_count = 1;
    return shape;
}

/* How many stripes Lustre can give in a pool, or with "" anywhere. */
static int64_t count_osts(const struct planning *planning, const char *pool, struct error *err)
{
    const struct lustre_target *all = (const void *)planning->targets.data;
    struct osts members = {0};
    int64_t count = 0;
    if (*pool &&
        lustre_pool_members(fs_lustre(planning->deed->subject.engine->fs), pool, &members, err) < 0)
        return -1;
    for (size_t i = 0; i < planning->targets.length / sizeof(*all); i++)
        count += all[i].takes_objects && (!*pool || osts_have(&members, all[i].index));
    return count;
}

/* Migrating a mirrored file would cost it its mirrors. */
static int plan_restripe(struct planning *planning, struct error *err)
{
    const struct component *now = striping_last_used(planning->layout);
    struct component shape = wished_shape(planning);
    const char *pool = planning->wish.pool.length > 0 ? planning->wish.pool.data : now->pool;
    int64_t most = count_osts(planning, pool, err);
    if (most < 0)
        return -1;
    bool has_count =
        now->stripe_count == shape.stripe_count ||
        ((shape.stripe_count < 0 || shape.stripe_count > most) && now->stripe_count >= most);
    if (planning->layout->mirrors > 1 ||
        (has_count && now->stripe_size == shape.stripe_size && strcmp(now->pool, pool) == 0))
        return 0;
    return add_words(&planning->step->words, WORDS("migrate", "--non-block"), err) < 0 ||
                   add_shape(planning, &shape, NULL, err) < 0
               ? -1
               : 1;
}

static bool is_stale(const struct striping *layout)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->components[i].is_stale)
            return true;
    return false;
}

static int plan_resync(struct planning *planning, struct error *err)
{
    return add_words(&planning->step->words, WORDS("mirror", "resync"), err) < 0 ? -1 : 1;
}

/* Two mirrors on one OST would be lost together. */
static void bar_mirrors(const struct striping *layout, int64_t but, struct osts *barred)
{
    for (const struct component *at = layout->components; at < layout->components + layout->count;
         at++)
        for (size_t i = 0; at->mirror != but && i < at->ost_count; i++)
            osts_add(barred, at->osts[i]);
}

static int plan_mirror(struct planning *planning, struct error *err)
{
    struct component shape = wished_shape(planning);
    struct osts barred = {0};
    if (is_stale(planning->layout))
        return plan_resync(planning, err);
    if (planning->layout->mirrors >= (planning->wish.mirrors ? planning->wish.mirrors : 2))
        return 0;
    bar_mirrors(planning->layout, -1, &barred);
    return add_words(&planning->step->words, WORDS("mirror", "extend", "-N"), err) < 0 ||
                   add_shape(planning, &shape, &barred, err) < 0
               ? -1
               : 1;
}

static const struct component *find_leaving(const struct planning *planning)
{
    const struct striping *layout = planning->layout;
    for (const struct component *at = layout->components; at < layout->components + layout->count;
         at++)
        for (size_t i = 0; i < at->ost_count; i++)
            if (osts_have(&planning->wish.leaving, at->osts[i]))
                return at;
    return NULL;
}

/* lfs looks for another current mirror before it has the file alone, so a write in between could go
 * to the one that it destroys. No write goes to a stale one, and the MDT refuses to make the last
 * current one stale. */
static int plan_drop(const struct component *leaving, struct strings after[2], struct error *err)
{
    if (add_words(&after[0], WORDS("setstripe", "--comp-set", "--comp-flags=stale"), err) < 0 ||
        strings_addf(&after[0], err, "--component-id=%u", leaving->id) < 0 ||
        add_words(&after[1], WORDS("mirror", "split", "--destroy"), err) < 0)
        return -1;
    return strings_addf(&after[1], err, "--mirror-id=%u", leaving->mirror);
}

static int plan_drain(struct planning *planning, struct error *err)
{
    const struct component *leaving = find_leaving(planning);
    struct osts barred = planning->wish.leaving;
    struct step *step = planning->step;
    if (!leaving)
        return 0;
    if (is_stale(planning->layout))
        return plan_resync(planning, err);
    bar_mirrors(planning->layout, leaving->mirror, &barred);
    if (planning->layout->mirrors == 1
            ? add_words(&step->words, WORDS("migrate", "--non-block"), err) < 0
            : add_words(&step->words, WORDS("mirror", "extend", "-N"), err) < 0 ||
                  plan_drop(leaving, step->after, err) < 0)
        return -1;
    return add_mirror(planning, leaving->mirror, &barred, err);
}

int reshape_plan(const struct deed *deed, const struct striping *layout, struct step *step,
                 struct error *err)
{
    struct planning planning = {deed, layout, .step = step};
    int result = read_wish(deed, &planning.wish, err) < 0 ? -1 : list_targets(&planning, err);
    if (result == 0)
        result = (deed->kind == ACTION_RESTRIPE ? plan_restripe
                  : deed->kind == ACTION_MIRROR ? plan_mirror
                                                : plan_drain)(&planning, err);
    buffer_free(&planning.wish.pool);
    buffer_free(&planning.targets);
    return result;
}
