#include <fnmatch.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "lab/reading.h"

static bool is_package_file(const char *word)
{
    return fnmatch("*.deb", word, 0) == 0 || fnmatch("*.rpm", word, 0) == 0;
}

static int read_packages(struct reading *r, const struct item *item, struct software *software)
{
    struct spec *spec = r->spec;
    const struct item *list = item_at(item, "packages");
    if (read_keys(r, item, "packages", WORDS("packages", "name", "groups")) < 0)
        return -1;
    for (size_t i = 0; i < item_member_count(list); i++) {
        const struct item *member = item_member(list, i);
        const char *word = read_value(r, member, VALUE_WORD);
        bool is_file = word && is_package_file(word);
        if (!word || !(word = read_value(r, member, is_file ? VALUE_FILE : VALUE_PACKAGE)))
            return -1;
        if (!is_file && (spec->base.kind == BASE_ROOT || spec->base.kind == BASE_IMAGE))
            return reading_refuse(r, member,
                                  "%s cannot be fetched for a base of your own; install it there, "
                                  "or name its .deb or .rpm file",
                                  word);
        if (strings_add(is_file ? &software->files : &spec->packages, word, r->err) < 0)
            return -1;
    }
    software->name = "packages";
    return 0;
}

static int read_tree(struct reading *r, const struct item *item, struct software *software)
{
    software->into = "/";
    if (read_keys(r, item, "a tree", WORDS("tree", "into", "name", "groups")) < 0 ||
        read_at(r, item, "tree", VALUE_DIRECTORY, &software->origin) < 0 ||
        read_at(r, item, "into", VALUE_WORD, &software->into) < 0)
        return -1;
    bool is_absolute = *software->into == '/';
    if (!(software->into = reading_keep(r, path_absolute("/", software->into, r->err))))
        return -1;
    if (!is_absolute || (software->into[1] && !path_is_plain(software->into + 1)))
        return reading_refuse(r, item_at(item, "into"), "into takes an absolute path without '..'");
    return 0;
}

static int read_origin(struct reading *r, const struct item *item, struct software *software)
{
    if (software->kind == SOFTWARE_SOURCE)
        return read_at(r, item, "source", VALUE_PACKAGE, &software->origin);
    if (read_at(r, item, "git", VALUE_WORD, &software->origin) < 0)
        return -1;
    /* As git itself tells an address from a path. */
    if (software->origin[strcspn(software->origin, ":/")] == ':')
        return 0;
    return read_at(r, item, "git", VALUE_DIRECTORY, &software->origin);
}

static int read_built(struct reading *r, const struct item *item, struct software *software)
{
    if (read_keys(r, item, "software that is built",
                  WORDS("git", "source", "version", "patches", "configure", "build",
                        "kernel_headers", "name", "groups")) < 0 ||
        read_origin(r, item, software) < 0 ||
        read_at(r, item, "version", VALUE_WORD, &software->version) < 0 ||
        read_list(r, item, "patches", VALUE_FILE, &software->patches) < 0 ||
        read_at(r, item, "configure", VALUE_TEXT, &software->configure) < 0 ||
        read_script(r, item_at(item, "build"), &software->build) < 0 ||
        read_flag(r, item, "kernel_headers", &software->needs_headers) < 0)
        return -1;
    if (software->build && read_one_of(r, item, WORDS("build", "configure")) < 0)
        return -1;
    return 0;
}

static int check_groups(struct reading *r, const struct item *item, struct software *software)
{
    AUTO_STRINGS known = {0};
    for (size_t i = 0; i < r->spec->group_count; i++)
        if (strings_add(&known, r->spec->groups[i].name, r->err) < 0)
            return -1;
    for (size_t i = 0; i < software->groups.count; i++) {
        int choice = read_choice(r, item_at(item, "groups"), software->groups.items[i], "a group",
                                 (const char **)known.items);
        if (choice < 0 ||
            text_replace(&software->groups.items[i], r->spec->groups[choice].name, r->err) < 0)
            return -1;
    }
    return 0;
}

static int read_one(struct reading *r, const struct item *item, struct software *software)
{
    static int (*const readers[])(struct reading *, const struct item *, struct software *) = {
        read_packages, read_tree, read_built, read_built};
    int kind = read_one_of(r, item, WORDS("packages", "tree", "git", "source"));
    if (kind < 0)
        return -1;
    software->kind = (enum software_kind)kind;
    software->line = item->line;
    if (readers[kind](r, item, software) < 0)
        return -1;
    if (software->origin)
        software->name = path_name(software->origin);
    if (read_at(r, item, "name", VALUE_WORD, &software->name) < 0 ||
        read_list(r, item, "groups", VALUE_NAME, &software->groups) < 0)
        return -1;
    return check_groups(r, item, software);
}

int read_software(struct reading *r, const struct item *list)
{
    struct spec *spec = r->spec;
    size_t count = item_member_count(list);
    if (!(spec->software = reading_array(r, count, sizeof(*spec->software))))
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct software *software = &spec->software[spec->software_count++];
        if (read_one(r, item_member(list, i), software) < 0)
            return -1;
        /* The distribution's packages are part of the base. */
        if (software->kind == SOFTWARE_FILES && software->files.count == 0) {
            strings_free(&software->groups);
            *software = (struct software){0};
            spec->software_count--;
        }
    }
    return 0;
}
