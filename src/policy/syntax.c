#include "policy/syntax.h"

#include <ctype.h>
#include <string.h>

struct parser {
    const struct lexeme *at;
    struct arena *arena;
    const struct reporter *warnings;
};

static bool is_sign(const struct lexeme *lexeme, const char *sign)
{
    return lexeme->kind == LEXEME_SIGN && strcmp(lexeme->text, sign) == 0;
}

static bool is_word(const struct lexeme *lexeme, const char *word)
{
    return lexeme->kind == LEXEME_WORD && strcasecmp(lexeme->text, word) == 0;
}

static bool is_name(const struct lexeme *lexeme)
{
    for (const char *at = lexeme->text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_.-", *at))
            return false;
    return lexeme->kind == LEXEME_WORD;
}

static bool is_value(const struct lexeme *lexeme)
{
    return lexeme->kind == LEXEME_WORD || lexeme->kind == LEXEME_QUOTED;
}

static bool is_comparison(const struct lexeme *lexeme)
{
    static const char *const signs[] = {"==", "!=", "<>", "<", "<=", ">", ">=", NULL};
    return lexeme->kind == LEXEME_SIGN && source_find(lexeme->text, signs) >= 0;
}

/* The kind of term that this operator makes, or -1. */
static int joiner(const struct lexeme *lexeme)
{
    if (is_word(lexeme, "and") || is_word(lexeme, "inter"))
        return TERM_ALL;
    return is_word(lexeme, "or") || is_word(lexeme, "union") ? TERM_ANY : -1;
}

static const struct lexeme *take(struct parser *parser)
{
    const struct lexeme *taken = parser->at;
    parser->at = taken->next ? taken->next : taken;
    return taken;
}

static bool take_sign(struct parser *parser, const char *sign)
{
    return is_sign(parser->at, sign) && take(parser);
}

static int expected(const struct parser *parser, const char *what, struct error *err)
{
    if (parser->at->kind == LEXEME_END)
        return spot_fail(err, parser->at->spot, "expected %s after this, where the file ends",
                         what);
    return spot_fail(err, parser->at->spot, "expected %s, not '%s'", what, parser->at->text);
}

static int read_term(struct parser *parser, struct term *term, int depth, struct error *err);

static int read_test(struct parser *parser, struct term *term, struct error *err)
{
    if (!is_name(parser->at) || joiner(parser->at) >= 0)
        return expected(parser, "a comparison or a file class", err);
    term->name = take(parser);
    term->kind = is_comparison(parser->at) ? TERM_COMPARISON : TERM_CLASS;
    if (is_sign(parser->at, "="))
        return spot_fail(err, parser->at->spot, "a comparison is written '==', not '='");
    if (term->kind == TERM_CLASS)
        return 0;
    term->sign = take(parser);
    if (!is_value(parser->at))
        return expected(parser, "a value", err);
    term->value = take(parser);
    return 0;
}

static bool is_of_classes(const struct lexeme *lexeme)
{
    while (is_word(lexeme, "not") || is_sign(lexeme, "("))
        lexeme = lexeme->next;
    return !lexeme->next || !is_comparison(lexeme->next);
}

static int read_operand(struct parser *parser, struct term *term, int depth, struct error *err)
{
    if (depth > LIMIT_POLICY_NESTING)
        return spot_fail(err, parser->at->spot, "this is nested more than %d deep",
                         LIMIT_POLICY_NESTING);
    if (take_sign(parser, "(")) {
        if (read_term(parser, term, depth + 1, err) < 0)
            return -1;
        return take_sign(parser, ")") ? 0 : expected(parser, "')', 'and' or 'or'", err);
    }
    if (!is_word(parser->at, "not"))
        return read_test(parser, term, err);
    const struct lexeme *word = take(parser);
    term->kind = TERM_NOT;
    if (!(term->parts = ARENA_NEW(parser->arena, term, err)))
        return -1;
    if (!is_of_classes(parser->at))
        return read_operand(parser, term->parts, depth + 1, err);
    if (is_name(parser->at) && joiner(parser->at->next) >= 0)
        spot_warn(parser->warnings, word->spot,
                  "this 'not' covers all the classes that follow it; add parentheses to say so");
    return read_term(parser, term->parts, depth + 1, err);
}

/* Makes `term` the first part of a new one, which takes its place. */
static int wrap(struct parser *parser, struct term *term, int kind, struct error *err)
{
    struct term *first = ARENA_NEW(parser->arena, term, err);
    if (!first)
        return -1;
    *first = *term;
    *term = (struct term){.kind = (enum term_kind)kind, .parts = first};
    return 0;
}

static int read_term(struct parser *parser, struct term *term, int depth, struct error *err)
{
    if (read_operand(parser, term, depth, err) < 0)
        return -1;
    const struct lexeme *before = NULL;
    for (struct term *last = term; joiner(parser->at) >= 0; last = last->next) {
        const struct lexeme *word = take(parser);
        if (!before || joiner(before) != joiner(word)) {
            if (before)
                spot_warn(parser->warnings, word->spot,
                          "'a %s b %s c' means 'a %s (b %s c)'; add parentheses to say so",
                          before->text, word->text, before->text, word->text);
            if (wrap(parser, last, joiner(word), err) < 0)
                return -1;
            last = last->parts;
            depth++;
        }
        before = word;
        if (!(last->next = ARENA_NEW(parser->arena, term, err)) ||
            read_operand(parser, last->next, depth, err) < 0)
            return -1;
    }
    return 0;
}

static int read_arguments(struct parser *parser, struct statement *setting, struct error *err)
{
    size_t count = 1;
    for (const struct lexeme *at = parser->at; is_value(at) && is_sign(at->next, ","); count++)
        at = at->next->next;
    if (!(setting->arguments = arena_take(parser->arena, (count + 1) * sizeof(char *), err)))
        return -1;
    do {
        if (!is_value(parser->at))
            return expected(parser, "a value", err);
        setting->arguments[setting->argument_count++] = take(parser)->text;
    } while (take_sign(parser, ","));
    return take_sign(parser, ")") ? 0 : expected(parser, "',' or ')'", err);
}

static int read_setting(struct parser *parser, struct statement *setting, struct error *err)
{
    if (!is_value(parser->at))
        return expected(parser, "a value", err);
    setting->value = take(parser);
    if (take_sign(parser, "(") && read_arguments(parser, setting, err) < 0)
        return -1;
    if (take_sign(parser, ";"))
        return 0;
    if (joiner(parser->at) >= 0)
        return spot_fail(err, setting->spot, "a comparison is written '==', not '='");
    return spot_fail(err, setting->value->spot, "expected ';' after the value of '%s'",
                     setting->name);
}

static bool is_at_term(const struct lexeme *first)
{
    if (is_sign(first, "(") || is_word(first, "not"))
        return true;
    return is_name(first) &&
           (is_comparison(first->next) || is_sign(first->next, "}") || joiner(first->next) >= 0);
}

static int read_statements(struct parser *parser, struct statement *block, int depth,
                           struct error *err);

static int read_block(struct parser *parser, struct statement *block, int depth, struct error *err)
{
    if (is_name(parser->at) || parser->at->kind == LEXEME_QUOTED)
        block->label = take(parser);
    if (!take_sign(parser, "{"))
        return expected(parser, block->label || depth == 0 ? "'{'" : "'=' or '{'", err);
    if (depth == LIMIT_CONFIG_DEPTH)
        return spot_fail(err, block->spot, "blocks are nested too deeply");
    if (depth == 0 || !is_at_term(parser->at)) {
        if (read_statements(parser, block, depth + 1, err) < 0)
            return -1;
    } else if (!(block->term = ARENA_NEW(parser->arena, term, err)) ||
               read_term(parser, block->term, 0, err) < 0) {
        return -1;
    }
    if (parser->at->kind == LEXEME_END)
        return spot_fail(err, block->spot, "block '%s' is not closed; add a '}'", block->name);
    return take_sign(parser, "}") ? 0 : expected(parser, "'and', 'or' or '}'", err);
}

static int read_statements(struct parser *parser, struct statement *block, int depth,
                           struct error *err)
{
    struct statement **tail = &block->children;
    while (parser->at->kind != LEXEME_END && !is_sign(parser->at, "}")) {
        if (take_sign(parser, ";"))
            continue;
        if (!is_name(parser->at))
            return expected(parser, "the name of a block or a setting", err);
        struct statement *statement = *tail = ARENA_NEW(parser->arena, statement, err);
        if (!statement)
            return -1;
        tail = &statement->next;
        statement->spot = parser->at->spot;
        statement->name = take(parser)->text;
        if ((depth > 0 && take_sign(parser, "=") ? read_setting(parser, statement, err)
                                                 : read_block(parser, statement, depth, err)) < 0)
            return -1;
    }
    return 0;
}

const struct statement *syntax_parse(const struct lexeme *first, struct arena *arena,
                                     const struct reporter *warnings, struct error *err)
{
    struct parser parser = {first, arena, warnings};
    struct statement *root = ARENA_NEW(arena, statement, err);
    if (!root || read_statements(&parser, root, 0, err) < 0)
        return NULL;
    if (parser.at->kind == LEXEME_END)
        return root;
    spot_fail(err, parser.at->spot, "this '}' closes no block");
    return NULL;
}
