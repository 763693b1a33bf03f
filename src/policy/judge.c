#include "policy/judge.h"

#include <fnmatch.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"

static bool path_matches(const struct test *test, const char *path)
{
    int flags = (test->crosses_levels ? 0 : FNM_PATHNAME) |
                (test->attribute == ATTRIBUTE_TREE ? FNM_LEADING_DIR : 0);
    return fnmatch(test->pattern, path, flags) == 0;
}

static int match_path(const struct subject *subject, const struct test *test, struct error *err)
{
    const struct strings *roots = &subject->engine->roots;
    const char *pattern = test->pattern;
    if (!*pattern || strcmp(pattern, "/") == 0)
        return test->attribute == ATTRIBUTE_TREE;
    if (*pattern != '/' && !(test->crosses_levels && *pattern == '*'))
        return path_matches(test, subject->item.entry.path);
    for (size_t i = 0; i < roots->count; i++) {
        AUTO_FREE char *path = path_join(roots->items[i], subject->item.entry.path, err);
        if (!path || path_matches(test, path))
            return path ? 1 : -1;
    }
    return 0;
}

static bool text_matches(const struct test *test, const struct fact *fact)
{
    int64_t id;
    if (test->attribute == ATTRIBUTE_OST_POOL)
        return traits_have_pool(&(struct traits){.pools = buffer_text(&fact->text)}, test->pattern);
    bool is_account = test->attribute == ATTRIBUTE_OWNER || test->attribute == ATTRIBUTE_GROUP;
    return fnmatch(test->pattern, buffer_text(&fact->text), 0) == 0 ||
           (is_account && text_to_number(test->pattern, UINT32_MAX, &id) && id == fact->number);
}

static unsigned compare(int64_t a, int64_t b)
{
    return a < b ? PASS_LESS : a > b ? PASS_MORE : PASS_EQUAL;
}

/* As in robinhood, what never happened is "== 0", and fails every other comparison. */
static bool age_passes(const struct test *test, int64_t time, int64_t now)
{
    bool is_equality = test->passes == PASS_EQUAL || test->passes == (PASS_LESS | PASS_MORE);
    bool may_be_never = test->attribute >= ATTRIBUTE_LAST_ARCHIVE;
    if (may_be_never && time == 0)
        return test->passes == PASS_EQUAL && test->number == 0;
    if (may_be_never && is_equality && test->number == 0)
        return test->passes != PASS_EQUAL;
    if (is_equality)
        return test->passes & compare(now / NS_PER_SECOND - time / NS_PER_SECOND, test->number);
    return test->passes & compare(now - test->number * NS_PER_SECOND, time);
}

/* A later time can only make its age smaller. */
static bool may_change(const struct test *test, const struct fact *fact, int64_t now)
{
    return fact->may_be_later && now - test->number * NS_PER_SECOND > fact->number - NS_PER_SECOND;
}

/* Any one of a file's OSTs passes it, but != asks that none is that one. */
static bool osts_pass(const struct test *test, const char *list)
{
    bool is_negated = test->passes == (PASS_LESS | PASS_MORE);
    for (uint32_t index; traits_next_ost(&list, &index);)
        if ((is_negated ? PASS_EQUAL : test->passes) & compare(index, test->number))
            return !is_negated;
    return is_negated;
}

static bool fact_passes(const struct subject *subject, const struct test *test,
                        const struct fact *fact)
{
    if (test->attribute < ATTRIBUTE_TYPE)
        return text_matches(test, fact) == (test->passes == PASS_EQUAL);
    if (test->attribute >= ATTRIBUTE_LAST_ACCESS)
        return age_passes(test, fact->number, subject->now);
    if (test->attribute == ATTRIBUTE_OST_INDEX)
        return osts_pass(test, buffer_text(&fact->text));
    if (test->attribute == ATTRIBUTE_DIRCOUNT && !S_ISDIR(subject->item.entry.mode))
        return false;
    return test->passes & compare(fact->number, test->number);
}

static int judge_test(struct subject *subject, const struct test *test, struct error *err)
{
    if (test->attribute <= ATTRIBUTE_INAME) {
        int matches = test->attribute <= ATTRIBUTE_PATH
                          ? match_path(subject, test, err)
                          : fnmatch(test->pattern, path_name(subject->item.entry.path),
                                    test->attribute == ATTRIBUTE_INAME ? FNM_CASEFOLD : 0) == 0;
        return matches < 0 ? -1 : matches == (test->passes == PASS_EQUAL);
    }
    struct fact fact = {0};
    int is_known = subject_fact(subject, test, &fact, err);
    int truth = is_known < 0 ? -1
                : !is_known || may_change(test, &fact, subject->now)
                    ? TRUTH_UNKNOWN
                    : fact_passes(subject, test, &fact);
    buffer_free(&fact.text);
    return truth;
}

int judge_condition(struct subject *subject, const struct condition *condition, struct error *err)
{
    if (condition->kind == CONDITION_TEST)
        return judge_test(subject, condition->test, err);
    if (condition->kind == CONDITION_NOT) {
        int truth = judge_condition(subject, condition->parts, err);
        return truth < 0 || truth == TRUTH_UNKNOWN ? truth : !truth;
    }
    int decisive = condition->kind == CONDITION_ANY;
    int result = !decisive;
    for (const struct condition *part = condition->parts; part; part = part->next) {
        int truth = judge_condition(subject, part, err);
        if (truth < 0 || truth == decisive)
            return truth;
        if (truth == TRUTH_UNKNOWN)
            result = truth;
    }
    return result;
}

struct hearing {
    struct subject *subject;
    struct verdict *verdict;
    const struct condition *unknown; /* the first that was */
};

/* Returns 1, with the verdict given, if the condition has the truth that rules the entry out. */
static int rules_out(struct hearing *hearing, const struct condition *condition, int when,
                     enum verdict_kind kind, struct error *err)
{
    int truth = judge_condition(hearing->subject, condition, err);
    if (truth == TRUTH_UNKNOWN && !hearing->unknown)
        hearing->unknown = condition;
    if (truth != when)
        return truth < 0 ? -1 : 0;
    hearing->verdict->kind = kind;
    hearing->verdict->deciding = condition;
    return 1;
}

static int is_excepted(struct hearing *hearing, const struct exception *at, struct error *err)
{
    for (; at; at = at->next) {
        int is_out = rules_out(hearing, at->condition, TRUTH_YES, VERDICT_IGNORED, err);
        if (is_out != 0) {
            hearing->verdict->exception = at;
            hearing->verdict->fileclass = at->fileclass;
            return is_out;
        }
    }
    return 0;
}

/* What robinhood's scan would not have entered. */
static int is_hidden(struct hearing *hearing, const char *path, struct error *err)
{
    struct subject *subject = hearing->subject;
    const struct exception *hidden = subject->engine->setup.policies->hidden;
    int is_out = is_excepted(hearing, hidden, err);
    if (is_out != 0 || !hidden || subject->catalog || !strchr(path, '/'))
        return is_out;
    AUTO_FREE char *parent = path_parent(path, err);
    AUTO_SUBJECT above = {subject->engine, {.entry = {.path = parent}}, .dir = -1};
    int found = parent ? subject_look(&above, err) : -1;
    if (found < 0 || (found == 0 && !subject->removed_at))
        return found < 0 ? -1 : error_set(err, ENOENT, "its directory has gone");
    /* A deleted file's directory may have gone too, and left only its path. */
    above.removed_at = subject->removed_at;
    if (found == 0) {
        subject_close(&above);
        above.now = subject->now;
        above.item.entry = (struct entry){.path = parent, .target = "", .mode = S_IFDIR};
    }
    hearing->subject = &above;
    is_out = is_hidden(hearing, parent, err);
    hearing->subject = subject;
    return is_out;
}

/* Returns TRUTH_UNKNOWN if it cannot be told which rule is the first. */
static int choose_rule(struct subject *subject, const struct policy *policy,
                       struct verdict *verdict, struct error *err)
{
    for (const struct rule *rule = policy->rules; rule; rule = rule->next) {
        for (const struct class_list *at = rule->targets; at; at = at->next) {
            int truth = judge_condition(subject, at->fileclass->definition, err);
            if (truth == TRUTH_NO)
                continue;
            *verdict = (struct verdict){VERDICT_UNKNOWN, rule, at->fileclass, NULL,
                                        at->fileclass->definition};
            return truth;
        }
    }
    *verdict = (struct verdict){VERDICT_NO_RULE, .rule = policy->default_rule};
    return verdict->rule != NULL;
}

int judge_policy(struct subject *subject, const struct policy *policy, struct verdict *verdict,
                 struct error *err)
{
    struct hearing hearing = {subject, verdict, NULL};
    *verdict = (struct verdict){VERDICT_UNKNOWN, .rule = NULL};
    int is_out = rules_out(&hearing, policy->scope, TRUTH_NO, VERDICT_OUT_OF_SCOPE, err);
    if (is_out == 0)
        is_out = is_hidden(&hearing, subject->item.entry.path, err);
    if (is_out == 0)
        is_out = is_excepted(&hearing, policy->exceptions, err);
    if (is_out != 0)
        return is_out < 0 ? -1 : 0;
    int has_rule = choose_rule(subject, policy, verdict, err);
    if (has_rule != TRUTH_YES)
        return has_rule < 0 ? -1 : 0;
    is_out = rules_out(&hearing, verdict->rule->condition, TRUTH_NO, VERDICT_UNMET, err);
    if (is_out != 0)
        return is_out < 0 ? -1 : 0;
    verdict->kind = hearing.unknown ? VERDICT_UNKNOWN : VERDICT_ACT;
    verdict->deciding = hearing.unknown ? hearing.unknown : verdict->rule->condition;
    return 0;
}
