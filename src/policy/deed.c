#include "policy/deed.h"

#include <string.h>

#include "base/path.h"
#include "policy/template.h"

struct deed *deed_create(struct engine *engine, const struct policy *policy,
                         const struct trigger *trigger, struct error *err)
{
    struct deed *deed = malloc(sizeof(*deed));
    if (deed)
        *deed = (struct deed){.subject = {engine, {.entry = ENTRY_NONE}, .dir = -1},
                              .policy = policy,
                              .trigger = trigger};
    else
        error_memory(err);
    return deed;
}

void deed_free(struct deed *deed)
{
    subject_free(&deed->subject);
    buffer_free(&deed->path);
    buffer_free(&deed->detail);
    free(deed->error_text);
    free(deed);
}

void deed_fail(struct deed *deed, const struct error *cause)
{
    free(deed->error_text);
    deed->error_code = cause->code ? cause->code : EIO;
    deed->error_text = strdup(cause->text);
}

static const char *last_in(const struct parameter *at, const char *name, const char *value)
{
    for (; at; at = at->next)
        if (strcasecmp(at->name, name) == 0)
            value = at->value;
    return value;
}

static const char *find_parameter(const struct deed *deed, const char *name)
{
    const struct fileclass *fileclass = deed->verdict.fileclass;
    const char *value = last_in(deed->policy->parameters, name, NULL);
    value = last_in(deed->trigger ? deed->trigger->parameters : NULL, name, value);
    value = last_in(deed->verdict.rule ? deed->verdict.rule->parameters : NULL, name, value);
    for (const struct class_parameters *at = fileclass ? fileclass->parameters : NULL; at;
         at = at->next)
        value = last_in(at->policy == deed->policy ? at->parameters : NULL, name, value);
    return value;
}

static const char *plain_value(const struct deed *deed, int placeholder)
{
    const struct engine *engine = deed->subject.engine;
    const struct strings *files = &engine->setup.policies->files;
    switch (placeholder) {
    case PLACEHOLDER_FSROOT:
    case PLACEHOLDER_FSPATH:
        return fs_path(engine->fs);
    case PLACEHOLDER_FSNAME:
        return fs_lustre(engine->fs) ? lustre_name(fs_lustre(engine->fs))
                                     : path_name(fs_path(engine->fs));
    case PLACEHOLDER_CFG:
        return files->count > 0 ? files->items[0] : "";
    case PLACEHOLDER_POLICY:
        return deed->policy->name;
    case PLACEHOLDER_RELPATH:
        return deed->subject.item.entry.path;
    case PLACEHOLDER_NAME:
        return path_name(deed->subject.item.entry.path);
    case PLACEHOLDER_RULE:
        return deed->verdict.rule ? deed->verdict.rule->name : "";
    case PLACEHOLDER_FILECLASS:
        return deed->verdict.fileclass ? deed->verdict.fileclass->name : "";
    case PLACEHOLDER_OUTPUT:
        return deed->mark.output;
    default:
        return "";
    }
}

/* It leads through our descriptor of the directory, so no symlink can be put on its way. */
static int add_safe_path(const struct deed *deed, struct buffer *out, struct error *err)
{
    char self[32] = "";
    if (deed->subject.dir < 0)
        return error_set(err, EINVAL, "{safepath} has no value in this rule");
    /* Not getpid(): /proc may belong to another namespace. */
    if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
        return error_sys(err, "{safepath} needs /proc");
    buffer_printf(out, "/proc/%s/fd/%d/%s", self, deed->subject.dir, path_name(deed->path.data));
    return 0;
}

/* The root's id is not its FID. */
static void add_id(const struct deed *deed, struct fs_id id, struct buffer *out)
{
    const struct fs *fs = deed->subject.engine->fs;
    struct fs_file root;
    if (fs_lustre(fs) && fs_examine(fs, fs_root(fs), "", &root) == 0 && fs_id_equal(root.id, id))
        lustre_fid_at(fs_root(fs), "", &id);
    buffer_add_text(out, fs_lustre(fs) ? lustre_fid_show(id).text : fs_id_show(id).text);
}

static int add_own_value(const struct deed *deed, int placeholder, struct buffer *out,
                         struct error *err)
{
    const struct catalog_item *item = &deed->subject.item;
    if (placeholder == PLACEHOLDER_SAFEPATH)
        return add_safe_path(deed, out, err);
    if (placeholder == PLACEHOLDER_PATH || placeholder == PLACEHOLDER_FULLPATH) {
        AUTO_FREE char *path = subject_path(&deed->subject, err);
        if (!path)
            return -1;
        buffer_add_text(out, path);
    } else if (placeholder == PLACEHOLDER_FID || placeholder == PLACEHOLDER_PARENT_FID) {
        add_id(deed, placeholder == PLACEHOLDER_FID ? item->id : item->parent, out);
    } else if (placeholder == PLACEHOLDER_OST_POOL) {
        struct traits traits;
        traits_parse(item->traits, &traits);
        buffer_add_text(out, traits.pools);
    } else if (placeholder == PLACEHOLDER_ARCHIVE_ID) {
        buffer_printf(out, "%u", item->hsm.archive_id);
    } else {
        buffer_add_text(out, plain_value(deed, placeholder));
    }
    return 0;
}

struct filling {
    const struct deed *deed;
    const struct filling *outer;
    const char *parameter; /* whose value is being filled in */
    int *steps;
};

static int look_up(void *context, const char *name, struct buffer *out, struct error *err)
{
    const struct filling *filling = context;
    const char *value = find_parameter(filling->deed, name);
    int own = source_find(name, placeholder_names);
    for (const struct filling *at = filling; at; at = at->outer)
        if (at->parameter && strcasecmp(at->parameter, name) == 0)
            value = NULL;
    if (++*filling->steps > LIMIT_POLICY_NAMES)
        return error_set(err, E2BIG, "more than %d placeholders are in one value",
                         LIMIT_POLICY_NAMES);
    if (value && (own < 0 || own == PLACEHOLDER_ARCHIVE_ID))
        return template_fill(value, look_up,
                             &(struct filling){filling->deed, filling, name, filling->steps}, out,
                             err);
    return own < 0 ? error_set(err, EINVAL, "{%s} has no value in this rule", name)
                   : add_own_value(filling->deed, own, out, err);
}

int deed_fill(const struct deed *deed, const char *text, struct buffer *out, struct error *err)
{
    return template_fill(text, look_up, &(struct filling){deed, NULL, NULL, &(int){0}}, out, err);
}

int deed_parameter(const struct deed *deed, const char *name, struct buffer *out, struct error *err)
{
    const char *value = find_parameter(deed, name);
    if (!value)
        return 0;
    struct filling filling = {deed, NULL, name, &(int){0}};
    return template_fill(value, look_up, &filling, out, err) < 0 ? -1 : 1;
}
