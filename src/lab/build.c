#include <string.h>

#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/plan.h"

static const char *keep_path(struct plan *plan, const struct layer *layer, const char *name,
                             struct error *err)
{
    if (!layer || strings_addf(&plan->owned, err, "%s/%s", layer->path, name) < 0)
        return NULL;
    return plan->owned.items[plan->owned.count - 1];
}

/* A layer that the nodes are made of. */
static const struct layer *get_part(struct plan *plan, const struct order *order, struct error *err)
{
    const struct layer *layer = workshop_get(&plan->shop, order, err);
    if (!layer)
        return NULL;
    buffer_printf(&plan->editions, "%s %s\n", layer->path, layer->edition);
    AUTO_FREE char *list = path_join(layer->path, "packages", err);
    AUTO_BUFFER text = {0};
    if (list && file_read(AT_FDCWD, list, LIMIT_CONFIG_BYTES, &text, err) == 0) {
        char *rest = text.data;
        for (const char *line; (line = strsep(&rest, "\n")) && *line;)
            json_array_append_new(plan->packages, json_bytes(line));
    }
    return layer;
}

static int add_all(struct strings *to, const char *const *words, struct error *err)
{
    for (; words && *words; words++)
        if (strings_add(to, *words, err) < 0)
            return -1;
    return 0;
}

static const struct layer *build_debian(struct plan *plan, const char *kind, struct error *err)
{
    const struct spec *spec = plan->shop.spec;
    const char *const *packages = (const char *const *)spec->packages.items;
    const char *way = spec->base.unpack_only ? "unpack" : "install";
    AUTO_BUFFER hash = {0};
    AUTO_BUFFER what = {0};
    AUTO_STRINGS arguments = {0};
    const struct layer *index = plan_index(plan, "deb", &hash, err);
    if (!index || add_all(&arguments, WORDS(way, index->path), err) < 0 ||
        add_all(&arguments, packages, err) < 0)
        return NULL;
    buffer_printf(&what, "Debian %s", spec->base.release);
    for (size_t i = 0; i < spec->packages.count; i++)
        buffer_printf(&what, "%s%s", i ? ", " : " with ", packages[i]);
    if (buffer_check(&what, err) < 0)
        return NULL;
    const struct order order = {kind, what.data, debian_bash, WORDS(way, hash.data, what.data),
                                (const char *const *)arguments.items};
    return get_part(plan, &order, err);
}

static int use_own_image(struct plan *plan, const char *path, struct error *err)
{
    char magic[4];
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, magic, sizeof(magic)) < 0)
        return error_sys(err, "cannot read %s", path);
    if (lseek(fd, 0, SEEK_END) < 1 << 16)
        return error_set(err, EINVAL, "%s is too small to be a disk image", path);
    plan->image.disk = path;
    plan->image.disk_format = memcmp(magic, "QFI\xfb", sizeof(magic)) == 0 ? "qcow2" : "raw";
    buffer_printf(&plan->editions, "%s %s\n", path, plan->base.text);
    return 0;
}

static int build_base(struct plan *plan, struct error *err)
{
    const struct base *base = &plan->shop.spec->base;
    struct image *image = &plan->image;
    if (!plan->backend->boots) {
        image->root = base->kind == BASE_DEBIAN
                          ? keep_path(plan, build_debian(plan, "root", err), "private/root", err)
                          : base->path ?: "/";
        return image->root ? 0 : -1;
    }
    if (base->kind == BASE_IMAGE)
        return use_own_image(plan, base->path, err);
    const struct order own = {"disk", base->path, debian_bash, WORDS(plan->base.text),
                              WORDS("copy", base->path)};
    image->disk_format = "raw";
    image->disk =
        keep_path(plan, base->path ? get_part(plan, &own, err) : build_debian(plan, "disk", err),
                  "root.img", err);
    return image->disk ? 0 : -1;
}

static const struct layer *build_kernel(struct plan *plan, struct error *err)
{
    const struct kernel *kernel = &plan->shop.spec->kernel;
    if (!kernel->package) {
        const struct order order = {
            "kernel", kernel->image, debian_bash,
            WORDS(plan->kernel.text, plan->modules.text, path_name(kernel->modules)),
            WORDS("own", kernel->image, kernel->modules)};
        return get_part(plan, &order, err);
    }
    AUTO_BUFFER hash = {0};
    const struct layer *index = plan_index(plan, "deb", &hash, err);
    if (!index)
        return NULL;
    const struct order order = {"kernel", kernel->package, debian_bash,
                                WORDS(hash.data, kernel->package),
                                WORDS("package", index->path, kernel->package)};
    return get_part(plan, &order, err);
}

static int build_boot(struct plan *plan, const struct layer *kernel, struct error *err)
{
    struct digest digest;
    AUTO_FREE char *agent = process_find_own("millrace-lab-agent", MILLRACE_LIBDIR, err);
    if (!agent || digest_path(agent, DIGEST_CONTENT, &digest, err) < 0 ||
        layer_read(kernel, "version", &plan->kernel_version, err) < 0)
        return -1;
    const struct order order = {"boot", "an initial RAM disk", debian_bash,
                                WORDS(kernel->name, digest.text), WORDS(kernel->path, agent)};
    const struct layer *boot = get_part(plan, &order, err);
    plan->image.kernel = boot ? boot->path : NULL;
    return boot ? 0 : -1;
}

static const char *find_headers(struct plan *plan, struct error *err)
{
    const struct kernel *kernel = &plan->shop.spec->kernel;
    const char *version = buffer_text(&plan->kernel_version);
    if (!plan->backend->boots)
        return (void)error_set(err, EINVAL, "kernel_headers needs nodes that boot a kernel"), NULL;
    if (!kernel->package)
        return keep_path(plan, &(struct layer){.path = (char *)kernel->modules}, "build", err);
    AUTO_BUFFER hash = {0};
    const struct layer *index = plan_index(plan, "deb", &hash, err);
    if (!index)
        return NULL;
    /* Their Makefile has its own path in it. */
    const struct order order = {"headers", "the kernel's headers", debian_bash,
                                WORDS(hash.data, version, plan->shop.cache->path),
                                WORDS(index->path, version)};
    return keep_path(plan, workshop_get(&plan->shop, &order, err), "build", err);
}

/* All that a build depends on but its source. */
static struct digest digest_conditions(const struct software *software, const struct origin *origin,
                                       const char *kernel)
{
    struct error ignored;
    struct digest host = {""};
    digest_path("/etc/os-release", DIGEST_CONTENT, &host, &ignored);
    return digest_words(
        WORDS(origin->flags.text, software->needs_headers ? "headers" : "", kernel, host.text));
}

static const struct layer *build_source(struct plan *plan, size_t i, const char *kernel,
                                        bool with_patches, struct error *err)
{
    const struct software *software = &plan->shop.spec->software[i];
    const struct origin *origin = &plan->origins[i];
    const char *commit = buffer_text(&origin->identity);
    const char *patches = with_patches ? buffer_text(&origin->patches) : "";
    const char *headers = software->needs_headers ? find_headers(plan, err) : "";
    struct digest conditions = digest_conditions(software, origin, kernel);
    AUTO_FREE char *what = text_format(err, "%s %s%s", software->name,
                                       buffer_text(&origin->version), *patches ? ", patched" : "");
    AUTO_FREE char *area_what = text_format(err, "a work area for %s", software->name);
    AUTO_FREE char *owner = text_format(err, "%u %s", geteuid(), software->version ?: "");
    if (!headers || !what || !area_what || !owner)
        return NULL;
    const struct order area_order = {"work", area_what, software_bash,
                                     WORDS(origin->git, owner, conditions.text, headers), NULL};
    const struct layer *area = NULL;
    AUTO_STRINGS arguments = {0};
    if (layer_cache_is_writable(plan->shop.cache) &&
        !(area = workshop_get(&plan->shop, &area_order, err)))
        return NULL;
    if (add_all(&arguments,
                WORDS(area ? area->path : "", buffer_text(&plan->kernel_version), headers,
                      software->build ?: "", software->configure ?: "", origin->git, commit),
                err) < 0 ||
        (*patches && add_all(&arguments, (const char *const *)software->patches.items, err) < 0))
        return NULL;
    const struct order order = {"build", what, software_bash,
                                WORDS(commit, patches, conditions.text),
                                (const char *const *)arguments.items};
    return get_part(plan, &order, err);
}

static const char *build_software(struct plan *plan, size_t i, const char *kernel,
                                  bool with_patches, struct error *err)
{
    const struct software *software = &plan->shop.spec->software[i];
    const char *identity = buffer_text(&plan->origins[i].identity);
    if (software->kind == SOFTWARE_GIT || software->kind == SOFTWARE_SOURCE)
        return keep_path(plan, build_source(plan, i, kernel, with_patches, err), "tree", err);
    if (software->kind == SOFTWARE_FILES) {
        const struct order order = {"packages", software->name, software_bash, WORDS(identity),
                                    (const char *const *)software->files.items};
        return keep_path(plan, get_part(plan, &order, err), "tree", err);
    }
    if (strcmp(software->into, "/") == 0) {
        buffer_printf(&plan->editions, "%s\n", identity);
        return software->origin;
    }
    const struct order order = {"tree", software->name, software_bash,
                                WORDS(identity, software->into),
                                WORDS(software->origin, software->into)};
    return keep_path(plan, get_part(plan, &order, err), "tree", err);
}

int plan_build(struct plan *plan, bool with_patches, struct error *err)
{
    const struct spec *spec = plan->shop.spec;
    const struct layer *kernel = NULL;
    json_decref(plan->packages);
    plan->packages = json_array();
    plan->image = (struct image){0};
    buffer_free(&plan->editions);
    buffer_free(&plan->kernel_version);
    strings_free(&plan->trees);
    if (build_base(plan, err) < 0 ||
        (plan->backend->boots &&
         (!(kernel = build_kernel(plan, err)) || build_boot(plan, kernel, err) < 0)))
        return -1;
    for (size_t i = 0; i < spec->software_count; i++) {
        const char *tree = build_software(plan, i, kernel ? kernel->name : "", with_patches, err);
        if (!tree || strings_add(&plan->trees, tree, err) < 0)
            return error_wrap(err, "%s:%d", spec->file, spec->software[i].line);
    }
    plan->image.trees = (const char *const *)plan->trees.items;
    return buffer_check(&plan->editions, err);
}
