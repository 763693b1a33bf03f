#include "policy/bounds.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/subject.h"

struct bounding {
    const struct engine *engine;
    int64_t now; /* in seconds */
};

static struct bounds everything(void)
{
    struct bounds all = {.states = (1U << CATALOG_STATES) - 1};
    for (int i = 0; i < BOUNDED; i++)
        all.ranges[i] = (struct catalog_range){INT64_MIN, INT64_MAX};
    return all;
}

void bounds_require(struct bounds *bounds, enum bounded which, int64_t least, int64_t most)
{
    struct catalog_range *range = &bounds->ranges[which];
    *range = (struct catalog_range){MAX(range->least, least), MIN(range->most, most)};
    if (range->least > range->most)
        bounds->states = 0;
}

static void intersect(struct bounds *bounds, const struct bounds *other)
{
    bounds->states &= other->states;
    for (enum bounded i = 0; i < BOUNDED; i++)
        bounds_require(bounds, i, other->ranges[i].least, other->ranges[i].most);
    if (strlen(other->tree) > strlen(bounds->tree))
        memcpy(bounds->tree, other->tree, sizeof(bounds->tree));
    if (strlen(other->name_part) > strlen(bounds->name_part))
        memcpy(bounds->name_part, other->name_part, sizeof(bounds->name_part));
}

static void drop_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static void unite(struct bounds *bounds, const struct bounds *other)
{
    if (!bounds->states)
        *bounds = *other;
    if (!other->states)
        return;
    bounds->states |= other->states;
    for (int i = 0; i < BOUNDED; i++) {
        bounds->ranges[i].least = MIN(bounds->ranges[i].least, other->ranges[i].least);
        bounds->ranges[i].most = MAX(bounds->ranges[i].most, other->ranges[i].most);
    }
    while (!path_below(bounds->tree, other->tree))
        drop_last_name(bounds->tree);
    if (strcmp(bounds->name_part, other->name_part) != 0)
        *bounds->name_part = '\0';
}

static void bound_number(struct bounds *bounds, enum bounded which, unsigned passes, int64_t number)
{
    bool is_strict = !(passes & PASS_EQUAL);
    bounds_require(bounds, which, passes & PASS_LESS ? INT64_MIN : number + is_strict,
                   passes & PASS_MORE ? INT64_MAX : number - is_strict);
}

/* With a second to spare, as the catalog is asked in whole ones. */
static void bound_age(struct bounds *bounds, enum bounded which, unsigned passes, int64_t moment)
{
    bounds_require(bounds, which, passes & PASS_MORE ? INT64_MIN : moment - 1,
                   passes & PASS_LESS ? INT64_MAX : moment + 1);
}

static void bound_tree(struct bounds *bounds, const struct engine *engine, const char *pattern)
{
    size_t plain = strcspn(pattern, "*?[\\");
    char start[sizeof(bounds->tree)];
    snprintf(start, sizeof(start), "%.*s", (int)plain, pattern);
    if (pattern[strlen(start)])
        drop_last_name(start);
    const char *below = *pattern == '/' ? engine_below(engine, start) : start;
    snprintf(bounds->tree, sizeof(bounds->tree), "%s", below ? below : "");
}

static void bound_name(struct bounds *bounds, const char *pattern)
{
    for (const char *at = pattern; *at && *at != '[' && *at != '\\'; at += strspn(at, "*?")) {
        size_t length = strcspn(at, "*?[\\");
        if (length > strlen(bounds->name_part))
            snprintf(bounds->name_part, sizeof(bounds->name_part), "%.*s", (int)length, at);
        at += length;
    }
}

static void bound_status(struct bounds *bounds, const char *status, bool is_equal)
{
    for (enum catalog_state state = 0; state < CATALOG_STATES; state++)
        if ((strcmp(subject_status_name(state), status) == 0) != is_equal)
            bounds->states &= ~(1U << state);
}

static struct bounds bound_test(const struct bounding *bounding, const struct test *test,
                                bool is_negated)
{
    struct bounds bounds = everything();
    unsigned passes = is_negated ? PASS_ANY & ~test->passes : test->passes;
    enum attribute attribute = test->attribute;
    int64_t moment = bounding->now - test->number, id;
    bool is_equal = passes == PASS_EQUAL;
    if (attribute <= ATTRIBUTE_PATH && is_equal) {
        bound_tree(&bounds, bounding->engine, test->pattern);
    } else if (attribute == ATTRIBUTE_NAME && is_equal) {
        bound_name(&bounds, test->pattern);
    } else if ((attribute == ATTRIBUTE_OWNER || attribute == ATTRIBUTE_GROUP) && is_equal &&
               text_to_number(test->pattern, UINT32_MAX, &id)) {
        bounds_require(&bounds, attribute == ATTRIBUTE_OWNER ? BY_UID : BY_GID, id, id);
    } else if (attribute == ATTRIBUTE_STATUS && test->manager >= MANAGER_LHSM) {
        bound_status(&bounds, test->pattern, is_equal);
    } else if (attribute == ATTRIBUTE_TYPE || attribute == ATTRIBUTE_SIZE) {
        bound_number(&bounds, attribute == ATTRIBUTE_TYPE ? BY_TYPE : BY_SIZE, passes,
                     test->number);
    } else if (attribute == ATTRIBUTE_NLINK) {
        bound_number(&bounds, BY_NLINK, passes, test->number);
    } else if (attribute == ATTRIBUTE_LAST_MOD || attribute == ATTRIBUTE_LAST_MDCHANGE) {
        bound_age(&bounds, attribute == ATTRIBUTE_LAST_MOD ? BY_MTIME : BY_CTIME, passes, moment);
    } else if (attribute == ATTRIBUTE_LAST_ACCESS) {
        /* It is the latest of several times, so it bounds each of them from one side only. */
        bound_age(&bounds, BY_ATIME, passes | PASS_MORE, moment);
        if (!bounding->engine->setup.policies->access_is_only_atime)
            bound_age(&bounds, BY_MTIME, passes | PASS_MORE, moment);
    }
    return bounds;
}

static struct bounds bound(const struct bounding *bounding, const struct condition *condition,
                           bool is_negated)
{
    if (condition->kind == CONDITION_TEST)
        return bound_test(bounding, condition->test, is_negated);
    if (condition->kind == CONDITION_NOT)
        return bound(bounding, condition->parts, !is_negated);
    bool needs_all = (condition->kind == CONDITION_ALL) != is_negated;
    struct bounds bounds = needs_all ? everything() : (struct bounds){0};
    for (const struct condition *part = condition->parts; part; part = part->next) {
        struct bounds other = bound(bounding, part, is_negated);
        (needs_all ? intersect : unite)(&bounds, &other);
    }
    return bounds;
}

struct bounds bounds_of(const struct engine *engine, const struct policy *policy, int64_t now)
{
    const struct bounding bounding = {engine, now / NS_PER_SECOND};
    struct bounds bounds = {0};
    for (const struct rule *rule = policy->rules; rule; rule = rule->next) {
        struct bounds members = rule->targets ? (struct bounds){0} : everything();
        struct bounds due = bound(&bounding, rule->condition, false);
        for (const struct class_list *at = rule->targets; at; at = at->next) {
            struct bounds one = bound(&bounding, at->fileclass->definition, false);
            unite(&members, &one);
        }
        intersect(&due, &members);
        unite(&bounds, &due);
    }
    struct bounds other = bound(&bounding, policy->scope, false);
    intersect(&bounds, &other);
    for (const struct exception *at = policy->exceptions; at; at = at->next) {
        other = bound(&bounding, at->condition, true);
        intersect(&bounds, &other);
    }
    return bounds;
}

int bounds_search(const struct bounds *bounds, struct catalog *catalog, catalog_visitor *visit,
                  void *context, struct error *err)
{
    const struct catalog_range *by = bounds->ranges;
    struct catalog_filter filter = {.uid = by[BY_UID],
                                    .gid = by[BY_GID],
                                    .nlink = by[BY_NLINK],
                                    .size = by[BY_SIZE],
                                    .type = by[BY_TYPE],
                                    .atime = by[BY_ATIME],
                                    .mtime = by[BY_MTIME],
                                    .ctime = by[BY_CTIME],
                                    .name_part = bounds->name_part,
                                    .uses_atime_index = bounds->uses_atime_index};
    /* A stub passes for a file. No type lies between the two. */
    if (filter.type.most == S_IFREG && bounds->states >> CATALOG_RELEASED & 1)
        filter.type.most = S_IFLNK;
    int found = catalog_at(catalog, bounds->tree, NULL, NULL, err);
    /* One search for each run of states: those between may be most of the catalog. */
    for (int state = 0; found > 0 && state < CATALOG_STATES; state++) {
        if (!(bounds->states >> state & 1))
            continue;
        filter.state.least = state;
        while (!bounds->uses_atime_index && bounds->states >> (state + 1) & 1)
            state++;
        filter.state.most = state;
        if (catalog_search(catalog, bounds->tree, &filter, visit, context, err) < 0)
            return -1;
    }
    return found < 0 ? -1 : 0;
}
