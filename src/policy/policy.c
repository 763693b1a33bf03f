/* Reads the blocks at the top of policy files, in passes: a block may name what comes after it. */
#include "policy/policy.h"

#include <string.h>

#include "base/text.h"
#include "policy/loader.h"

typedef int block_reader(struct loader *loader, const struct statement *block, struct error *err);

void policies_free(struct policies *policies)
{
    strings_free(&policies->files);
    arena_free(&policies->arena);
    free(policies);
}

struct policy *policies_find(const struct policies *policies, const char *name, struct error *err)
{
    AUTO_STRINGS names = {0};
    for (struct policy *at = policies->first; at; at = at->next) {
        if (strcasecmp(at->name, name) == 0)
            return at;
        if (strings_add(&names, at->name, err) < 0)
            return NULL;
    }
    source_unknown(err, "policy", name, (const char *const *)names.items);
    return NULL;
}

const struct action *policy_action(const struct policy *policy, const struct rule *rule)
{
    return rule->action.kind != ACTION_UNSET ? &rule->action : &policy->action;
}

static int64_t tighter(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

struct run_limits run_limits_tighter(struct run_limits a, struct run_limits b)
{
    return (struct run_limits){tighter(a.count, b.count), tighter(a.bytes, b.bytes)};
}

/* If `name` has this ending, sets *policy to the one that the rest names, and returns 1. */
static int find_by_ending(struct loader *loader, const struct statement *block, const char *ending,
                          struct policy **policy, struct error *err)
{
    size_t length = strlen(block->name);
    if (length <= strlen(ending) || strcasecmp(block->name + length - strlen(ending), ending) != 0)
        return 0;
    AUTO_FREE char *name = text_format(err, "%.*s", (int)(length - strlen(ending)), block->name);
    if (name && (*policy = policies_find(loader->policies, name, err)))
        return 1;
    if (!loader->policies->first)
        error_set(err, EINVAL, "no policy is defined for '%s'; %%include a definition",
                  block->name);
    return spot_wrap(err, block->spot);
}

/* A policy's name is part of the names of its files. */
static char *read_label(struct loader *loader, const struct statement *block, struct error *err)
{
    if (block->label && block->label->kind == LEXEME_WORD && strlen(block->label->text) < 200)
        return settings_fold(loader, block->label->text, err);
    spot_fail(err, block->spot, "%s needs a short name, with no quotes", block->name);
    return NULL;
}

static int declare_policy(struct loader *loader, const struct statement *block, struct error *err)
{
    struct policy **tail = &loader->policies->first;
    char *name = read_label(loader, block, err);
    if (!name)
        return -1;
    for (; *tail; tail = &(*tail)->next)
        if (strcmp((*tail)->name, name) == 0)
            return spot_fail(err, block->spot, "policy '%s' is already defined, at %s:%d", name,
                             (*tail)->spot.file, (*tail)->spot.line);
    if (loader->policies->count == LIMIT_POLICY_NAMES)
        return spot_fail(err, block->spot, "there are more than %d policies", LIMIT_POLICY_NAMES);
    if (!(loader->policy = *tail = ARENA_NEW(loader->arena, policy, err)))
        return -1;
    **tail = (struct policy){name, block->spot, .index = loader->policies->count++};
    return loader_read_manager(loader, block, err);
}

static int define_policy(struct loader *loader, const struct statement *block, struct error *err)
{
    loader->policy = policies_find(loader->policies, block->label->text, err);
    return loader->policy ? loader_read_definition(loader, block, err) : -1;
}

static int setting_report(struct loader *loader, const struct statement *statement, void *slot,
                          struct error *err)
{
    bool is_reported = true;
    int result = setting_switch(loader, statement, &is_reported, err);
    *(bool *)slot = !is_reported;
    return result;
}

/* Returns 1 if it was a NAME_action_params block. */
static int read_class_parameters(struct loader *loader, const struct statement *statement,
                                 struct fileclass *fileclass, struct error *err)
{
    struct policy *policy;
    int found = find_by_ending(loader, statement, "_action_params", &policy, err);
    if (found <= 0)
        return found;
    if (statement->value || statement->term)
        return spot_fail(err, statement->spot, "it is written %s { NAME = VALUE; }",
                         statement->name);
    struct class_parameters *own = ARENA_NEW(loader->arena, class_parameters, err);
    if (!own)
        return -1;
    *own = (struct class_parameters){policy, NULL, fileclass->parameters};
    fileclass->parameters = own;
    return setting_parameters(loader, statement, &own->parameters, err) < 0 ? -1 : 1;
}

static int define_class(struct loader *loader, const struct statement *block, struct error *err)
{
    static const struct block_setting settings[] = {
        {"definition", FORM_TERM | FORM_REQUIRED, setting_condition,
         offsetof(struct fileclass, definition)},
        {"report", FORM_VALUE, setting_report, offsetof(struct fileclass, is_unreported)},
        {0}};
    struct fileclass *fileclass = ARENA_NEW(loader->arena, fileclass, err);
    if (!fileclass || !(fileclass->name = read_label(loader, block, err)))
        return -1;
    if (map_find(&loader->classes, fileclass->name))
        return spot_fail(err, block->spot, "class '%s' is already defined", fileclass->name);
    struct statement rest = *block;
    for (struct statement **at = &rest.children; *at;) {
        int is_taken = read_class_parameters(loader, *at, fileclass, err);
        if (is_taken < 0)
            return -1;
        if (is_taken)
            *at = (*at)->next;
        else
            at = &(*at)->next;
    }
    if (settings_read(loader, &rest, settings, fileclass, err) < 0)
        return -1;
    fileclass->next = loader->policies->classes;
    loader->policies->classes = fileclass;
    return map_add(&loader->classes, fileclass, err);
}

static int setting_fs_path(struct loader *loader, const struct statement *statement, void *slot,
                           struct error *err)
{
    struct policies *policies = slot;
    const char *path = statement->value->text;
    if (*path != '/')
        return error_set(err, EINVAL, "'%s' is not an absolute path", path);
    if (policies->fs_path && strcmp(policies->fs_path, path) != 0)
        return error_set(err, EINVAL, "fs_path is already %s", policies->fs_path);
    policies->fs_path = path;
    policies->fs_path_spot = statement->spot;
    return 0;
}

static int read_general(struct loader *loader, const struct statement *block, struct error *err)
{
    static const struct block_setting settings[] = {
        {"fs_path", FORM_VALUE, setting_fs_path, 0},
        {"last_access_only_atime", FORM_VALUE, setting_switch,
         offsetof(struct policies, access_is_only_atime)},
        {.name = "fs_type"},
        {.name = "fs_key"},
        {.name = "stay_in_fs"},
        {.name = "check_mounted"},
        {.name = "direct_mds_stat"},
        {.name = "uid_gid_as_numbers"},
        {.name = "lustre_projid"},
        {.name = "lock_file"},
        {0}};
    return settings_read(loader, block, settings, loader->policies, err);
}

static int read_modeguard(struct loader *loader, const struct statement *block, struct error *err)
{
    static const struct block_setting settings[] = {
        {"set_mask", FORM_VALUE, setting_mask, offsetof(struct policies, set_mask)},
        {"clear_mask", FORM_VALUE, setting_mask, offsetof(struct policies, clear_mask)},
        {0}};
    if (settings_read(loader, block, settings, loader->policies, err) < 0)
        return -1;
    if (loader->policies->set_mask & loader->policies->clear_mask)
        return spot_fail(err, block->spot, "set_mask and clear_mask have a bit in common");
    return 0;
}

static int pass_over(struct loader *loader, const struct statement *block, struct error *err)
{
    return settings_note_unused(loader, block->name, err);
}

/* Robinhood's policies never see what its scans leave out, and ours would. */
static int read_scan(struct loader *loader, const struct statement *block, struct error *err)
{
    for (const struct statement *at = block->children; at; at = at->next) {
        if (strcasecmp(at->name, "scan_only") == 0)
            return spot_fail(err, at->spot,
                             "millrace scans the whole file system; remove "
                             "scan_only, and put a tree == PATH in each scope");
        if (strcasecmp(at->name, "ignore") != 0)
            continue;
        struct exception *hidden = ARENA_NEW(loader->arena, exception, err);
        if (!hidden)
            return -1;
        if (!at->term)
            return spot_fail(err, at->spot, "'%s' holds a condition", at->name);
        *hidden = (struct exception){.spot = at->spot, .next = loader->policies->hidden};
        loader->policies->hidden = hidden;
        if (setting_condition(loader, at, &hidden->condition, err) < 0)
            return -1;
    }
    return settings_note_unused(loader, "FS_Scan (but for Ignore)", err);
}

static int refuse_shook(struct loader *loader, const struct statement *block, struct error *err)
{
    return spot_fail(err, block->spot, "shook is not supported, as millrace releases files itself");
}

enum pass { PASS_NAMES, PASS_CLASSES, PASS_DEFINITIONS, PASS_REST, PASSES };

/* A name that starts with '_' follows that of a policy. */
static const struct {
    const char *name;
    enum pass pass;
    block_reader *read;
} blocks[] = {
    {"define_policy", PASS_NAMES, declare_policy},
    {"define_policy", PASS_DEFINITIONS, define_policy},
    {"fileclass", PASS_CLASSES, define_class},
    {"general", PASS_NAMES, read_general},
    {"modeguard_config", PASS_NAMES, read_modeguard},
    {"shook_config", PASS_NAMES, refuse_shook},
    {"fs_scan", PASS_REST, read_scan},
    {"log", PASS_NAMES, pass_over},
    {"listmanager", PASS_NAMES, pass_over},
    {"changelog", PASS_NAMES, loader_read_changelog},
    {"entryprocessor", PASS_NAMES, pass_over},
    {"db_update_params", PASS_NAMES, pass_over},
    {"db_update_policy", PASS_NAMES, pass_over},
    {"lhsm_config", PASS_NAMES, pass_over},
    {"backup_config", PASS_NAMES, pass_over},
    {"_rules", PASS_REST, loader_read_rules},
    {"_policies", PASS_REST, loader_read_rules},
    {"_policy", PASS_REST, loader_read_rules},
    {"_trigger", PASS_REST, loader_read_trigger},
    {"_parameters", PASS_REST, loader_read_parameters},
};

static int refuse_block(const struct loader *loader, const struct statement *block,
                        struct error *err)
{
    AUTO_STRINGS names = {0};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        if (*blocks[i].name != '_' && strings_add(&names, blocks[i].name, err) < 0)
            return -1;
        for (const struct policy *at = loader->policies->first; at; at = at->next)
            if (*blocks[i].name == '_' &&
                strings_addf(&names, err, "%s%s", at->name, blocks[i].name) < 0)
                return -1;
    }
    source_unknown(err, "block", block->name, (const char *const *)names.items);
    return spot_wrap(err, block->spot);
}

static int read_block(struct loader *loader, const struct statement *block, enum pass pass,
                      struct error *err)
{
    bool is_known = false;
    loader->policy = NULL;
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        int found = *blocks[i].name != '_' ? strcasecmp(block->name, blocks[i].name) == 0
                    : pass == PASS_REST && !is_known
                        ? find_by_ending(loader, block, blocks[i].name, &loader->policy, err)
                        : 0;
        if (found < 0 || (found && blocks[i].pass == pass))
            return found < 0 ? -1 : blocks[i].read(loader, block, err);
        is_known = is_known || found;
    }
    return is_known || pass != PASS_REST ? 0 : refuse_block(loader, block, err);
}

/* The older wrapper `Filesets { FileClass a {...} }` stands for what is in it. */
static int read_pass(struct loader *loader, const struct statement *parent, enum pass pass,
                     struct error *err)
{
    for (const struct statement *block = parent->children; block; block = block->next) {
        if (block->value || block->term)
            return spot_fail(err, block->spot, "expected a block of settings here");
        if ((strcasecmp(block->name, "filesets") == 0 ? read_pass(loader, block, pass, err)
                                                      : read_block(loader, block, pass, err)) < 0)
            return -1;
    }
    return 0;
}

static int read_all(struct loader *loader, const struct config *config, const char *file,
                    struct error *err)
{
    struct lexer lexer = {loader->arena, &loader->policies->files, .bytes = 0};
    if (file && lexer_add(&lexer, file, false, err) < 0)
        return -1;
    if (!file && config->policy.is_inline && lexer_add(&lexer, config->file, true, err) < 0)
        return -1;
    for (size_t i = 0; !file && i < config->policy.file.count; i++)
        if (lexer_add(&lexer, config->policy.file.items[i], false, err) < 0)
            return -1;
    const struct lexeme *first = lexer_finish(&lexer, err);
    const struct statement *root =
        first ? syntax_parse(first, loader->arena, loader->warnings, err) : NULL;
    for (enum pass pass = PASS_NAMES; pass < PASSES; pass++)
        if (!root || read_pass(loader, root, pass, err) < 0)
            return -1;
    for (const struct policy *at = loader->policies->first; at; at = at->next)
        if (loader_check_actions(loader, at, err) < 0)
            return -1;
    return 0;
}

static void keep_item(void *item)
{
}

struct policies *policies_load(const struct config *config, const char *file,
                               const struct reporter *warnings, const struct reporter *notices,
                               struct error *err)
{
    AUTO(policies) policies = calloc(1, sizeof(*policies));
    if (!policies) {
        error_memory(err);
        return NULL;
    }
    AUTO_BUFFER unused = {0};
    struct loader loader = {policies, &policies->arena, warnings, .policy = NULL};
    int result = read_all(&loader, config, file, err);
    for (size_t i = 0; i < loader.unused.count; i++)
        buffer_printf(&unused, "%s%s", i > 0 ? ", " : "", loader.unused.items[i]);
    if (result == 0 && unused.length > 0)
        report(notices, "these settings have no meaning here, and are ignored: %s", unused.data);
    strings_free(&loader.unused);
    map_clear(&loader.classes, keep_item);
    return result < 0 ? NULL : TAKE(policies);
}
