#include "slurm/directives.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "slurm/words.h"

#define PREFIX "#PCC"

static const char *const mode_names[] = STAGE_MODE_NAMES;

/* One directive, which may go on over several lines. */
struct statement {
    struct strings paths;
    struct request request;
    bool has_mode;
};

struct parser {
    struct directives *out;
    struct lines lines;
    struct strings words;
    int first_line; /* of the statement in `words`, or 0 */
    int empty_line; /* of the first statement that says nothing */
    int component;
    size_t directive_bytes;
    bool is_all_strict;
    bool is_past_header;
    bool ignores_here_documents;
    char *normal[LIMIT_JOB_PATHS]; /* each path in a form that can be compared */
};

static void parser_free(struct parser *parser)
{
    strings_free(&parser->words);
    for (size_t i = 0; i < parser->out->count; i++)
        free(parser->normal[i]);
}

void directives_free(struct directives *directives)
{
    for (size_t i = 0; i < directives->count; i++)
        free(directives->items[i].request.path);
    free(directives->items);
    free(directives->after);
    free(directives->chdir);
    *directives = (struct directives){0};
}

static int take_paths(struct parser *parser, struct statement *statement, char *value,
                      struct error *err)
{
    for (char *rest = value; rest;) {
        const char *path = strsep(&rest, WORD_COMMA);
        if (!*path)
            return error_set(err, EINVAL,
                             "--path has an empty path; remove the stray comma or blank");
        if (strlen(path) > LIMIT_PATH_BYTES)
            return error_set(err, EINVAL, "a path may be at most %d bytes long", LIMIT_PATH_BYTES);
        if (parser->out->count + statement->paths.count == LIMIT_JOB_PATHS)
            return error_set(err, E2BIG, "a job may name at most %d paths; name their directory",
                             LIMIT_JOB_PATHS);
        if (strings_add(&statement->paths, path, err) < 0)
            return -1;
    }
    return 0;
}

static int take_mode(struct parser *parser, struct statement *statement, char *value,
                     struct error *err)
{
    static const struct {
        const char *name;
        enum stage_mode mode;
    } modes[] = {{"ro", STAGE_RO},
                 {"readonly", STAGE_RO},
                 {"rw", STAGE_RW},
                 {"readwrite", STAGE_RW},
                 {"out", STAGE_OUT}};
    if (statement->has_mode)
        return error_set(err, EINVAL, "--mode is given twice; put each mode on a line of its own");
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (strcasecmp(value, modes[i].name) == 0) {
            statement->has_mode = true;
            statement->request.mode = modes[i].mode;
            return 0;
        }
    }
    return error_set(err, EINVAL, "--mode=%s is not a mode; use ro, rw or out", word_plain(value));
}

static int take_interval(struct parser *parser, struct statement *statement, char *value,
                         struct error *err)
{
    if (statement->request.sync_every_ms > 0)
        return error_set(err, EINVAL, "--sync-every is given twice");
    if (units_parse_duration(word_plain(value), &statement->request.sync_every_ms, err) < 0)
        return error_wrap(err, "--sync-every");
    return statement->request.sync_every_ms > 0
               ? 0
               : error_set(err, EINVAL, "--sync-every must be more than 0");
}

static int take_after(struct parser *parser, struct statement *statement, char *value,
                      struct error *err)
{
    char *earlier = parser->out->after;
    parser->out->after =
        text_format(err, "%s%s%s", earlier ? earlier : "", earlier ? "," : "", word_plain(value));
    free(earlier);
    return parser->out->after ? 0 : -1;
}

static const struct option {
    const char *name;
    const char *alias;
    int (*take)(struct parser *parser, struct statement *statement, char *value, struct error *err);
    size_t flag; /* where an option without a value is set */
} options[] = {
    {"path", "p", take_paths, 0},
    {"mode", "m", take_mode, 0},
    {"sync-every", "sync_every", take_interval, 0},
    {"after", NULL, take_after, 0},
    {"recursive", "r", NULL, offsetof(struct request, recursive)},
    {"archive", NULL, NULL, offsetof(struct request, archive)},
    {"strict", NULL, NULL, offsetof(struct request, strict)},
    {"assume-unchanged", "assume_unchanged", NULL, offsetof(struct request, assume_unchanged)},
};

static const struct option *find_option(char *word, char **value, struct error *err)
{
    const char *names[COUNT_OF(options) + 1] = {0};
    if (*word != '-') {
        error_set(err, EINVAL,
                  "'%s' is not an option; write --path=PATH, and quote a path that has spaces",
                  word_plain(word));
        return NULL;
    }
    *value = word + 1 + (word[1] == '-');
    char *name = strsep(value, "=");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (strcasecmp(name, options[i].name) == 0 ||
            (options[i].alias && strcasecmp(name, options[i].alias) == 0))
            return &options[i];
        names[i] = options[i].name;
    }
    const char *nearest = text_nearest(name, names);
    if (nearest)
        error_set(err, EINVAL, "%s is not an option; did you mean --%s?", word_plain(word),
                  nearest);
    else
        error_set(err, EINVAL,
                  "%s is not an option; use --path, --mode, --recursive, --sync-every, "
                  "--assume-unchanged, --archive or --strict",
                  word_plain(word));
    return NULL;
}

static int read_options(struct parser *parser, struct statement *statement, struct error *err)
{
    for (char **word = parser->words.items; word && *word; word++) {
        char *value;
        const struct option *option = find_option(*word, &value, err);
        if (!option)
            return -1;
        if (!option->take && value)
            return error_set(err, EINVAL, "--%s takes no value", option->name);
        if (!option->take) {
            *(bool *)((char *)&statement->request + option->flag) = true;
            continue;
        }
        if (!value && word[1] && word[1][0] != '-')
            value = *++word;
        if (!value || !*value)
            return error_set(err, EINVAL, "--%s needs a value, right after its '='", option->name);
        if (option->take(parser, statement, value, err) < 0)
            return -1;
    }
    return 0;
}

/* The script itself runs in the first component. */
static int component_of(const struct parser *parser)
{
    return parser->is_past_header ? 0 : parser->component;
}

static int add_directive(struct parser *parser, const struct request *request, const char *path,
                         struct error *err)
{
    struct directives *out = parser->out;
    int component = component_of(parser);
    AUTO_FREE char *normal = path_absolute("/%d", path, err);
    if (!normal)
        return -1;
    for (size_t i = 0; i < out->count; i++) {
        const struct directive *other = &out->items[i];
        if (other->request.mode != request->mode && other->component == component &&
            strcmp(parser->normal[i], normal) == 0)
            return error_set(err, EINVAL, "%s is %s here but %s on line %d; choose one mode", path,
                             mode_names[request->mode], mode_names[other->request.mode],
                             other->line);
    }
    struct directive *grown = reallocarray(out->items, out->count + 1, sizeof(*grown));
    if (!grown)
        return error_memory(err);
    out->items = grown;
    struct directive *added = &grown[out->count];
    parser->normal[out->count++] = TAKE(normal);
    *added = (struct directive){*request, parser->first_line, component};
    /* That is a variable which nothing will expand, not a directory to make. */
    added->request.create = request->create && !strchr(path, '$');
    return text_replace(&added->request.path, path, err);
}

static void statement_free(struct statement *statement)
{
    strings_free(&statement->paths);
}

static int end_statement(struct parser *parser, struct error *err)
{
    __attribute__((cleanup(statement_free))) struct statement statement = {.request.mode =
                                                                               STAGE_RW};
    struct request *request = &statement.request;
    if (read_options(parser, &statement, err) < 0)
        return -1;
    if (statement.paths.count == 0) {
        if (statement.has_mode || request->recursive || request->assume_unchanged ||
            request->archive || request->sync_every_ms > 0)
            return error_set(err, EINVAL, "this line has no --path");
        parser->is_all_strict = parser->is_all_strict || request->strict;
        parser->empty_line = parser->empty_line ? parser->empty_line : parser->first_line;
    }
    bool is_output = request->sync_every_ms > 0 || request->archive;
    if (request->mode == STAGE_RO && is_output)
        return error_set(err, EINVAL, "--%s needs --mode=rw or --mode=out",
                         request->archive ? "archive" : "sync-every");
    if (request->mode != STAGE_RO && request->assume_unchanged)
        return error_set(err, EINVAL, "--assume-unchanged needs --mode=ro");
    /* Where rw is only lfsccm's default, a missing path is as likely a mistyped input. */
    request->create = request->mode != STAGE_RO && (statement.has_mode || is_output);
    for (size_t i = 0; i < statement.paths.count; i++)
        if (add_directive(parser, request, statement.paths.items[i], err) < 0)
            return -1;
    strings_free(&parser->words);
    parser->first_line = 0;
    return 0;
}

static bool has_prefix(const char *at, const char *end, const char *prefix)
{
    return (size_t)(end - at) >= strlen(prefix) && strncasecmp(at, prefix, strlen(prefix)) == 0;
}

/* Indented or in other case, it takes an option after the prefix to tell it from a comment. */
static bool is_directive(const char *line, const char *at, const char *end)
{
    if (!has_prefix(at, end, PREFIX))
        return false;
    const char *after = at + strlen(PREFIX);
    const char *first = text_skip_blanks(after, end);
    if (at == line && memcmp(at, PREFIX, strlen(PREFIX)) == 0 && (after == end || first > after))
        return true;
    return end - first >= 2 && first[0] == '-' &&
           (first[1] == '-' || isalpha((unsigned char)first[1]));
}

static int read_directive(struct parser *parser, const char *at, const char *end, struct error *err)
{
    bool continues;
    parser->first_line = parser->first_line ? parser->first_line : parser->lines.number;
    parser->directive_bytes += (size_t)(end - at);
    if (parser->directive_bytes > LIMIT_DIRECTIVE_BYTES)
        return error_set(err, E2BIG,
                         "the " PREFIX " lines are longer than the limit of %s together",
                         units_size(LIMIT_DIRECTIVE_BYTES).text);
    if (memmem(at, (size_t)(end - at), "capacity=", strlen("capacity=")))
        return error_set(err, EINVAL,
                         "Slurm takes 'capacity=' anywhere in this line for a request of its own; "
                         "in a path, write capacity\\=");
    const char *comment = words_split(at + strlen(PREFIX), end, &parser->words, &continues, err);
    if (!comment)
        return -1;
    if (!parser->out->doubled_line && is_directive(at, comment, end))
        parser->out->doubled_line = parser->lines.number;
    return continues ? 0 : end_statement(parser, err);
}

/* The value of -L or --LONG at *words, or NULL. */
static const char *sbatch_value(char *const *words, const char *letter, const char *name)
{
    if (strcmp(*words, name) == 0 || strcmp(*words, letter) == 0)
        return words[1];
    if (text_starts_with(*words, name) && (*words)[strlen(name)] == '=')
        return *words + strlen(name) + 1;
    return text_starts_with(*words, letter) ? *words + strlen(letter) : NULL;
}

/* Slurm is the judge of these lines, so one that makes no sense here is passed over. */
static void read_sbatch(struct parser *parser, const char *at, const char *end)
{
    AUTO_STRINGS words = {0};
    struct error ignored;
    bool continues;
    if (end - at > LIMIT_PATH_BYTES || !words_split(at, end, &words, &continues, &ignored))
        return;
    for (char **word = words.items; word && *word; word++) {
        const char *nodes = sbatch_value(word, "-N", "--nodes");
        const char *chdir = sbatch_value(word, "-D", "--chdir");
        if (strcasecmp(*word, "hetjob") == 0 || strcasecmp(*word, "packjob") == 0)
            parser->out->is_heterogeneous = ++parser->component;
        if (nodes && parser->component == 0)
            parser->out->nodes = strtol(nodes, NULL, 10);
        if (chdir && text_replace(&parser->out->chdir, chdir, &ignored) == 0)
            word_plain(parser->out->chdir);
    }
}

/* Where `letter` first stands twice, or `end`. */
static const char *find_pair(const char *at, const char *end, char letter)
{
    for (; at + 1 < end; at++)
        if (at[0] == letter && at[1] == letter)
            return at;
    return end;
}

/* A script that writes another script may hold directives that are not its own. */
static void skip_here_document(struct parser *parser, const char *at, const char *end)
{
    const char *word = find_pair(at, end, '<');
    if (parser->ignores_here_documents || word == end || find_pair(at, word, '(') < word)
        return;
    word = text_skip_blanks(word + 2 + (word + 2 < end && word[2] == '-'), end);
    word += word < end && *word && strchr("'\"\\", *word);
    size_t length = 0;
    while (word + length < end && !strchr(" \t'\";|&<>()", word[length]))
        length++;
    if (length == 0 || isdigit((unsigned char)*word))
        return;
    struct lines ahead = parser->lines;
    const char *line;
    for (size_t line_length; lines_next(&ahead, &line, &line_length);) {
        const char *start = text_skip_blanks(line, line + line_length);
        if ((size_t)(line + line_length - start) == length && memcmp(start, word, length) == 0) {
            parser->lines = ahead;
            return;
        }
    }
    /* It was none. Searching to the end for each of those would take quadratic time. */
    parser->ignores_here_documents = true;
}

static int read_line(struct parser *parser, const char *line, const char *end, struct error *err)
{
    const char *at = text_skip_blanks(line, end);
    /* Slurm stops at the first line that is neither empty nor begun by '#'. */
    if (line < end && *line != '#')
        parser->is_past_header = true;
    if (at < end && *at == '#' && is_directive(line, at, end)) {
        bool is_seen = !parser->is_past_header && (size_t)(end - line) >= strlen(PREFIX) &&
                       memcmp(line, PREFIX, strlen(PREFIX)) == 0;
        parser->out->escapes_slurm |= !is_seen && component_of(parser) == 0;
        return read_directive(parser, at, end, err);
    }
    if (parser->first_line)
        return error_set(err, EINVAL,
                         "it ends with '\\', but the next line does not start with " PREFIX);
    if (at < end && *at != '#')
        skip_here_document(parser, at, end);
    else if (!parser->is_past_header && has_prefix(at, end, "#SBATCH"))
        read_sbatch(parser, at + strlen("#SBATCH"), end);
    return 0;
}

/* Most scripts have none, and this finds that out many times faster than reading their lines. */
static const char *find_last_prefix(const char *text, size_t length)
{
    for (const char *at; (at = memrchr(text, '#', length)); length = (size_t)(at - text))
        if (has_prefix(at, text + length, PREFIX))
            return at;
    return NULL;
}

int directives_parse(const char *name, const char *text, size_t length,
                     struct directives *directives, struct error *err)
{
    __attribute__((cleanup(parser_free))) struct parser parser = {.out = directives};
    if (lines_begin(&parser.lines, text, length, err) < 0)
        return error_wrap(err, "%s", name);
    const char *last = find_last_prefix(text, length);
    const char *line;
    for (size_t size; last && lines_next(&parser.lines, &line, &size);) {
        if (read_line(&parser, line, line + size, err) < 0)
            return error_wrap(err, "%s:%d", name, parser.first_line);
        if (line > last && parser.is_past_header)
            break;
    }
    if (parser.first_line)
        return error_set(err, EINVAL, "%s:%d: it ends with '\\', but no line follows", name,
                         parser.first_line);
    if (parser.empty_line && directives->count == 0 && !directives->after)
        return error_set(err, EINVAL, "%s:%d: no " PREFIX " line has a --path", name,
                         parser.empty_line);
    for (size_t i = 0; parser.is_all_strict && i < directives->count; i++)
        directives->items[i].request.strict = true;
    return 0;
}

bool directives_write(const struct directives *directives)
{
    for (size_t i = 0; i < directives->count; i++)
        if (directives->items[i].request.mode != STAGE_RO)
            return true;
    return false;
}

bool directives_stage(const struct directives *directives)
{
    for (size_t i = 0; i < directives->count; i++)
        if (directives->items[i].component == 0)
            return true;
    return false;
}

bool directives_are_strict(const struct directives *directives)
{
    for (size_t i = 0; i < directives->count; i++)
        if (directives->items[i].request.strict && directives->items[i].component == 0)
            return true;
    return false;
}

int directives_review(const char *name, const struct directives *directives, int64_t nodes,
                      struct strings *warnings, struct error *err)
{
    if (directives->doubled_line &&
        strings_addf(warnings, err,
                     "%s:%d: the second " PREFIX " on this line begins a comment, "
                     "so its paths are not staged; give it a line of its own",
                     name, directives->doubled_line) < 0)
        return -1;
    for (size_t i = 0; i < directives->count; i++) {
        const struct directive *item = &directives->items[i];
        const char *path = item->request.path;
        if (strchr(path, '$') &&
            strings_addf(warnings, err,
                         "%s:%d: variables such as the one in %s are not expanded; "
                         "use %%u for the user, %%j for the job id, or a relative path",
                         name, item->line, path) < 0)
            return -1;
        if (item->request.mode != STAGE_RW || (nodes < 2 && !directives->is_heterogeneous))
            continue;
        error_set(err, EINVAL, "%s:%d: %s %s: " STAGE_RW_ON_SEVERAL_NODES, name, item->line, path,
                  item->request.strict ? "cannot be staged, and --strict is set"
                                       : "will stay on the shared file system");
        if (item->request.strict || strings_add(warnings, err->text, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns false if `letter` is no symbol. */
static bool look_up(const struct symbols *symbols, char letter, const char **value)
{
    static const char letters[] = "%dujxAa";
    const char *const values[] = {"%",
                                  symbols->work_dir,
                                  symbols->user,
                                  symbols->job_id,
                                  symbols->job_name,
                                  symbols->array_job_id,
                                  symbols->array_task_id};
    const char *found = letter ? strchr(letters, letter) : NULL;
    *value = found ? values[found - letters] : NULL;
    return found != NULL;
}

char *directives_expand(const char *path, const struct symbols *symbols, bool *is_complete,
                        struct error *err)
{
    AUTO_BUFFER out = {0};
    *is_complete = true;
    if (path[0] == '~' && (path[1] == '/' || !path[1]) && symbols->home) {
        buffer_add_text(&out, symbols->home);
        path++;
    }
    for (; *path; path++) {
        const char *value = NULL;
        if (*path == '%' && look_up(symbols, path[1], &value) && !value)
            *is_complete = false;
        if (value)
            buffer_add_text(&out, value);
        else
            buffer_add(&out, path, 1);
        path += value != NULL;
    }
    if (buffer_check(&out, err) < 0)
        return NULL;
    if (!symbols->work_dir && *buffer_text(&out) != '/')
        *is_complete = false;
    return path_absolute(symbols->work_dir ? symbols->work_dir : "/", buffer_text(&out), err);
}
