/* millrace policy explain. */
#include "base/clock.h"
#include "base/json.h"
#include "base/units.h"
#include "cmd/policy.h"
#include "policy/explain.h"

static void add_verdict(const struct explanation *explanation, struct buffer *out)
{
    const struct verdict *verdict = &explanation->verdict;
    if (verdict->kind == VERDICT_OUT_OF_SCOPE) {
        buffer_add_text(out, "it is outside the policy's scope");
    } else if (verdict->kind == VERDICT_IGNORED) {
        buffer_printf(out, "it is ignored, by %s:%d", verdict->exception->spot.file,
                      verdict->exception->spot.line);
        if (verdict->fileclass)
            buffer_printf(out, ", as it is in class '%s'", verdict->fileclass->name);
    } else if (verdict->kind == VERDICT_NO_RULE) {
        buffer_add_text(out, "it is in no class that a rule names, and there is no default rule");
    } else if (verdict->kind == VERDICT_UNKNOWN) {
        buffer_add_text(out, "it is left alone, as not all that the rules ask is known");
    } else {
        buffer_printf(out, "rule '%s' (%s:%d) ", verdict->rule->name, verdict->rule->spot.file,
                      verdict->rule->spot.line);
        if (verdict->fileclass)
            buffer_printf(out, "for class '%s' ", verdict->fileclass->name);
        if (verdict->kind == VERDICT_UNMET)
            buffer_add_text(out, "is its rule, but the condition is not met");
        else if (explanation->is_claimed)
            buffer_add_text(out, "applies, but a job has named it");
        else
            buffer_printf(out, "applies now: %s",
                          action_names[policy_action(explanation->policy, verdict->rule)->kind]);
    }
}

static const char *occasion_of(const struct policy *policy)
{
    for (const struct trigger *at = policy->triggers; at; at = at->next)
        if (at->kind == TRIGGER_PERIODIC)
            return "at the next periodic run";
    return policy->triggers ? "when usage reaches a high mark" : "when the policy is run by hand";
}

static int print_text(void *context, const struct explanation *explanation, struct error *err)
{
    const struct policy *policy = explanation->policy;
    AUTO_BUFFER line = {0};
    ++*(int *)context;
    buffer_printf(&line, "%s: ", policy->name);
    add_verdict(explanation, &line);
    text_print_line(stdout, "", buffer_text(&line));
    for (size_t i = 0; i < explanation->reasons.count; i++)
        text_print_line(stdout, "  ", explanation->reasons.items[i]);
    buffer_truncate(&line, 0);
    if (explanation->due_at)
        buffer_printf(
            &line, "if nothing touches it, rule '%s' will apply from %s: %s, %s",
            explanation->due_rule->name, units_moment(explanation->due_at / NS_PER_MS).text,
            action_names[policy_action(policy, explanation->due_rule)->kind], occasion_of(policy));
    else if (explanation->verdict.kind != VERDICT_ACT)
        buffer_add_text(&line, "time alone will not change that");
    else
        buffer_printf(&line, "it will be done %s%s", occasion_of(policy),
                      explanation->is_claimed ? ", once no job names it" : "");
    text_print_line(stdout, "  ", buffer_text(&line));
    return buffer_check(&line, err);
}

static int add_json(void *list, const struct explanation *explanation, struct error *err)
{
    static const char *const kinds[] = {"due",     "unknown", "out_of_scope",
                                        "ignored", "no_rule", "not_due"};
    const struct verdict *verdict = &explanation->verdict;
    const struct rule *rule = verdict->rule ? verdict->rule : explanation->due_rule;
    json_t *item =
        json_pack("{s:s, s:s, s:o?, s:s?, s:s?, s:o, s:o?}", "policy", explanation->policy->name,
                  "verdict", explanation->is_claimed ? "claimed" : kinds[verdict->kind], "rule",
                  rule ? json_bytes(rule->name) : NULL, "class",
                  verdict->fileclass ? verdict->fileclass->name : NULL, "action",
                  rule ? action_names[policy_action(explanation->policy, rule)->kind] : NULL,
                  "reasons", json_strings(&explanation->reasons), "due_at",
                  explanation->due_at ? json_integer(explanation->due_at / NS_PER_SECOND) : NULL);
    return json_array_append_new(list, item) < 0 ? error_memory(err) : 0;
}

int policy_explain(struct policy_command *command)
{
    struct error err;
    int count = 0;
    json_auto_t *list = json_array();
    AUTO_FREE char *path = fs_locate(command->config->filesystem.path, command->operand, &err);
    if (!path)
        return cli_fail_by_code(&err);
    if ((command->as_json ? explain_path(command->engine, path, add_json, list, &err)
                          : explain_path(command->engine, path, print_text, &count, &err)) < 0) {
        error_prefix(&err, "%s", command->operand);
        return cli_fail(&err, EXIT_FAILURE);
    }
    json_auto_t *result = json_pack("{s:O}", "policies", list);
    if (command->as_json)
        cli_print_json(result);
    else if (count == 0)
        puts("no policy has rules for it");
    return EXIT_SUCCESS;
}
