#include "policy/source.h"

#include <string.h>

#include "base/text.h"

enum { MOST_NAMES_LISTED = 10 };

struct arena_block {
    struct arena_block *previous;
    max_align_t bytes[];
};

void arena_free(struct arena *arena)
{
    while (arena->last) {
        struct arena_block *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
}

void *arena_take(struct arena *arena, size_t size, struct error *err)
{
    struct arena_block *block = calloc(1, sizeof(*block) + size);
    if (!block) {
        error_memory(err);
        return NULL;
    }
    block->previous = arena->last;
    arena->last = block;
    return block->bytes;
}

char *arena_text(struct arena *arena, const char *text, struct error *err)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_take(arena, size, err);
    return copy ? memcpy(copy, text, size) : NULL;
}

void source_fill_unknown(struct error *err, const char *what, const char *word,
                         const char *const *names)
{
    AUTO_BUFFER all = {0};
    size_t count = 0;
    for (; names && names[count]; count++)
        buffer_printf(&all, "%s%s",
                      count == 0         ? ""
                      : names[count + 1] ? ", "
                                         : " or ",
                      names[count]);
    const char *nearest = count > 0 ? text_nearest(word, names) : NULL;
    if (nearest)
        error_fill(err, EINVAL, "there is no %s '%s'; did you mean '%s'?", what, word, nearest);
    else if (count > 0 && count <= MOST_NAMES_LISTED)
        error_fill(err, EINVAL, "there is no %s '%s'; use %s", what, word, buffer_text(&all));
    else
        error_fill(err, EINVAL, "there is no %s '%s'", what, word);
}

int source_find(const char *word, const char *const *names)
{
    for (int i = 0; names && names[i]; i++)
        if (strcasecmp(word, names[i]) == 0)
            return i;
    return -1;
}

int source_choose(const char *what, const char *word, const char *const *names, struct error *err)
{
    int found = source_find(word, names);
    return found < 0 ? source_unknown(err, what, word, names) : found;
}

int source_switch(const char *text, bool *is_on, struct error *err)
{
    static const char *const words[] = {"no",  "yes", "false",    "true",    "0", "1",
                                        "off", "on",  "disabled", "enabled", NULL};
    int found = source_find(text, words);
    *is_on = found % 2 == 1;
    return found < 0 ? error_set(err, EINVAL, "'%s' is neither yes nor no", text) : 0;
}

int source_share(const char *text, int64_t *share, struct error *err)
{
    char *end;
    double percent = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789.") || percent > 100 ||
        (*end && strcmp(end, "%") != 0))
        return error_set(err, EINVAL, "'%s' is not a percentage from 0%% to 100%%", text);
    *share = (int64_t)(percent * WHOLE_SHARE / 100 + 0.5);
    return 0;
}
