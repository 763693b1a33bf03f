#include "policy/template.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

const char *const placeholder_names[] = {
    "fsroot",   "fspath",   "fsname",    "cfg",        "policy", "path",
    "fullpath", "safepath", "relpath",   "name",       "fid",    "parent_fid",
    "ost_pool", "rule",     "fileclass", "archive_id", "output", NULL};

static bool is_escape(const char *at, char quote)
{
    return *at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1])));
}

int template_split(const char *command, struct strings *words, struct error *err)
{
    for (const char *at = command; *(at += strspn(at, " \t"));) {
        AUTO_BUFFER word = {0};
        char quote = '\0';
        for (; *at && (quote || !isblank((unsigned char)*at)); at++) {
            if (is_escape(at, quote))
                buffer_add(&word, ++at, 1);
            else if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? '\0' : *at);
            else
                buffer_add(&word, at, 1);
        }
        if (quote)
            return error_set(err, EINVAL, "the quote %c in this command is not closed", quote);
        if (buffer_check(&word, err) < 0 || strings_add(words, buffer_text(&word), err) < 0)
            return -1;
    }
    return 0;
}

/* The length of the name of the placeholder at `at`, or 0. */
static size_t name_length(const char *text, const char *at)
{
    if (*at != '{' || (at > text && at[-1] == '$') || !isalpha((unsigned char)at[1]))
        return 0;
    size_t length = 1;
    while (isalnum((unsigned char)at[length]) || (at[length] && strchr("_.-", at[length])))
        length++;
    return at[length] == '}' ? length - 1 : 0;
}

int template_fill(const char *text, template_lookup *look_up, void *context, struct buffer *out,
                  struct error *err)
{
    for (const char *at = text; *at; at++) {
        size_t length = name_length(text, at);
        if (length == 0) {
            buffer_add(out, at, 1);
            continue;
        }
        AUTO_FREE char *name = text_format(err, "%.*s", (int)length, at + 1);
        if (!name || look_up(context, name, out, err) < 0)
            return -1;
        at += length + 1;
    }
    return buffer_check(out, err);
}
