#include "config/blocks.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

struct parser {
    const char *file;
    struct lines lines;
    const char *line;
    const char *at;
    const char *end;
};

void blocks_free(struct block *block)
{
    while (block) {
        struct block *next = block->next;
        blocks_free(block->children);
        free(block->name);
        free(block->value);
        free(block);
        block = next;
    }
}

static int column(const struct parser *parser)
{
    return (int)(parser->at - parser->line) + 1;
}

static int fail(const struct parser *parser, const char *what, struct error *err)
{
    return error_set(err, EINVAL, "%s:%d:%d: %s", parser->file, parser->lines.number,
                     column(parser), what);
}

static bool at_comment(const struct parser *parser)
{
    return *parser->at == '#' ||
           (parser->end - parser->at >= 2 && memcmp(parser->at, "//", 2) == 0);
}

/* The next character that matters on this line, or '\n'. */
static char peek(struct parser *parser)
{
    parser->at = text_skip_blanks(parser->at, parser->end);
    if (parser->at == parser->end || at_comment(parser))
        return '\n';
    return *parser->at;
}

/* Moves to the next character that matters. Returns false at the end of the text. */
static bool advance(struct parser *parser)
{
    for (size_t length; peek(parser) == '\n';) {
        if (!lines_next(&parser->lines, &parser->line, &length))
            return false;
        parser->at = parser->line;
        parser->end = parser->line + length;
    }
    return true;
}

static int read_quoted(struct parser *parser, struct buffer *value, struct error *err)
{
    const char *at = parser->at + 1;
    for (; at < parser->end && *at != *parser->at; at++) {
        if (*at == '\\' && at + 1 < parser->end && (at[1] == *parser->at || at[1] == '\\'))
            at++;
        buffer_add(value, at, 1);
    }
    if (at == parser->end)
        return fail(parser, "this quote is not closed on its line", err);
    parser->at = at + 1;
    return 0;
}

/* It may hold blanks, as "10 GB" does, and "#" or "//" if no blank comes before them. */
static void read_bare(struct parser *parser, struct buffer *value)
{
    const char *start = parser->at;
    const char *stop = start;
    while (!strchr("\n;{}=", peek(parser))) {
        while (parser->at < parser->end && !strchr(";{}=", *parser->at) &&
               !text_blank_length(parser->at, parser->end))
            parser->at++;
        stop = parser->at;
    }
    buffer_add(value, start, (size_t)(stop - start));
}

static int read_value(struct parser *parser, struct block *setting, struct error *err)
{
    AUTO_BUFFER value = {0};
    char first = peek(parser);
    if (strchr("\n;{}=", first))
        return fail(parser, "expected a value after '='", err);
    if (first != '"' && first != '\'')
        read_bare(parser, &value);
    else if (read_quoted(parser, &value, err) < 0)
        return -1;
    if (!strchr("\n;}", peek(parser)))
        return fail(parser, "expected ';' or a new line after the value", err);
    return (setting->value = buffer_take(&value, err)) ? 0 : -1;
}

static int read_name(struct parser *parser, struct block *item, struct error *err)
{
    const char *start = parser->at;
    item->line = parser->lines.number;
    item->column = column(parser);
    while (parser->at < parser->end &&
           (isalnum((unsigned char)*parser->at) || *parser->at == '_' || *parser->at == '-'))
        parser->at++;
    if (parser->at == start)
        return fail(parser, "expected the name of a block or a setting", err);
    return (item->name = text_format(err, "%.*s", (int)(parser->at - start), start)) ? 0 : -1;
}

static bool is_policy_block(const char *name)
{
    const char *ending = strrchr(name, '_');
    const char *const endings[] = {"_rules", "_trigger", "_parameters"};
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (blocks_is_named(ending, endings[i]))
            return true;
    return blocks_is_named(name, "define_policy") || blocks_is_named(name, "fileclass") ||
           blocks_is_named(name, "modeguard_config");
}

/* Passes over one quoted text, word or sign of a policy, and returns its first character. */
static char skip_lexeme(struct parser *parser)
{
    char first = *parser->at++;
    if (first != '"' && first != '\'') {
        while (!strchr("{}();,=", first) && parser->at < parser->end &&
               !strchr(" \t{}();,=#\"'", *parser->at))
            parser->at++;
        return first;
    }
    while (parser->at < parser->end && *parser->at != first) {
        size_t length;
        if (*parser->at++ != '\\' || first != '"')
            continue;
        if (parser->at < parser->end) {
            parser->at++;
        } else if (lines_next(&parser->lines, &parser->line, &length)) {
            parser->at = parser->line;
            parser->end = parser->line + length;
        }
    }
    parser->at += parser->at < parser->end;
    return first;
}

static int skip_policy(struct parser *parser, struct block *item, struct error *err)
{
    bool is_include = *item->policy_start == '%';
    for (int depth = 0; advance(parser);) {
        char first = skip_lexeme(parser);
        depth += (first == '{') - (first == '}');
        item->policy_end = parser->at;
        if (is_include || (first == '}' && depth <= 0))
            return 0;
    }
    return error_set(err, EINVAL, "%s:%d:%d: block '%s' is not closed; add a '}'", parser->file,
                     item->line, item->column, item->name);
}

static int read_children(struct parser *parser, struct block *block, int depth, struct error *err);

static int read_item(struct parser *parser, struct block *item, int depth, struct error *err)
{
    const char *start = parser->at;
    bool is_include = depth == 0 && parser->end - start >= 8 && memcmp(start, "%include", 8) == 0;
    parser->at += is_include;
    if (read_name(parser, item, err) < 0)
        return -1;
    if (is_include || (depth == 0 && is_policy_block(item->name))) {
        item->policy_start = start;
        return skip_policy(parser, item, err);
    }
    if (peek(parser) == '=') {
        parser->at++;
        return read_value(parser, item, err);
    }
    if (!advance(parser) || *parser->at != '{')
        return error_set(err, EINVAL, "%s:%d:%d: expected '=' or '{' after '%s'", parser->file,
                         item->line, item->column, item->name);
    if (depth == LIMIT_CONFIG_DEPTH)
        return fail(parser, "blocks are nested too deeply", err);
    parser->at++;
    return read_children(parser, item, depth + 1, err);
}

static int read_children(struct parser *parser, struct block *block, int depth, struct error *err)
{
    struct block **tail = &block->children;
    while (advance(parser)) {
        if (*parser->at == ';') {
            parser->at++;
        } else if (*parser->at == '}') {
            if (depth == 0)
                return fail(parser, "this '}' closes no block", err);
            parser->at++;
            return 0;
        } else {
            if (!(*tail = calloc(1, sizeof(**tail))))
                return error_memory(err);
            if (read_item(parser, *tail, depth, err) < 0)
                return -1;
            tail = &(*tail)->next;
        }
    }
    if (depth > 0)
        return error_set(err, EINVAL, "%s:%d:%d: block '%s' is not closed; add a '}'", parser->file,
                         block->line, block->column, block->name);
    return 0;
}

int blocks_begin_text(const char *file, const char *text, size_t length, struct lines *lines,
                      struct error *err)
{
    if (lines_begin(lines, text, length, err) < 0)
        return error_wrap(err, "%s", file);
    if (memchr(text, '\0', length))
        return error_set(err, EINVAL, "%s: it holds a NUL byte, so it is not a text file", file);
    return 0;
}

static int read_root(const char *file, const char *text, size_t length, struct block *root,
                     struct error *err)
{
    struct parser parser = {.file = file, .line = text, .at = text, .end = text};
    if (blocks_begin_text(file, text, length, &parser.lines, err) < 0)
        return -1;
    return read_children(&parser, root, 0, err);
}

struct block *blocks_parse(const char *file, const char *text, size_t length, struct error *err)
{
    AUTO(block) root = calloc(1, sizeof(*root));
    if (!root) {
        error_memory(err);
        return NULL;
    }
    return read_root(file, text, length, root, err) < 0 ? NULL : TAKE(root);
}

int blocks_keep_policies(const char *file, struct buffer *text, struct error *err)
{
    AUTO(block) root = blocks_parse(file, buffer_text(text), text->length, err);
    if (!root)
        return -1;
    const struct block *next = root->children;
    for (size_t i = 0; i < text->length; i++) {
        char *at = text->data + i;
        while (next && (!next->policy_end || next->policy_end <= at))
            next = next->next;
        if ((!next || at < next->policy_start) && *at != '\n' && *at != '\r')
            *at = ' ';
    }
    return 0;
}

bool blocks_is_named(const char *written, const char *name)
{
    for (; *written && *name; written++, name++)
        if ((*written == '-' ? '_' : tolower((unsigned char)*written)) != *name)
            return false;
    return *written == *name;
}
