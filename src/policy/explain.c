#include "policy/explain.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "hsm/names.h"
#include "policy/choose.h"
#include "policy/deleted.h"

enum { MOST_REASONS = 12 };

static void describe_fact(const struct subject *subject, const struct test *test,
                          const struct fact *fact, struct buffer *out)
{
    enum attribute attribute = test->attribute;
    int64_t age = (subject->now - fact->number) / NS_PER_MS;
    if (attribute < ATTRIBUTE_TYPE || attribute == ATTRIBUTE_OST_INDEX)
        buffer_printf(out, " (it is \"%s\")", buffer_text(&fact->text));
    else if (attribute >= ATTRIBUTE_LAST_ARCHIVE && fact->number == 0)
        buffer_add_text(out, " (never, which passes only == 0)");
    else if (attribute >= ATTRIBUTE_LAST_ACCESS && age < 0)
        buffer_add_text(out, " (it is in the future)");
    else if (attribute >= ATTRIBUTE_LAST_ACCESS && age >= 2 * 86400000)
        buffer_printf(out, " (it is %.1fd)", (double)age / 86400e3);
    else if (attribute >= ATTRIBUTE_LAST_ACCESS)
        buffer_printf(out, " (it is %s)", units_duration(age).text);
    else if (attribute == ATTRIBUTE_SIZE)
        buffer_printf(out, " (it is %s)", units_size(fact->number).text);
    else if (attribute != ATTRIBUTE_TYPE)
        buffer_printf(out, " (it is %lld)", (long long)fact->number);
}

static int add_reason(struct subject *subject, const struct test *test, int truth,
                      struct strings *reasons, struct error *err)
{
    static const char *const truths[] = {"false", "true", "not known"};
    AUTO_BUFFER text = {0};
    struct fact fact = {0};
    int is_known = subject_fact(subject, test, &fact, err);
    buffer_printf(&text, "%s is %s", test->text, truths[truth]);
    if (is_known > 0)
        describe_fact(subject, test, &fact, &text);
    buffer_free(&fact.text);
    if (is_known < 0 || buffer_check(&text, err) < 0)
        return -1;
    return strings_contain(reasons, text.data) ? 0 : strings_add(reasons, text.data, err);
}

/* Follows the parts that have the truth of the whole. */
static int add_reasons(struct subject *subject, const struct condition *condition,
                       struct strings *reasons, struct error *err)
{
    int truth = reasons->count < MOST_REASONS ? judge_condition(subject, condition, err) : 0;
    if (truth < 0 || reasons->count >= MOST_REASONS)
        return truth;
    if (condition->kind == CONDITION_TEST)
        return add_reason(subject, condition->test, truth, reasons, err);
    for (const struct condition *part = condition->parts; part; part = part->next) {
        int own = condition->kind == CONDITION_NOT ? truth : judge_condition(subject, part, err);
        if (own < 0 || (own == truth && add_reasons(subject, part, reasons, err) < 0))
            return -1;
    }
    return 0;
}

static int try_moment(struct subject *subject, int64_t moment, struct explanation *explanation,
                      struct error *err)
{
    int64_t now = subject->now;
    struct verdict verdict;
    if (moment <= now || (explanation->due_at && moment >= explanation->due_at))
        return 0;
    subject->now = moment;
    int result = judge_policy(subject, explanation->policy, &verdict, err);
    subject->now = now;
    if (result == 0 && verdict.kind == VERDICT_ACT) {
        explanation->due_at = moment;
        explanation->due_rule = verdict.rule;
    }
    return result;
}

/* The verdict can change only just after some age has reached what it is compared with. */
static int find_when(struct subject *subject, struct explanation *explanation, struct error *err)
{
    for (const struct test *test = subject->engine->setup.policies->tests; test;
         test = test->next) {
        struct fact fact = {0};
        int is_known =
            test->attribute >= ATTRIBUTE_LAST_ACCESS ? subject_fact(subject, test, &fact, err) : 0;
        buffer_free(&fact.text);
        if (is_known < 0 ||
            (is_known && try_moment(subject, fact.number + test->number * NS_PER_SECOND + 1,
                                    explanation, err) < 0))
            return -1;
    }
    return 0;
}

static int note_claim(struct subject *subject, struct explanation *explanation, struct error *err)
{
    const struct policy *policy = explanation->policy;
    if (!choose_heeds_claims(policy, policy_action(policy, explanation->verdict.rule)->kind))
        return 0;
    int is_claimed = subject_is_claimed(subject, err);
    explanation->is_claimed = is_claimed > 0;
    return is_claimed > 0 ? strings_add(&explanation->reasons, err->text, err) : is_claimed;
}

static int explain(struct subject *subject, struct explanation *explanation, struct error *err)
{
    const struct verdict *verdict = &explanation->verdict;
    if (judge_policy(subject, explanation->policy, &explanation->verdict, err) < 0 ||
        (verdict->deciding &&
         add_reasons(subject, verdict->deciding, &explanation->reasons, err) < 0))
        return -1;
    return (verdict->kind == VERDICT_ACT ? note_claim : find_when)(subject, explanation, err);
}

static int take_hints(void *context, const struct catalog_item *item, struct error *err)
{
    struct catalog_item *live = context;
    if (fs_id_equal(item->id, live->id)) {
        live->first_seen = item->first_seen;
        live->hsm.flags = item->hsm.flags;
        live->hsm.archived_at = item->hsm.archived_at;
    }
    return 0;
}

static int find_live(struct subject *subject, struct error *err)
{
    const struct engine_setup *setup = &subject->engine->setup;
    int found = subject_look(subject, err);
    if (found <= 0)
        return found;
    AUTO(catalog) catalog = catalog_open(&setup->config->catalog, CATALOG_READ, err);
    if (!catalog && err->code != ENOENT)
        return -1;
    if (catalog &&
        catalog_at(catalog, subject->item.entry.path, take_hints, &subject->item, err) < 0)
        return -1;
    if (subject->item.first_seen == 0)
        report(&setup->warnings, "it is not in the catalog, so no policy sees it before a scan");
    return 1;
}

static int find_deleted(struct subject *subject, struct error *err)
{
    struct engine *engine = subject->engine;
    subject_close(subject);
    int found = *subject->item.entry.path ? engine_open_readers(engine, err) : 0;
    for (size_t i = 0; found == 0 && i < engine->reader_count; i++) {
        struct archive *archive = engine->readers[i].archive;
        struct name name;
        if ((found = names_resolve(archive, subject->item.entry.path, LATEST, &name, NULL, err)) >
            0)
            found = deleted_look(
                archive, &(struct candidate){.directory = name.parent, .named_at = name.since},
                subject, err);
    }
    return found;
}

int explain_path(struct engine *engine, const char *path, explanation_visitor *visit, void *context,
                 struct error *err)
{
    AUTO_SUBJECT subject = {engine, {.entry = {.path = path, .target = ""}}, .dir = -1};
    int found = find_live(&subject, err);
    if (found == 0 && (found = find_deleted(&subject, err)) == 0)
        return error_set(err, ENOENT, "nothing that a policy could act on is there");
    for (const struct policy *at = engine->setup.policies->first; at && found >= 0; at = at->next) {
        struct explanation explanation = {.policy = at};
        if (!at->rules || (at->role == ROLE_REMOVED) != (subject.removed_at != 0))
            continue;
        if (explain(&subject, &explanation, err) < 0 || visit(context, &explanation, err) < 0)
            found = -1;
        strings_free(&explanation.reasons);
    }
    return found < 0 ? -1 : 0;
}
