/* Reads a block by its table, and the plain kinds of value. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/loader.h"

enum { MOST_SETTINGS = 40 };

int settings_note_unused(struct loader *loader, const char *name, struct error *err)
{
    if (source_find(name, (const char *const *)loader->unused.items) >= 0)
        return 0;
    return strings_add(&loader->unused, name, err);
}

char *settings_fold(struct loader *loader, const char *name, struct error *err)
{
    char *folded = arena_text(loader->arena, name, err);
    for (char *at = folded; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return folded;
}

static int check_form(const struct statement *statement, unsigned form, struct error *err)
{
    const char *name = statement->name;
    unsigned found = statement->value ? FORM_VALUE : statement->term ? FORM_TERM : FORM_BLOCK;
    if (statement->arguments && !(form & FORM_ARGUMENTS))
        return error_set(err, EINVAL, "the value of '%s' takes nothing in parentheses", name);
    if (form & found)
        return 0;
    if (form & FORM_TERM)
        return error_set(err, EINVAL, "'%s' holds a condition, such as %s { size == 0 }", name,
                         name);
    return error_set(err, EINVAL, "'%s' is written %s %s", name, name,
                     form & FORM_VALUE ? "= VALUE;" : "{ NAME = VALUE; }");
}

static int read_one(struct loader *loader, const struct statement *statement,
                    const struct block_setting *setting, void *record, struct error *err)
{
    if (!setting->read)
        return settings_note_unused(loader, setting->name, err);
    if (check_form(statement, setting->form, err) < 0)
        return spot_wrap(err, statement->spot);
    if (setting->read(loader, statement, (char *)record + setting->offset, err) >= 0)
        return 0;
    return statement->value ? spot_wrap(err, statement->value->spot) : -1;
}

int settings_read(struct loader *loader, const struct statement *block,
                  const struct block_setting *settings, void *record, struct error *err)
{
    const char *names[MOST_SETTINGS + 1] = {0};
    int lines[MOST_SETTINGS] = {0};
    for (size_t i = 0; i < MOST_SETTINGS && settings[i].name; i++)
        names[i] = settings[i].name;
    for (const struct statement *at = block->children; at; at = at->next) {
        int i = source_choose("setting", at->name, names, err);
        if (i < 0)
            return spot_wrap(err, at->spot);
        if (lines[i] && !(settings[i].form & FORM_REPEATS))
            return spot_fail(err, at->spot, "'%s' is already set on line %d", at->name, lines[i]);
        lines[i] = at->spot.line;
        if (read_one(loader, at, &settings[i], record, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < MOST_SETTINGS && names[i]; i++)
        if ((settings[i].form & FORM_REQUIRED) && !lines[i])
            return spot_fail(err, block->spot, "block '%s' needs '%s'", block->name, names[i]);
    return 0;
}

int setting_size(struct loader *loader, const struct statement *statement, void *slot,
                 struct error *err)
{
    return units_parse_size(statement->value->text, slot, err);
}

int setting_duration(struct loader *loader, const struct statement *statement, void *slot,
                     struct error *err)
{
    return units_parse_duration(statement->value->text, slot, err);
}

int settings_parse_count(const char *text, int64_t *count, struct error *err)
{
    static const char *const endings[] = {"", "k", "m", "g", "t", NULL};
    char digits[20];
    size_t length = strspn(text, "0123456789");
    int power = source_find(text + length, endings);
    int64_t factor = 1;
    for (int i = 0; i < power; i++)
        factor *= 1000;
    snprintf(digits, sizeof(digits), "%.*s", (int)length, text);
    if (power < 0 || length >= sizeof(digits) ||
        !text_to_number(digits, INT64_MAX / 2 / factor, count))
        return error_set(err, EINVAL, "'%s' is not a count; write it like 500 or 10k", text);
    *count *= factor;
    return 0;
}

int setting_count(struct loader *loader, const struct statement *statement, void *slot,
                  struct error *err)
{
    return settings_parse_count(statement->value->text, slot, err);
}

int setting_share(struct loader *loader, const struct statement *statement, void *slot,
                  struct error *err)
{
    return source_share(statement->value->text, slot, err);
}

int setting_mask(struct loader *loader, const struct statement *statement, void *slot,
                 struct error *err)
{
    const char *text = statement->value->text;
    long mask = strtol(text, NULL, 8);
    if (!*text || text[strspn(text, "01234567")] || mask > 07777)
        return error_set(err, EINVAL, "'%s' is not a mode in octal, such as 0002", text);
    *(int64_t *)slot = mask;
    return 0;
}

int setting_switch(struct loader *loader, const struct statement *statement, void *slot,
                   struct error *err)
{
    return source_switch(statement->value->text, slot, err);
}

int setting_parameters(struct loader *loader, const struct statement *statement, void *slot,
                       struct error *err)
{
    struct parameter **tail = slot;
    while (*tail)
        tail = &(*tail)->next;
    for (const struct statement *at = statement->children; at; at = at->next) {
        if (check_form(at, FORM_VALUE, err) < 0)
            return spot_wrap(err, at->spot);
        if (!(*tail = ARENA_NEW(loader->arena, parameter, err)))
            return -1;
        **tail = (struct parameter){at->name, at->value->text, at->value->spot, NULL};
        tail = &(*tail)->next;
    }
    return 0;
}
