/* Reads actions, and checks that they can be carried out. */
#include <string.h>

#include "base/path.h"
#include "policy/loader.h"
#include "policy/template.h"

const char *const action_names[] = {"",        "none",     "log",    "alert",        "unlink",
                                    "rmdir",   "move",     "copy",   "enforce_mode", "checksum",
                                    "cmd",     "restripe", "mirror", "drain",        "archive",
                                    "release", "restore",  "remove"};

static const struct {
    const char *name;
    enum action_kind kind;
} spellings[] = {
    {"none", ACTION_NONE},
    {"cmd", ACTION_COMMAND},
    {"common.log", ACTION_LOG},
    {"common.unlink", ACTION_UNLINK},
    {"common.rmdir", ACTION_RMDIR},
    {"common.move", ACTION_MOVE},
    {"common.copy", ACTION_COPY},
    {"common.sendfile", ACTION_COPY},
    {"common.gzip", ACTION_COPY},
    {"alerter.alert", ACTION_ALERT},
    {"modeguard.enforce_mode", ACTION_ENFORCE_MODE},
    {"checker.checksum", ACTION_CHECKSUM},
    {"lustre.restripe", ACTION_RESTRIPE},
    {"lustre.mirror", ACTION_MIRROR},
    {"lustre.drain", ACTION_DRAIN},
    {"lhsm.archive", ACTION_ARCHIVE},
    {"lhsm.release", ACTION_RELEASE},
    {"lhsm.restore", ACTION_RESTORE},
    {"lhsm.remove", ACTION_REMOVE},
    {"lhsm.hsm_remove", ACTION_REMOVE},
};

static int read_words(struct loader *loader, const char *command, struct action *action,
                      struct error *err)
{
    AUTO_STRINGS words = {0};
    if (template_split(command, &words, err) < 0 ||
        !(action->words = arena_take(loader->arena, (words.count + 1) * sizeof(char *), err)))
        return -1;
    for (size_t i = 0; i < words.count; i++)
        if (!(action->words[i] = arena_text(loader->arena, words.items[i], err)))
            return -1;
    action->kind = words.count > 0 ? ACTION_COMMAND : ACTION_NONE;
    return 0;
}

int setting_command(struct loader *loader, const struct statement *statement, void *slot,
                    struct error *err)
{
    struct action *action = slot;
    action->spot = statement->value->spot;
    return read_words(loader, statement->value->text, action, err);
}

/* Robinhood's backup mode copies and unlinks in its back end, which here is the archive. */
static int fit_to_policy(const struct policy *policy, const char *name, struct action *action,
                         struct error *err)
{
    if (policy->manager == MANAGER_BACKUP && action->kind == ACTION_COPY)
        action->kind = ACTION_ARCHIVE;
    else if (strcasecmp(name, "common.gzip") == 0)
        return error_set(err, EINVAL, "common.gzip is only for backups; use common.copy or cmd()");
    if (policy->role != ROLE_REMOVED)
        return 0;
    if (action->kind == ACTION_UNLINK)
        action->kind = ACTION_REMOVE;
    if (action->kind > ACTION_ALERT && action->kind != ACTION_COMMAND &&
        action->kind != ACTION_REMOVE)
        return error_set(err, EINVAL, "policy '%s' is for deleted files, so it cannot use %s",
                         policy->name, name);
    return 0;
}

int setting_action(struct loader *loader, const struct statement *statement, void *slot,
                   struct error *err)
{
    const char *names[COUNT_OF(spellings) + 1] = {0};
    const char *name = statement->value->text;
    struct action *action = slot;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        names[i] = spellings[i].name;
    int found = source_choose("action", name, names, err);
    if (found < 0)
        return -1;
    *action = (struct action){spellings[found].kind, NULL, statement->value->spot};
    if (action->kind != ACTION_COMMAND)
        return statement->arguments ? error_set(err, EINVAL, "%s takes no arguments", name)
                                    : fit_to_policy(loader->policy, name, action, err);
    if (statement->argument_count != 1)
        return error_set(err, EINVAL, "write it like cmd(\"program {path}\")");
    if (read_words(loader, statement->arguments[0], action, err) < 0)
        return -1;
    return action->kind == ACTION_COMMAND ? 0 : error_set(err, EINVAL, "the command is empty");
}

struct checking {
    struct strings names; /* of the placeholders that may be used */
    bool names_an_entry;  /* the last text had one whose value a user chooses */
};

static int check_name(void *context, const char *name, struct buffer *out, struct error *err)
{
    struct checking *checking = context;
    int own = source_find(name, placeholder_names);
    checking->names_an_entry |= own >= PLACEHOLDER_PATH && own <= PLACEHOLDER_NAME;
    return source_choose("placeholder", name, (const char *const *)checking->names.items, err);
}

static int check_text(struct checking *checking, const char *text, struct spot spot,
                      struct error *err)
{
    AUTO_BUFFER ignored = {0};
    checking->names_an_entry = false;
    return template_fill(text, check_name, checking, &ignored, err) < 0 ? spot_wrap(err, spot) : 0;
}

static int check_command(struct loader *loader, struct checking *checking,
                         const struct action *action, struct error *err)
{
    static const char *const shells[] = {"sh", "bash", "dash", "ksh", "zsh", NULL};
    const char **words = action->words;
    for (size_t i = 0; words && words[i]; i++) {
        if (check_text(checking, words[i], action->spot, err) < 0)
            return -1;
        if (checking->names_an_entry && i >= 2 && *words[i - 1] == '-' &&
            strchr(words[i - 1], 'c') && source_find(path_name(words[i - 2]), shells) >= 0)
            spot_warn(loader->warnings, action->spot,
                      "a shell would read a user's file name as code; pass it as an argument, as "
                      "in sh -c 'wc \"$1\"' sh {path}");
    }
    return 0;
}

typedef int parameters_visitor(struct checking *checking, const struct parameter *parameters,
                               struct error *err);

static int each_parameter_list(const struct loader *loader, const struct policy *policy,
                               parameters_visitor *visit, struct checking *checking,
                               struct error *err)
{
    int result = visit(checking, policy->parameters, err);
    for (const struct trigger *at = policy->triggers; at && result >= 0; at = at->next)
        result = visit(checking, at->parameters, err);
    for (const struct rule *at = policy->rules; at && result >= 0; at = at->next)
        result = visit(checking, at->parameters, err);
    for (const struct fileclass *at = loader->policies->classes; at; at = at->next)
        for (const struct class_parameters *own = at->parameters; own; own = own->next)
            if (result >= 0 && own->policy == policy)
                result = visit(checking, own->parameters, err);
    return result;
}

static int add_names(struct checking *checking, const struct parameter *at, struct error *err)
{
    for (; at; at = at->next) {
        if (source_find(at->name, (const char *const *)checking->names.items) >= 0)
            continue;
        if (checking->names.count == LIMIT_POLICY_NAMES)
            return spot_fail(err, at->spot, "a policy has too many action parameters");
        if (strings_add(&checking->names, at->name, err) < 0)
            return -1;
    }
    return 0;
}

static int check_values(struct checking *checking, const struct parameter *at, struct error *err)
{
    for (; at; at = at->next)
        if (check_text(checking, at->value, at->spot, err) < 0)
            return -1;
    return 0;
}

static int check_rule(struct loader *loader, struct checking *checking, const struct policy *policy,
                      const struct rule *rule, struct error *err)
{
    const struct action *action = policy_action(policy, rule);
    if (action->kind == ACTION_UNSET)
        return spot_fail(err, rule->spot, "rule '%s' has no action, and its policy has no default",
                         rule->name);
    if ((action->kind == ACTION_MOVE || action->kind == ACTION_COPY) &&
        source_find("targetpath", (const char *const *)checking->names.items) < 0)
        return spot_fail(err, rule->spot, "rule '%s' needs action_params { targetpath = ...; }",
                         rule->name);
    const char *const *names = (const char *const *)checking->names.items;
    if (action->kind == ACTION_RESTRIPE && source_find("stripe_count", names) < 0 &&
        source_find("stripe_size", names) < 0 && source_find("pool", names) < 0)
        return spot_fail(err, rule->spot,
                         "rule '%s' needs action_params with stripe_count, stripe_size or pool",
                         rule->name);
    /* Ignoring the first would overwrite the copy that was to be brought back. */
    static const char *const unsupported[] = {"copyback", "compress", NULL};
    for (size_t i = 0; action->kind == ACTION_COPY && unsupported[i]; i++)
        if (source_find(unsupported[i], (const char *const *)checking->names.items) >= 0)
            return spot_fail(err, rule->spot,
                             "rule '%s' copies, which cannot take the parameter %s; use cmd()",
                             rule->name, unsupported[i]);
    return check_command(loader, checking, &rule->action, err);
}

static int check_all(struct loader *loader, struct checking *checking, const struct policy *policy,
                     struct error *err)
{
    for (int i = 0; placeholder_names[i]; i++) {
        if (i == PLACEHOLDER_PATH && (check_command(loader, checking, &policy->before, err) < 0 ||
                                      check_command(loader, checking, &policy->after, err) < 0))
            return -1;
        if (strings_add(&checking->names, placeholder_names[i], err) < 0)
            return -1;
    }
    if (each_parameter_list(loader, policy, add_names, checking, err) < 0 ||
        each_parameter_list(loader, policy, check_values, checking, err) < 0)
        return -1;
    for (const struct rule *rule = policy->rules; rule; rule = rule->next)
        if (check_rule(loader, checking, policy, rule, err) < 0)
            return -1;
    return policy->rules ? check_command(loader, checking, &policy->action, err) : 0;
}

int loader_check_actions(struct loader *loader, const struct policy *policy, struct error *err)
{
    struct checking checking = {0};
    int result = check_all(loader, &checking, policy, err);
    strings_free(&checking.names);
    return result;
}
