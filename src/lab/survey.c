#include <string.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "lab/plan.h"

void plan_close(struct plan *plan)
{
    for (size_t i = 0; plan->origins && i < plan->shop.spec->software_count; i++) {
        buffer_free(&plan->origins[i].identity);
        buffer_free(&plan->origins[i].version);
        buffer_free(&plan->origins[i].patches);
        free(plan->origins[i].git);
    }
    if (plan->shop.cache)
        layer_cache_close(plan->shop.cache);
    json_decref(plan->shop.layers);
    json_decref(plan->inputs);
    json_decref(plan->packages);
    buffer_free(&plan->editions);
    buffer_free(&plan->kernel_version);
    strings_free(&plan->owned);
    strings_free(&plan->trees);
    free(plan->origins);
    free(plan);
}

const struct layer *plan_index(struct plan *plan, const char *type, struct buffer *hash,
                               struct error *err)
{
    const struct base *base = &plan->shop.spec->base;
    AUTO_BUFFER generation = {0};
    AUTO_FREE char *what = text_format(err, "the %s index of Debian %s", type, base->release);
    if (!what || !workshop_cache(&plan->shop, err) ||
        layer_cache_generation(plan->shop.cache, &generation, err) < 0)
        return NULL;
    const struct order order = {"index", what, debian_bash,
                                WORDS(type, base->release, base->mirror ?: "", generation.data),
                                NULL};
    const struct layer *index = workshop_get(&plan->shop, &order, err);
    return index && layer_read(index, "sha256", hash, err) == 0 ? index : NULL;
}

static int note(struct plan *plan, const char *kind, const char *name, const char *hash,
                struct error *err)
{
    const char *shown = path_below(plan->shop.spec->dir, name) ?: name;
    plan->digest = digest_words(WORDS(plan->digest.text, kind, hash));
    json_t *input =
        json_pack("{s:s, s:o, s:s}", "kind", kind, "name", json_bytes(*shown ? shown : "."),
                  strcmp(kind, "source") == 0 ? "commit" : "sha256", hash);
    return json_array_append_new(plan->inputs, input) < 0 ? error_memory(err) : 0;
}

static int note_large(struct plan *plan, const char *kind, const char *path, struct digest *digest,
                      struct error *err)
{
    if (!path)
        return 0;
    enum digest_scope scope = digest == &plan->base ? DIGEST_OWNERS : DIGEST_CONTENT;
    return workshop_digest(&plan->shop, path, scope, digest, err) < 0
               ? -1
               : note(plan, kind, path, digest->text, err);
}

static int note_files(struct plan *plan, const char *kind, const struct strings *paths,
                      struct buffer *hashes, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct digest digest;
        if (digest_path(paths->items[i], DIGEST_CONTENT, &digest, err) < 0 ||
            note(plan, kind, paths->items[i], digest.text, err) < 0)
            return -1;
        buffer_add_text(hashes, digest.text);
    }
    return buffer_check(hashes, err);
}

static const struct layer *fetch_source(struct plan *plan, const struct software *software,
                                        struct origin *origin, struct error *err)
{
    AUTO_BUFFER hash = {0};
    const char *version = software->version ?: "";
    AUTO_FREE char *what = text_format(err, "the source of %s", software->origin);
    const struct layer *index = what ? plan_index(plan, "deb-src", &hash, err) : NULL;
    if (!index)
        return NULL;
    const struct order order = {
        "source", what, debian_bash,
        WORDS(software->origin, *version ? version : hash.data, plan->shop.spec->base.mirror ?: ""),
        WORDS(index->path, software->origin, version)};
    const struct layer *layer = workshop_get(&plan->shop, &order, err);
    return layer && layer_read(layer, "commit", &origin->identity, err) == 0 &&
                   layer_read(layer, "version", &origin->version, err) == 0
               ? layer
               : NULL;
}

static const struct layer *fetch_git(struct plan *plan, const struct software *software,
                                     struct origin *origin, struct error *err)
{
    const char *version = software->version ?: "HEAD";
    AUTO_FREE char *what = text_format(err, "a clone of %s", software->name);
    AUTO_FREE char *user = text_format(err, "%u", geteuid());
    if (!what || !user)
        return NULL;
    const struct order clone = {"work", what, software_bash, WORDS(software->origin, user), NULL};
    const struct order fetch = {"commit", what, software_bash, WORDS(software->origin, version),
                                NULL};
    const struct layer *layer = workshop_get(&plan->shop, &clone, err);
    buffer_add_text(&origin->version, version);
    return layer && workshop_ask(&plan->shop, &fetch, layer, &origin->identity, err) == 0 ? layer
                                                                                          : NULL;
}

/* Hashes the values of the variables that the text names, but for those that a build is given. */
static void add_variables(struct digest *digest, const char *text)
{
    const char *const *given =
        WORDS("DESTDIR", "KERNEL_BUILD", "KERNEL_VERSION", "MAKEFLAGS", "PWD", "OLDPWD");
    while (text && (text = strchr(text, '$'))) {
        char name[128] = "";
        text += 1 + (text[1] == '{');
        bool is_input = sscanf(text, "%127[A-Za-z0-9_]", name) == 1;
        for (size_t i = 0; given[i]; i++)
            is_input &= strcmp(name, given[i]) != 0;
        const char *value = is_input ? getenv(name) : NULL;
        if (value)
            *digest = digest_words(WORDS(digest->text, name, value));
    }
}

static int note_flags(struct plan *plan, const struct software *software, struct digest *flags,
                      struct error *err)
{
    *flags = digest_words(WORDS(software->build ?: "", software->configure ?: ""));
    add_variables(flags, "$CC $CXX $CFLAGS $CPPFLAGS $CXXFLAGS $LDFLAGS $LIBS $PKG_CONFIG_PATH");
    add_variables(flags, software->build);
    add_variables(flags, software->configure);
    return note(plan, "flags", software->name, flags->text, err);
}

static int survey_software(struct plan *plan, const struct software *software,
                           struct origin *origin, struct error *err)
{
    if (software->kind == SOFTWARE_FILES)
        return note_files(plan, "package", &software->files, &origin->identity, err);
    if (software->kind == SOFTWARE_TREE) {
        struct digest digest;
        if (note_large(plan, "tree", software->origin, &digest, err) < 0)
            return -1;
        buffer_add_text(&origin->identity, digest.text);
        return buffer_check(&origin->identity, err);
    }
    const struct layer *layer =
        (software->kind == SOFTWARE_GIT ? fetch_git : fetch_source)(plan, software, origin, err);
    if (!layer || !(origin->git = path_join(layer->path, "git", err)) ||
        note(plan, "source", software->name, buffer_text(&origin->identity), err) < 0 ||
        note_flags(plan, software, &origin->flags, err) < 0)
        return -1;
    return note_files(plan, "patch", &software->patches, &origin->patches, err);
}

/* What variables and millrace-lab's own roles add to the file. */
static int note_settled(struct plan *plan, struct error *err)
{
    const struct spec *spec = plan->shop.spec;
    struct digest digest = digest_words(WORDS(MILLRACE_VERSION));
    for (size_t i = 0; i < spec->variables.count; i++)
        digest = digest_words(WORDS(digest.text, spec->variables.items[i]));
    for (size_t i = 0; i < spec->group_count; i++)
        for (size_t j = 0; j < spec->groups[i].part_count; j++)
            digest = digest_words(WORDS(digest.text, spec->groups[i].parts[j].script));
    return note(plan, "lab", "version, roles and variables", digest.text, err);
}

struct plan *plan_survey(const struct spec *spec, const char *cache_path,
                         const struct journal *journal, struct error *err)
{
    AUTO(plan) plan = calloc(1, sizeof(*plan));
    if (!plan)
        return (void)error_memory(err), NULL;
    plan->shop = (struct workshop){spec, journal, cache_path, NULL, json_array()};
    plan->inputs = json_array();
    if (!(plan->origins = calloc(spec->software_count + 1, sizeof(*plan->origins))))
        return (void)error_memory(err), NULL;
    AUTO_BUFFER scripts = {0};
    struct digest file = digest_bytes(spec->text.data, spec->text.length);
    if (!(plan->backend = backend_find(spec->backend, err)) ||
        note(plan, "file", spec->path, file.text, err) < 0 || note_settled(plan, err) < 0 ||
        note_files(plan, "script", &spec->inputs, &scripts, err) < 0 ||
        note_large(plan, "base", spec->base.path, &plan->base, err) < 0 ||
        note_large(plan, "kernel", spec->kernel.image, &plan->kernel, err) < 0 ||
        note_large(plan, "modules", spec->kernel.modules, &plan->modules, err) < 0)
        return NULL;
    for (size_t i = 0; i < spec->software_count; i++)
        if (survey_software(plan, &spec->software[i], &plan->origins[i], err) < 0)
            return (void)error_wrap(err, "%s:%d", spec->file, spec->software[i].line), NULL;
    return TAKE(plan);
}

int plan_check_sources(const struct plan *plan, const struct plan *earlier, struct error *err)
{
    const struct spec *spec = plan->shop.spec;
    for (size_t i = 0; i < spec->software_count; i++) {
        const struct origin *now = &plan->origins[i];
        const struct origin *then = &earlier->origins[i];
        if (now->git && (strcmp(buffer_text(&now->identity), buffer_text(&then->identity)) != 0 ||
                         strcmp(buffer_text(&now->patches), buffer_text(&then->patches)) != 0))
            return error_set(err, ESTALE,
                             "%s:%d: %s or its patches have changed meanwhile; start again",
                             spec->file, spec->software[i].line, spec->software[i].name);
    }
    return 0;
}
