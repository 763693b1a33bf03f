#include "lab/reading.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

const char *reading_keep(struct reading *r, char *text)
{
    AUTO_FREE char *taken = text;
    struct strings *owned = &r->spec->owned;
    return taken && strings_add(owned, taken, r->err) == 0 ? owned->items[owned->count - 1] : NULL;
}

void *reading_array(struct reading *r, size_t count, size_t size)
{
    void *array = calloc(count + 1, size);
    return array ? array : ((void)error_memory(r->err), NULL);
}

size_t item_member_count(const struct item *item)
{
    if (!item || (item->kind == ITEM_TEXT && !*item->text))
        return 0;
    return item->kind == ITEM_LIST ? item->count : 1;
}

const struct item *item_member(const struct item *item, size_t i)
{
    return item->kind == ITEM_LIST ? item->children[i] : item;
}

static void add_words(struct buffer *out, const char *const *words)
{
    for (size_t i = 0; words[i]; i++)
        buffer_printf(out, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
}

int read_choice(struct reading *r, const struct item *item, const char *word, const char *what,
                const char *const *choices)
{
    for (int i = 0; choices && choices[i]; i++)
        if (strcasecmp(word, choices[i]) == 0)
            return i;
    if (!choices || !choices[0])
        return reading_refuse(r, item, "'%s' is not %s; there are none", word, what);
    const char *nearest = text_nearest(word, choices);
    if (nearest)
        return reading_refuse(r, item, "'%s' is not %s; did you mean '%s'?", word, what, nearest);
    AUTO_BUFFER all = {0};
    add_words(&all, choices);
    return reading_refuse(r, item, "'%s' is not %s; use %s", word, what, buffer_text(&all));
}

int read_keys(struct reading *r, const struct item *map, const char *what, const char *const *keys)
{
    if (map->kind != ITEM_MAP && item_member_count(map) > 0)
        return reading_refuse(r, map, "%s must be a map of keys and values", what);
    AUTO_FREE char *kind = text_format(r->err, "a key of %s", what);
    for (size_t i = 0; kind && i < map->count; i++)
        if (read_choice(r, map->children[i], map->children[i]->key, kind, keys) < 0)
            return -1;
    return kind ? 0 : -1;
}

int read_one_of(struct reading *r, const struct item *map, const char *const *keys)
{
    int found = -1;
    for (int i = 0; keys[i]; i++) {
        const struct item *item = item_at(map, keys[i]);
        if (item && found >= 0)
            return reading_refuse(r, item, "'%s' cannot go with '%s'", keys[i], keys[found]);
        found = item ? i : found;
    }
    AUTO_BUFFER all = {0};
    add_words(&all, keys);
    return found >= 0 ? found : reading_refuse(r, map, "this needs %s", buffer_text(&all));
}

static const char *expand(struct reading *r, const struct item *item)
{
    AUTO_BUFFER out = {0};
    const char *at = item->text;
    for (const char *start; (start = strstr(at, "${"));) {
        const char *end = strchr(start, '}');
        if (!end)
            return (void)reading_refuse(r, item, "'${' lacks its '}'"), NULL;
        AUTO_FREE char *name = text_format(r->err, "%.*s", (int)(end - start - 2), start + 2);
        if (!name)
            return NULL;
        char *fallback = strstr(name, ":-");
        if (fallback)
            *fallback = '\0';
        const char *value = getenv(name);
        if (!(value && *value) && !fallback)
            return (void)reading_refuse(r, item, "set the variable %s", name), NULL;
        value = value && *value ? value : fallback + 2;
        if (strings_addf(&r->spec->variables, r->err, "%s=%s", name, value) < 0)
            return NULL;
        buffer_printf(&out, "%.*s%s", (int)(start - at), at, value);
        at = end + 1;
    }
    buffer_add_text(&out, at);
    return reading_keep(r, buffer_take(&out, r->err));
}

static bool is_spelled_with(const char *text, const char *others)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == text || !strchr(others, *at)))
            return false;
    return true;
}

static const char *resolve(struct reading *r, const struct item *item, const char *text,
                           bool wants_directory)
{
    bool is_at_home = text_starts_with(text, "~/") && getenv("HOME");
    AUTO_FREE char *given = path_absolute(is_at_home ? getenv("HOME") : r->spec->dir,
                                          is_at_home ? text + 2 : text, r->err);
    if (!given)
        return NULL;
    AUTO_FREE char *path = realpath(given, NULL);
    struct stat found;
    if (!path || stat(path, &found) < 0) {
        error_fill_sys(r->err, "cannot read %s", given);
        return (void)reading_wrap(r, item), NULL;
    }
    if (wants_directory ? !S_ISDIR(found.st_mode) : !S_ISREG(found.st_mode)) {
        (void)reading_refuse(r, item, "%s is not a %s", given,
                             wants_directory ? "directory" : "file");
        return NULL;
    }
    return reading_keep(r, TAKE(path));
}

const char *read_value(struct reading *r, const struct item *item, enum value_kind kind)
{
    const char *what = item->key ? item->key : "this";
    if (item->kind != ITEM_TEXT)
        return (void)reading_refuse(r, item, "%s takes one value, not a list or a map", what), NULL;
    const char *text = kind == VALUE_TEXT ? item->text : expand(r, item);
    if (!text || kind == VALUE_TEXT)
        return text;
    if (!*text)
        return (void)reading_refuse(r, item, "%s needs a value", what), NULL;
    if (*text == '-')
        return (void)reading_refuse(r, item, "%s cannot start with '-'", what), NULL;
    if (kind == VALUE_NAME && (!is_spelled_with(text, "-_") || strlen(text) > 48)) {
        (void)reading_refuse(r, item, "'%s' is no name; use up to 48 letters, digits, - and _",
                             text);
        return NULL;
    }
    if (kind == VALUE_PACKAGE && !is_spelled_with(text, "+-.=:~"))
        return (void)reading_refuse(r, item, "'%s' is not the name of a package", text), NULL;
    return kind >= VALUE_FILE ? resolve(r, item, text, kind == VALUE_DIRECTORY) : text;
}

int read_at(struct reading *r, const struct item *map, const char *key, enum value_kind kind,
            const char **value)
{
    const struct item *item = item_at(map, key);
    return !item || (*value = read_value(r, item, kind)) ? 0 : -1;
}

int read_list(struct reading *r, const struct item *map, const char *key, enum value_kind kind,
              struct strings *values)
{
    const struct item *list = item_at(map, key);
    for (size_t i = 0; i < item_member_count(list); i++) {
        const char *value = read_value(r, item_member(list, i), kind);
        if (!value || strings_add(values, value, r->err) < 0)
            return -1;
    }
    return 0;
}

const char *read_script_file(struct reading *r, const struct item *path)
{
    const char *file = read_value(r, path, VALUE_FILE);
    AUTO_BUFFER text = {0};
    AUTO_BUFFER clean = {0};
    struct lines lines;
    if (!file || strings_add(&r->spec->inputs, file, r->err) < 0)
        return NULL;
    if (file_read(AT_FDCWD, file, LIMIT_LAB_SCRIPT_BYTES, &text, r->err) < 0 ||
        lines_begin(&lines, buffer_text(&text), text.length, r->err) < 0)
        return (void)reading_wrap(r, path), NULL;
    if (strlen(buffer_text(&text)) < text.length)
        return (void)reading_refuse(r, path, "%s is not a script; put it in a tree", file), NULL;
    const char *line;
    for (size_t length; lines_next(&lines, &line, &length);)
        buffer_printf(&clean, "%.*s\n", (int)length, line);
    buffer_add_text(&clean, "");
    return reading_keep(r, buffer_take(&clean, r->err));
}

int read_script(struct reading *r, const struct item *item, const char **script)
{
    if (!item)
        return 0;
    if (item->was_joined)
        return reading_refuse(r, item,
                              "YAML would join these lines into one command; put '|' before them, "
                              "or '>' if that is meant");
    if (item->was_bracketed)
        return reading_refuse(r, item, "YAML drops these brackets; put the command in quotes");
    if (item->kind != ITEM_MAP)
        *script = read_value(r, item, VALUE_TEXT);
    else if (read_keys(r, item, "a script", WORDS("file")) < 0 ||
             read_one_of(r, item, WORDS("file")) < 0)
        return -1;
    else
        *script = read_script_file(r, item_at(item, "file"));
    if (*script && strlen(*script) > LIMIT_LAB_SCRIPT_BYTES)
        return reading_refuse(r, item, "a script may have %s; put this one in a tree",
                              units_size(LIMIT_LAB_SCRIPT_BYTES).text);
    return *script ? 0 : -1;
}

int read_count(struct reading *r, const struct item *map, const char *key, int most, int *count)
{
    const char *text = NULL;
    int64_t number = *count;
    if (read_at(r, map, key, VALUE_WORD, &text) < 0)
        return -1;
    if (text && (!text_to_number(text, most, &number) || number == 0))
        return reading_refuse(r, item_at(map, key), "%s is '%s', not a number from 1 to %d", key,
                              text, most);
    *count = (int)number;
    return 0;
}

int read_flag(struct reading *r, const struct item *map, const char *key, bool *flag)
{
    const char *text = NULL;
    if (read_at(r, map, key, VALUE_WORD, &text) < 0)
        return -1;
    if (!text)
        return 0;
    int choice = read_choice(r, item_at(map, key), text, "a flag",
                             WORDS("true", "false", "yes", "no", "on", "off"));
    *flag = choice % 2 == 0;
    return choice < 0 ? -1 : 0;
}

int read_size(struct reading *r, const struct item *item, int64_t least, int64_t *bytes)
{
    const int64_t mib = 1 << 20;
    if (!item)
        return 0;
    const char *text = read_value(r, item, VALUE_WORD);
    if (!text)
        return -1;
    if (units_parse_size(text, bytes, r->err) < 0)
        return reading_wrap(r, item);
    if (*bytes < least || *bytes > mib << 30)
        return reading_refuse(r, item, "'%s' is not between %s and 1 PiB; write it like 512M or 2G",
                              text, units_size(least).text);
    *bytes = (*bytes + mib - 1) / mib * mib;
    return 0;
}

int read_duration(struct reading *r, const struct item *map, const char *key, int64_t *ms)
{
    const char *text = NULL;
    if (read_at(r, map, key, VALUE_WORD, &text) < 0)
        return -1;
    if (text && units_parse_duration(text, ms, r->err) < 0)
        return reading_wrap(r, item_at(map, key));
    if (text && *ms < 1000)
        return reading_refuse(r, item_at(map, key), "%s must be at least a second", key);
    return 0;
}
