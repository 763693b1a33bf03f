#include "policy/lexer.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "config/blocks.h"

extern const char alerts_inc[], backup_inc[], check_inc[], hsm_inc[], lhsm_inc[], modeguard_inc[],
    rmdir_inc[], layout_inc[], rmdir_old_inc[], tmpfs_inc[];

static const struct {
    const char *name;
    const char *text;
} shipped[] = {
    {"alerts.inc", alerts_inc}, {"backup.inc", backup_inc}, {"check.inc", check_inc},
    {"hsm.inc", hsm_inc},       {"lhsm.inc", lhsm_inc},     {"modeguard.inc", modeguard_inc},
    {"layout.inc", layout_inc}, {"rmdir.inc", rmdir_inc},   {"rmdir_old.inc", rmdir_old_inc},
    {"tmpfs.inc", tmpfs_inc},
};

struct input {
    struct lexer *lexer;
    const struct input *includer;
    int depth;
    const char *file;
    struct stat status;
    struct lines lines;
    const char *line;
    const char *at;
    const char *end;
};

static struct spot here(const struct input *input)
{
    return (struct spot){input->file, input->lines.number, (int)(input->at - input->line) + 1};
}

static bool next_line(struct input *input)
{
    size_t length;
    if (!lines_next(&input->lines, &input->line, &length))
        return false;
    input->at = input->line;
    input->end = input->line + length;
    return true;
}

static bool is_at(const struct input *input, const char *text)
{
    size_t length = strlen(text);
    return (size_t)(input->end - input->at) >= length && strncasecmp(input->at, text, length) == 0;
}

static size_t blank_length(const struct input *input)
{
    return isspace((unsigned char)*input->at) ? 1 : text_blank_length(input->at, input->end);
}

/* Moves to the next lexeme. Returns false at the end of the text. */
static bool advance(struct input *input)
{
    for (;;) {
        while (input->at < input->end && blank_length(input))
            input->at += blank_length(input);
        if (input->at < input->end && !is_at(input, "#") && !is_at(input, "//"))
            return true;
        if (!next_line(input))
            return false;
    }
}

static int read_quoted(struct input *input, struct buffer *text, struct error *err)
{
    struct spot start = here(input);
    char quote = *input->at++;
    while (input->at < input->end && *input->at != quote) {
        if (quote == '"' && *input->at == '\\' && ++input->at == input->end) {
            if (!next_line(input))
                break;
        } else {
            buffer_add(text, input->at++, 1);
        }
    }
    if (input->at == input->end)
        return spot_fail(err, start, "this quote is not closed on its line");
    input->at++;
    return buffer_check(text, err);
}

static size_t sign_length(const struct input *input)
{
    static const char *const pairs[] = {"==", "!=", "<>", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (is_at(input, pairs[i]))
            return 2;
    return strchr("(),;=<>!{}", *input->at) != NULL;
}

static int expand_variable(struct buffer *text, struct spot spot, struct error *err)
{
    const char *name = buffer_text(text);
    if (*name++ != '$' || !(isalpha((unsigned char)*name) || *name == '_') || strchr(name, '/'))
        return 0;
    const char *value = getenv(name);
    if (!value)
        return spot_fail(err, spot, "the environment variable %s is not set", name);
    buffer_truncate(text, 0);
    buffer_add_text(text, value);
    return 1;
}

static int read_word(struct input *input, struct buffer *text, struct error *err)
{
    struct spot spot = here(input);
    /* Left in a word, they would make a pattern that never matches, and so protects nothing. */
    if (is_at(input, "\u201c") || is_at(input, "\u201d") || is_at(input, "\u2018") ||
        is_at(input, "\u2019"))
        return spot_fail(err, spot, "this is a typographic quote; write \" or '");
    while (input->at < input->end && !blank_length(input) && !sign_length(input) &&
           !strchr("\"'#", *input->at))
        buffer_add(text, input->at++, 1);
    int is_variable = expand_variable(text, spot, err);
    return is_variable < 0 ? -1 : is_variable ? LEXEME_QUOTED : LEXEME_WORD;
}

/* Returns its kind. */
static int read_lexeme(struct input *input, struct buffer *text, struct error *err)
{
    size_t length = sign_length(input);
    if (length > 0) {
        buffer_add(text, input->at, length);
        input->at += length;
        return LEXEME_SIGN;
    }
    if (*input->at == '"' || *input->at == '\'')
        return read_quoted(input, text, err) < 0 ? -1 : LEXEME_QUOTED;
    return read_word(input, text, err);
}

static int append(struct lexer *lexer, int kind, const char *text, struct spot spot,
                  struct error *err)
{
    struct lexeme *lexeme = ARENA_NEW(lexer->arena, lexeme, err);
    if (!lexeme || !(lexeme->text = arena_text(lexer->arena, text, err)))
        return -1;
    lexeme->kind = (enum lexeme_kind)kind;
    lexeme->spot = spot;
    *(lexer->last ? &lexer->last->next : &lexer->first) = lexeme;
    lexer->last = lexeme;
    return 0;
}

static int read_text(struct input *input, const struct buffer *text, struct error *err);

static int fetch(struct input *input, const char *path, struct buffer *text, struct error *err)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &input->status) < 0)
        return error_sys(err, "cannot read %s", path);
    for (const struct input *above = input->includer; above; above = above->includer)
        if (above->status.st_dev == input->status.st_dev &&
            above->status.st_ino == input->status.st_ino)
            return error_set(err, ELOOP, "%s includes itself", path);
    if (file_read_fd(fd, LIMIT_CONFIG_BYTES, text, err) < 0)
        return error_wrap(err, "%s", path);
    if (!(input->file = arena_text(input->lexer->arena, path, err)))
        return -1;
    return strings_add(input->lexer->files, path, err);
}

/* Only for the usual spellings: any other missing file may have held a site's exceptions. */
static bool fetch_shipped(struct input *input, const char *written, struct buffer *text)
{
    const char *name = path_name(written);
    const char *folder = strstr(written, "includes/");
    if (name != written && (!folder || folder + strlen("includes/") != name))
        return false;
    for (size_t i = 0; i < COUNT_OF(shipped); i++) {
        if (strcmp(name, shipped[i].name) == 0) {
            input->file = shipped[i].name;
            buffer_add_text(text, shipped[i].text);
            return true;
        }
    }
    return false;
}

static int include(struct input *input, struct error *err)
{
    AUTO_BUFFER written = {0};
    AUTO_BUFFER text = {0};
    struct spot spot = here(input);
    input->at += strlen("%include");
    if (!advance(input) || !strchr("\"'", *input->at))
        return spot_fail(err, spot, "expected the name of a file, in quotes, after %%include");
    if (read_quoted(input, &written, err) < 0 || expand_variable(&written, spot, err) < 0)
        return -1;
    if (input->depth == LIMIT_POLICY_INCLUDES)
        return spot_fail(err, spot, "includes are nested more than %d deep", LIMIT_POLICY_INCLUDES);
    const char *name = buffer_text(&written);
    AUTO_FREE char *dir = path_parent(*name == '/' ? "" : input->file, err);
    AUTO_FREE char *path = dir ? path_join(dir, name, err) : NULL;
    struct input inner = {input->lexer, input, input->depth + 1, .file = NULL};
    if (!path || (fetch(&inner, path, &text, err) < 0 &&
                  (err->code != ENOENT || !fetch_shipped(&inner, name, &text))))
        return spot_wrap(err, spot);
    return read_text(&inner, &text, err);
}

static int read_text(struct input *input, const struct buffer *text, struct error *err)
{
    AUTO_BUFFER word = {0};
    if (buffer_check(text, err) < 0 ||
        blocks_begin_text(input->file, buffer_text(text), text->length, &input->lines, err) < 0)
        return -1;
    if ((input->lexer->bytes += text->length) > LIMIT_CONFIG_BYTES)
        return error_set(err, EFBIG, "%s: the policies and their includes are more than %d bytes",
                         input->file, LIMIT_CONFIG_BYTES);
    while (advance(input)) {
        if (is_at(input, "%include")) {
            if (include(input, err) < 0)
                return -1;
            continue;
        }
        struct spot spot = here(input);
        buffer_truncate(&word, 0);
        int kind = read_lexeme(input, &word, err);
        if (kind < 0 || buffer_check(&word, err) < 0 ||
            append(input->lexer, kind, buffer_text(&word), spot, err) < 0)
            return -1;
    }
    return 0;
}

int lexer_add(struct lexer *lexer, const char *file, bool is_settings, struct error *err)
{
    AUTO_BUFFER text = {0};
    struct input input = {.lexer = lexer};
    if (fetch(&input, file, &text, err) < 0 ||
        (is_settings && blocks_keep_policies(file, &text, err) < 0))
        return -1;
    return read_text(&input, &text, err);
}

const struct lexeme *lexer_finish(struct lexer *lexer, struct error *err)
{
    struct spot spot = lexer->last ? lexer->last->spot : (struct spot){"", 1, 1};
    return append(lexer, LEXEME_END, "", spot, err) < 0 ? NULL : lexer->first;
}
