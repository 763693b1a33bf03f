#include "lab/spec.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "lab/backend.h"
#include "lab/reading.h"
#include "lab/tassi.h"

const char *const step_action_names[] = {"run", "kill", "restart", "cut", "join", NULL};

void spec_free(struct spec *spec)
{
    for (size_t i = 0; i < spec->software_count; i++) {
        strings_free(&spec->software[i].files);
        strings_free(&spec->software[i].patches);
        strings_free(&spec->software[i].groups);
    }
    for (size_t i = 0; i < spec->group_count; i++) {
        for (size_t j = 0; j < spec->groups[i].part_count; j++)
            strings_free(&spec->groups[i].parts[j].settings);
        free(spec->groups[i].parts);
        free(spec->groups[i].disks);
    }
    free(spec->software);
    free(spec->groups);
    free(spec->nodes);
    free(spec->steps);
    strings_free(&spec->packages);
    strings_free(&spec->shared);
    strings_free(&spec->inputs);
    strings_free(&spec->variables);
    strings_free(&spec->owned);
    buffer_free(&spec->text);
    item_free(spec->document);
    free(spec);
}

bool node_is_in(const struct node *node, const char *target)
{
    return strcmp(target, "all") == 0 || strcmp(target, node->name) == 0 ||
           strcmp(target, node->group->name) == 0;
}

bool node_gets(const struct node *node, const struct software *software)
{
    return software->groups.count == 0 || strings_contain(&software->groups, node->group->name);
}

static int read_base(struct reading *r, const struct item *item)
{
    struct base *base = &r->spec->base;
    base->release = "bookworm";
    if (!item)
        return 0;
    if (item->kind == ITEM_TEXT) {
        int choice = read_choice(r, item, item->text, "a base", WORDS("debian", "host"));
        base->kind = choice == 1 ? BASE_HOST : BASE_DEBIAN;
        return choice < 0 ? -1 : 0;
    }
    if (read_keys(r, item, "base",
                  WORDS("debian", "mirror", "unpack_only", "root", "image", "device")) < 0 ||
        read_at(r, item, "debian", VALUE_NAME, &base->release) < 0 ||
        read_at(r, item, "mirror", VALUE_WORD, &base->mirror) < 0 ||
        read_flag(r, item, "unpack_only", &base->unpack_only) < 0 ||
        read_at(r, item, "root", VALUE_DIRECTORY, &base->path) < 0 ||
        read_at(r, item, "image", VALUE_FILE, &base->path) < 0 ||
        read_at(r, item, "device", VALUE_WORD, &base->device) < 0 ||
        (base->path && read_one_of(r, item, WORDS("root", "image", "unpack_only")) < 0))
        return -1;
    base->kind = item_at(item, "root") ? BASE_ROOT : base->path ? BASE_IMAGE : BASE_DEBIAN;
    if (base->device && base->kind != BASE_IMAGE)
        return reading_refuse(r, item_at(item, "device"), "device goes only with image");
    if (base->path && strcmp(base->path, "/") == 0)
        return reading_refuse(r, item, "for this machine's own root, write 'base: host'");
    return 0;
}

static int read_kernel(struct reading *r, const struct item *item)
{
    struct kernel *kernel = &r->spec->kernel;
    kernel->package = "linux-image-amd64";
    if (!item)
        return 0;
    if (item->kind != ITEM_MAP)
        return (kernel->package = read_value(r, item, VALUE_PACKAGE)) ? 0 : -1;
    if (read_keys(r, item, "kernel", WORDS("package", "image", "modules", "arguments")) < 0 ||
        read_at(r, item, "package", VALUE_PACKAGE, &kernel->package) < 0 ||
        read_at(r, item, "image", VALUE_FILE, &kernel->image) < 0 ||
        read_at(r, item, "modules", VALUE_DIRECTORY, &kernel->modules) < 0 ||
        read_at(r, item, "arguments", VALUE_TEXT, &kernel->arguments) < 0)
        return -1;
    if (!kernel->image != !kernel->modules)
        return reading_refuse(r, item, "a kernel of your own needs both image and modules");
    if (kernel->image)
        kernel->package = NULL;
    return kernel->image && read_one_of(r, item, WORDS("package", "image")) < 0 ? -1 : 0;
}

static int read_backend(struct reading *r, const struct item *document)
{
    struct spec *spec = r->spec;
    const struct item *given = item_at(document, "backend");
    const struct item *base = item_at(document, "base");
    spec->backend = spec->base.kind == BASE_HOST ? "namespaces" : "qemu";
    if (read_at(r, document, "backend", VALUE_WORD, &spec->backend) < 0)
        return -1;
    const struct backend *backend = backend_find(spec->backend, r->err);
    if (!backend)
        return reading_wrap(r, given ? given : base);
    spec->backend = backend->name;
    if (spec->base.kind == (backend->boots ? BASE_HOST : BASE_IMAGE))
        return reading_refuse(r, base, "the back end %s cannot use this base", backend->name);
    if (backend->boots && item_at(document, "namespaces"))
        return reading_refuse(r, item_at(document, "namespaces"),
                              "this goes only with 'backend: namespaces'");
    return 0;
}

static int read_target(struct reading *r, const struct item *item, struct step *step)
{
    const struct spec *spec = r->spec;
    AUTO_STRINGS targets = {0};
    const char *word = read_value(r, item, VALUE_WORD);
    if (!word || strings_add(&targets, "all", r->err) < 0 ||
        (step->action == ACTION_RUN && strings_add(&targets, "host", r->err) < 0))
        return -1;
    for (size_t i = 0; i < spec->node_count; i++) {
        const char *names[] = {spec->nodes[i].group->name, spec->nodes[i].name};
        for (size_t j = 0; j < COUNT_OF(names); j++)
            if (!strings_contain(&targets, names[j]) && strings_add(&targets, names[j], r->err) < 0)
                return -1;
    }
    int choice = read_choice(r, item, word, "a node or a group", (const char **)targets.items);
    if (choice < 0)
        return -1;
    step->target = reading_keep(r, text_format(r->err, "%s", targets.items[choice]));
    return step->target ? 0 : -1;
}

static int read_step(struct reading *r, const struct item *item, struct step *step)
{
    const struct spec *spec = r->spec;
    const struct node *last = &spec->nodes[spec->node_count - 1];
    *step =
        (struct step){.target = (last - (last->index - 1))->name, .timeout_ms = spec->timeout_ms};
    if (item->kind != ITEM_MAP || item_at(item, "file"))
        return read_script(r, item, &step->script);
    if (read_keys(r, item, "a step",
                  WORDS("name", "on", "run", "timeout", "kill", "restart", "cut", "join")) < 0)
        return -1;
    int action = read_one_of(r, item, step_action_names);
    if (action < 0 || read_at(r, item, "name", VALUE_TEXT, &step->name) < 0 ||
        read_duration(r, item, "timeout", &step->timeout_ms) < 0 ||
        read_script(r, item_at(item, "run"), &step->script) < 0)
        return -1;
    step->action = (enum action)action;
    const struct item *target = item_at(item, "on");
    if (action != ACTION_RUN && target)
        return reading_refuse(r, target, "'on' goes only with 'run'");
    if (action != ACTION_RUN)
        target = item_at(item, step_action_names[action]);
    return target ? read_target(r, target, step) : 0;
}

static bool has_commands(const char *script)
{
    while (*(script += strspn(script, " \t\n")) == '#')
        script += strcspn(script, "\n");
    return *script;
}

static int read_test(struct reading *r, const struct item *test)
{
    struct spec *spec = r->spec;
    size_t count = item_member_count(test);
    if (!(spec->steps = reading_array(r, count, sizeof(*spec->steps))))
        return -1;
    while (spec->step_count < count) {
        const struct item *item = item_member(test, spec->step_count);
        struct step *step = &spec->steps[spec->step_count++];
        if (read_step(r, item, step) < 0)
            return -1;
        if (step->script && !has_commands(step->script))
            return reading_refuse(r, item, "this step has no commands");
        if (!step->name && step->action == ACTION_RUN)
            step->name = reading_keep(r, text_format(r->err, "step %zu", spec->step_count));
        else if (!step->name)
            step->name = reading_keep(
                r, text_format(r->err, "%s %s", step_action_names[step->action], step->target));
        if (!step->name)
            return -1;
    }
    return 0;
}

static int read_document(struct reading *r)
{
    struct spec *spec = r->spec;
    const struct item *top = spec->document;
    spec->timeout_ms = INT64_C(600000);
    spec->hang_ms = INT64_C(60000);
    if (read_keys(r, top, "a lab file",
                  WORDS("backend", "base", "kernel", "network", "timeout", "hang", "software",
                        "nodes", "test", "namespaces")) < 0 ||
        read_duration(r, top, "timeout", &spec->timeout_ms) < 0 ||
        read_duration(r, top, "hang", &spec->hang_ms) < 0 ||
        read_base(r, item_at(top, "base")) < 0 || read_backend(r, top) < 0 ||
        read_kernel(r, item_at(top, "kernel")) < 0 || read_nodes(r, top) < 0 ||
        read_software(r, item_at(top, "software")) < 0)
        return -1;
    if (read_namespaces(r, top) < 0)
        return -1;
    strings_sort(&spec->packages);
    return read_test(r, item_at(top, "test"));
}

static int locate(struct reading *r, const char *file)
{
    struct spec *spec = r->spec;
    const char *name = path_name(file);
    const char *dot = strrchr(name, '.');
    int length = (int)(dot && name[strspn(name, ".")] && dot > name + strspn(name, ".")
                           ? (size_t)(dot - name)
                           : strlen(name));
    return (spec->file = reading_keep(r, text_format(r->err, "%s", file))) &&
                   (spec->name = reading_keep(r, text_format(r->err, "%.*s", length, name))) &&
                   (spec->path = reading_keep(r, path_from_here(file, r->err))) &&
                   (spec->dir = reading_keep(r, path_parent(spec->path, r->err)))
               ? 0
               : -1;
}

struct spec *spec_read(const char *file, const struct reporter *notices, struct error *err)
{
    AUTO(spec) spec = calloc(1, sizeof(*spec));
    struct reading r = {.spec = spec, .err = err};
    if (!spec)
        return (void)error_memory(err), NULL;
    if (locate(&r, file) < 0 ||
        file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &spec->text, err) < 0 ||
        !(spec->document = item_parse(file, &spec->text, err)))
        return NULL;
    if (item_at(spec->document, "all")) {
        AUTO(item) inventory = TAKE(spec->document);
        if (!(spec->document = tassi_translate(file, inventory, notices, err)))
            return NULL;
    }
    return read_document(&r) < 0 ? NULL : TAKE(spec);
}
