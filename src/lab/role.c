/* A role is a shell script, whose lines that start with "#:" say what it needs and takes. */
#include <ctype.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "lab/reading.h"

extern const char nfs_server_sh[], nfs_client_sh[];
extern const char gluster_server_sh[], gluster_client_sh[], ssh_sh[], sharing_sh[];
extern const char lustre_server_sh[], lustre_client_sh[], lustre_sh[];
extern const char slurm_controller_sh[], slurm_node_sh[], millrace_sh[], slurm_sh[];

static const struct {
    const char *name;
    const char *script;
    bool is_only_included;
} ready[] = {
    {"nfs-server", nfs_server_sh, false},
    {"nfs-client", nfs_client_sh, false},
    {"gluster-client", gluster_client_sh, false},
    {"gluster-server", gluster_server_sh, false},
    {"lustre-client", lustre_client_sh, false},
    {"lustre-server", lustre_server_sh, false},
    {"millrace", millrace_sh, false},
    {"slurm-controller", slurm_controller_sh, false},
    {"slurm-node", slurm_node_sh, false},
    {"ssh", ssh_sh, false},
    {"lustre", lustre_sh, true},
    {"sharing", sharing_sh, true},
    {"slurm", slurm_sh, true},
};

/* A role as it is being read. */
struct draft {
    struct reading *r;
    const struct item *item; /* where the file names it */
    struct buffer script;
    struct strings keys;
    struct strings defaults;
};

static void draft_free(struct draft *draft)
{
    buffer_free(&draft->script);
    strings_free(&draft->keys);
    strings_free(&draft->defaults);
}

static int find_ready(struct reading *r, const struct item *item, const char *name, bool to_include)
{
    const char *names[COUNT_OF(ready) + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(ready); i++) {
        if (ready[i].is_only_included && !to_include)
            continue;
        if (strcasecmp(name, ready[i].name) == 0)
            return (int)i;
        names[count++] = ready[i].name;
    }
    return read_choice(r, item, name, "a role", names);
}

static int take_script(struct draft *draft, const char *script, int depth);

static bool is_variable(const char *name)
{
    return name && !isdigit((unsigned char)*name) &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

static int take_declaration(struct draft *draft, char *line, int depth)
{
    struct reading *r = draft->r;
    char *rest;
    const char *verb = strtok_r(line, " \t", &rest);
    int choice = read_choice(r, draft->item, verb ? verb : "", "something that a role declares",
                             WORDS("packages", "setting", "include"));
    const char *word = choice < 0 ? NULL : strtok_r(NULL, " \t", &rest);
    if (choice == 1 && !is_variable(word))
        return reading_refuse(r, draft->item, "name the role's settings with a-z, 0-9 and _");
    if (choice == 1)
        return strings_add(&draft->keys, word, r->err) < 0
                   ? -1
                   : strings_add(&draft->defaults, rest + strspn(rest, " \t"), r->err);
    for (; word; word = strtok_r(NULL, " \t", &rest)) {
        if (choice == 0) {
            if (strings_add(&r->spec->packages, word, r->err) < 0)
                return -1;
            continue;
        }
        int included = find_ready(r, draft->item, word, true);
        if (included < 0 || take_script(draft, ready[included].script, depth + 1) < 0)
            return -1;
    }
    return choice < 0 ? -1 : 0;
}

static int take_script(struct draft *draft, const char *script, int depth)
{
    struct lines lines;
    const char *line;
    if (depth > LIMIT_CONFIG_DEPTH)
        return reading_refuse(draft->r, draft->item, "the role includes itself");
    if (lines_begin(&lines, script, strlen(script), draft->r->err) < 0)
        return -1;
    for (size_t length; lines_next(&lines, &line, &length);) {
        if (!text_starts_with(line, "#:"))
            continue;
        AUTO_FREE char *copy = text_format(draft->r->err, "%.*s", (int)length - 2, line + 2);
        if (!copy || take_declaration(draft, copy, depth) < 0)
            return -1;
    }
    buffer_add_text(&draft->script, script);
    return 0;
}

static int add_setting(struct reading *r, struct part *part, const char *key, const char *fallback,
                       const struct item *given)
{
    AUTO_BUFFER value = {0};
    buffer_add_text(&value, given ? "" : fallback);
    for (size_t i = 0; given && i < item_member_count(given); i++) {
        const char *word = read_value(r, item_member(given, i), VALUE_TEXT);
        if (!word)
            return -1;
        if (strchr(word, '\n'))
            return reading_refuse(r, given, "%s must be on one line", key);
        buffer_printf(&value, "%s%s", i ? " " : "", word);
    }
    if (buffer_check(&value, r->err) < 0)
        return -1;
    return strings_addf(&part->settings, r->err, "%s=%s", key, buffer_text(&value));
}

static const char *find_script(struct reading *r, const struct item *name, struct part *part)
{
    if (strchr(name->text, '/') || strchr(name->text, '.')) {
        const char *file = path_name(name->text);
        part->role = reading_keep(r, text_format(r->err, "%.*s", (int)strcspn(file, ". "), file));
        return part->role ? read_script_file(r, name) : NULL;
    }
    int found = find_ready(r, name, name->text, false);
    if (found < 0)
        return NULL;
    part->role = ready[found].name;
    return ready[found].script;
}

/* `item` is a role's name, or its settings under that name. */
static int add_part(struct reading *r, const struct item *item, bool has_settings,
                    struct group *group)
{
    if (!has_settings && !read_value(r, item, VALUE_TEXT))
        return -1;
    const struct item name = {.line = item->line, .text = has_settings ? item->key : item->text};
    struct part *more = reallocarray(group->parts, group->part_count + 1, sizeof(*more));
    if (!more)
        return error_memory(r->err);
    group->parts = more;
    struct part *part = &more[group->part_count++];
    *part = (struct part){0};

    __attribute__((cleanup(draft_free))) struct draft draft = {.r = r, .item = item};
    const char *script = find_script(r, &name, part);
    if (!script || take_script(&draft, script, 0) < 0 ||
        !(part->script = reading_keep(r, buffer_take(&draft.script, r->err))) ||
        (has_settings && read_keys(r, item, part->role, (const char **)draft.keys.items) < 0))
        return -1;
    for (size_t i = 0; i < draft.keys.count; i++)
        if (add_setting(r, part, draft.keys.items[i], draft.defaults.items[i],
                        item_at(item, draft.keys.items[i])) < 0)
            return -1;
    return 0;
}

int read_roles(struct reading *r, const struct item *roles, struct group *group)
{
    for (size_t i = 0; i < item_member_count(roles); i++) {
        const struct item *member = item_member(roles, i);
        if (member->kind != ITEM_MAP && add_part(r, member, false, group) < 0)
            return -1;
        for (size_t j = 0; j < member->count; j++)
            if (add_part(r, member->children[j], true, group) < 0)
                return -1;
    }
    return 0;
}
