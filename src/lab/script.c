#include "lab/script.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

extern const char prelude_sh[], install_sh[];

static void add_facts(struct buffer *out, const struct node *node)
{
    const struct group *group = node->group;
    buffer_printf(out, "address %s %s\ngroup %s %s\n", node->name, node->address, group->name,
                  node->name);
    for (const struct part *part = group->parts; part < group->parts + group->part_count; part++) {
        buffer_printf(out, "role %s %s\n", part->role, node->name);
        for (size_t i = 0; i < part->settings.count; i++) {
            const char *setting = part->settings.items[i];
            int length = (int)strcspn(setting, "=");
            buffer_printf(out, "setting %s/%s/%.*s %s\n", node->name, part->role, length, setting,
                          setting + length + 1);
        }
    }
}

static int add_own(const struct node *node, struct strings *to, struct error *err)
{
    AUTO_BUFFER disks = {0};
    for (size_t i = 0; i < node->group->disk_count; i++) {
        AUTO_FREE char *path = backend_disk_path(i, err);
        if (!path)
            return -1;
        buffer_printf(&disks, "%s%s", i ? " " : "", path);
    }
    if (buffer_check(&disks, err) < 0 || strings_addf(to, err, "LAB_NODE=%s", node->name) < 0 ||
        strings_addf(to, err, "LAB_GROUP=%s", node->group->name) < 0 ||
        strings_addf(to, err, "LAB_INDEX=%d", node->index) < 0 ||
        strings_addf(to, err, "LAB_ADDRESS=%s", node->address) < 0)
        return -1;
    return strings_addf(to, err, "LAB_DISKS=%s", buffer_text(&disks));
}

int script_environment(const struct spec *spec, const struct node *node,
                       struct strings *environment, struct error *err)
{
    AUTO_BUFFER facts = {0};
    AUTO_BUFFER names = {0};
    for (size_t i = 0; i < spec->node_count; i++) {
        add_facts(&facts, &spec->nodes[i]);
        buffer_printf(&names, "%s%s", i ? " " : "", spec->nodes[i].name);
    }
    if (buffer_check(&facts, err) < 0 || buffer_check(&names, err) < 0 ||
        strings_addf(environment, err, "LAB_FACTS=%s", facts.data) < 0 ||
        strings_addf(environment, err, "LAB_NODES=%s", names.data) < 0 ||
        strings_addf(environment, err, "LAB_PRELUDE=%s", prelude_sh) < 0 ||
        strings_addf(environment, err, "LAB_BACKEND=%s", spec->backend) < 0 ||
        strings_addf(environment, err, "LAB_DIR=%s", spec->dir) < 0)
        return -1;
    return node ? add_own(node, environment, err) : 0;
}

static void add_quoted(struct buffer *out, const char *text)
{
    buffer_add_text(out, "'");
    for (; *text; text++)
        buffer_add(out, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    buffer_add_text(out, "'");
}

static void open_subshell(struct buffer *out)
{
    buffer_add_text(out, "(eval \"$LAB_PRELUDE\"; ");
}

void script_add_roles(struct buffer *out, const struct group *group, const char *phase)
{
    char function[32];
    snprintf(function, sizeof(function), "role_%s", phase);
    for (const struct part *part = group->parts; part < group->parts + group->part_count; part++) {
        if (!strstr(part->script, function))
            continue;
        open_subshell(out);
        for (size_t i = 0; i < part->settings.count; i++) {
            const char *setting = part->settings.items[i];
            size_t length = strcspn(setting, "=") + 1;
            buffer_add(out, setting, length);
            add_quoted(out, setting + length);
            buffer_add_text(out, "; ");
        }
        buffer_printf(out, "%s\n! command -v %s >/dev/null || %s)\n", part->script, function,
                      function);
    }
}

void script_add_commands(struct buffer *out, const char *commands)
{
    if (!commands || !*commands)
        return;
    open_subshell(out);
    buffer_add_text(out, text_starts_with(commands, "#!") ? "lab_interpret " : "eval ");
    add_quoted(out, commands);
    buffer_add_text(out, ")\n");
}

static bool tree_has(const char *tree, const char *name)
{
    struct error ignored;
    AUTO_FREE char *path = path_join(tree, name, &ignored);
    return !path || file_exists(AT_FDCWD, path);
}

void script_add_install(struct buffer *out, const struct spec *spec, const struct node *node,
                        const struct image *image)
{
    bool has_packages = false;
    bool has_modules = false;
    bool has_libraries = false;
    for (size_t i = 0; i < spec->software_count; i++) {
        const char *tree = image->trees[i];
        if (!node_gets(node, &spec->software[i]))
            continue;
        has_packages |= spec->software[i].kind == SOFTWARE_FILES;
        has_modules |= tree_has(tree, "lib/modules") || tree_has(tree, "usr/lib/modules");
        has_libraries |= tree_has(tree, "usr/local/lib") || tree_has(tree, "usr/local/lib64") ||
                         tree_has(tree, "etc/ld.so.conf.d");
    }
    if (has_packages)
        script_add_commands(out, install_sh);
    if (has_modules && image->kernel)
        buffer_add_text(out, "depmod\n");
    if (has_libraries)
        buffer_add_text(out, "ldconfig\n");
}
