/* The grammar of find's expressions. From loosest to tightest: ",", -o, -a, "!". */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmd/find.h"

enum { DAY = 86400 };

struct parser {
    char **at;
    struct find_plan *plan;
    int nesting;
    bool has_action;
    bool has_own_output;
    find_number origin; /* of ages */
    reg_syntax_t syntax;
};

enum argument {
    NONE,
    PATTERN,
    REGEX,
    COUNT,
    SIZE,
    DAYS,
    MINUTES,
    OWNER,
    SET,
    MODE,
    NEWER,
    SAME_FILE,
    FORMAT,
    MIN_DEPTH,
    MAX_DEPTH,
    REGEX_TYPE,
    OSTS,
};

static const struct primary {
    const char *name;
    enum find_kind kind;
    enum argument argument;
    enum find_field field;
    bool ignores_case;
} primaries[] = {
    {"-name", FIND_GLOB, PATTERN, FIND_NAME, false},
    {"-iname", FIND_GLOB, PATTERN, FIND_NAME, true},
    {"-path", FIND_GLOB, PATTERN, FIND_PATH, false},
    {"-ipath", FIND_GLOB, PATTERN, FIND_PATH, true},
    {"-wholename", FIND_GLOB, PATTERN, FIND_PATH, false},
    {"-iwholename", FIND_GLOB, PATTERN, FIND_PATH, true},
    {"-lname", FIND_GLOB, PATTERN, FIND_TARGET, false},
    {"-ilname", FIND_GLOB, PATTERN, FIND_TARGET, true},
    {"-regex", FIND_REGEX, REGEX, FIND_PATH, false},
    {"-iregex", FIND_REGEX, REGEX, FIND_PATH, true},
    {"-type", FIND_SET, SET, .field = FIND_TYPE},
    {"-state", FIND_SET, SET, .field = FIND_STATE},
    {"-size", FIND_RANGE, SIZE, .field = FIND_SIZE},
    {"-links", FIND_RANGE, COUNT, .field = FIND_LINKS},
    {"-inum", FIND_RANGE, COUNT, .field = FIND_INODE},
    {"-samefile", FIND_RANGE, SAME_FILE, .field = FIND_INODE},
    {"-uid", FIND_RANGE, COUNT, .field = FIND_UID},
    {"-gid", FIND_RANGE, COUNT, .field = FIND_GID},
    {"-user", FIND_RANGE, OWNER, .field = FIND_UID},
    {"-group", FIND_RANGE, OWNER, .field = FIND_GID},
    {"-nouser", FIND_NO_OWNER, .field = FIND_UID},
    {"-nogroup", FIND_NO_OWNER, .field = FIND_GID},
    {"-atime", FIND_RANGE, DAYS, .field = FIND_ATIME},
    {"-ctime", FIND_RANGE, DAYS, .field = FIND_CTIME},
    {"-mtime", FIND_RANGE, DAYS, .field = FIND_MTIME},
    {"-amin", FIND_RANGE, MINUTES, .field = FIND_ATIME},
    {"-cmin", FIND_RANGE, MINUTES, .field = FIND_CTIME},
    {"-mmin", FIND_RANGE, MINUTES, .field = FIND_MTIME},
    {"-anewer", FIND_RANGE, NEWER, .field = FIND_ATIME},
    {"-cnewer", FIND_RANGE, NEWER, .field = FIND_CTIME},
    {"-newer", FIND_RANGE, NEWER, .field = FIND_MTIME},
    {"-perm", FIND_PERM, .argument = MODE},
    {"-ost", FIND_OST, .argument = OSTS},
    {"-pool", FIND_POOL, .argument = PATTERN},
    {"-projid", FIND_PROJECT, .argument = COUNT},
    {"-empty", .kind = FIND_EMPTY},
    {"-true", .kind = FIND_TRUE},
    {"-false", .kind = FIND_FALSE},
    {"-prune", .kind = FIND_PRUNE},
    {"-quit", .kind = FIND_QUIT},
    {"-print", .kind = FIND_PRINT},
    {"-print0", .kind = FIND_PRINT0},
    {"-printf", FIND_PRINTF, .argument = FORMAT},
    {"-ls", .kind = FIND_LS},
    {"-mindepth", FIND_TRUE, .argument = MIN_DEPTH},
    {"-maxdepth", FIND_TRUE, .argument = MAX_DEPTH},
    {"-regextype", FIND_TRUE, .argument = REGEX_TYPE},
    {"-depth", .kind = FIND_TRUE},
    {"-daystart", .kind = FIND_TRUE},
    {"-xdev", .kind = FIND_TRUE},
    {"-mount", .kind = FIND_TRUE},
    {"-noleaf", .kind = FIND_TRUE},
};

void find_node_free(struct find_node *node)
{
    while (node) {
        struct find_node *next = node->next;
        find_node_free(node->operands);
        if (node->regex)
            regfree(node->regex);
        free(node->regex);
        free(node->osts);
        free(node);
        node = next;
    }
}

/* Takes `operands`, even when it fails. */
static struct find_node *make_node(enum find_kind kind, struct find_node *operands,
                                   struct error *err)
{
    struct find_node *node = calloc(1, sizeof(*node));
    if (node) {
        *node = (struct find_node){.kind = kind, .operands = operands};
    } else {
        error_memory(err);
        find_node_free(operands);
    }
    return node;
}

static bool is_any_of(const char *word, const char *list)
{
    size_t length = word ? strlen(word) : 0;
    for (const char *at = list; length > 0 && *at; at += strspn(at, " ")) {
        size_t span = strcspn(at, " ");
        if (span == length && strncmp(at, word, length) == 0)
            return true;
        at += span;
    }
    return false;
}

/* -newerXY */
static bool is_newer_xy(const char *word)
{
    return strlen(word) == 8 && text_starts_with(word, "-newer") && strchr("acm", word[6]) &&
           strchr("acmt", word[7]);
}

static enum find_field clock_named(char letter)
{
    return letter == 'a' ? FIND_ATIME : letter == 'c' ? FIND_CTIME : FIND_MTIME;
}

static int look_up(const char *word, struct primary *found, struct error *err)
{
    const char *names[COUNT_OF(primaries) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(primaries); i++) {
        *found = primaries[i];
        if (strcmp(word, names[i] = primaries[i].name) == 0)
            return 0;
    }
    if (is_newer_xy(word)) {
        *found = (struct primary){word, FIND_RANGE, NEWER, clock_named(word[6]), false};
        return 0;
    }
    if (is_any_of(word, "-h -help --help"))
        return error_set(err, ECANCELED, "help was asked for");
    if (is_any_of(word, "-exec -execdir -ok -okdir -delete"))
        return error_set(err, EINVAL,
                         "there is no %s, as files may have changed since the scan; to act all "
                         "the same, pipe -print0 to xargs -0",
                         word);
    if (is_any_of(word, "-L -H -follow -xtype -readable -writable -executable -fstype -context"))
        return error_set(err, EINVAL, "there is no %s: the catalog does not know that", word);
    if (*word != '-')
        return error_set(err, EINVAL,
                         "'%s' is out of place; put paths before the tests, and quote patterns",
                         word);
    const char *nearest = text_nearest(word, names);
    return nearest ? error_set(err, EINVAL, "there is no test %s; did you mean %s?", word, nearest)
                   : error_set(err, EINVAL, "there is no test %s", word);
}

/* The file that these tests name is read from the file system, and may be anywhere. */
static int read_reference(const struct primary *primary, const char *text, struct find_node *node,
                          struct error *err)
{
    int letter = is_newer_xy(primary->name) ? primary->name[7] : 'm';
    struct catalog_item reference = {0};
    if (!*text)
        return error_set(err, EINVAL, "its value is empty");
    if (letter == 't' && find_read_moment(text, &node->least, err) < 0)
        return -1;
    if (letter != 't' && entry_stat(AT_FDCWD, text, ENTRY_CACHED, &reference.entry) < 0)
        return error_sys(err, "%s", text);
    if (primary->argument == SAME_FILE) {
        node->least = node->most = reference.entry.ino;
        return 0;
    }
    node->least =
        1 + (letter == 't' ? node->least : find_value(&reference, clock_named((char)letter)));
    node->most = (find_number)INT64_MAX * NS_PER_SECOND;
    return 0;
}

static int read_regex_type(struct parser *parser, const char *text, struct error *err)
{
    static const char *const names[] = {
        "findutils-default", "emacs", "posix-basic", "sed", "posix-extended", "egrep",
        "posix-egrep",       "grep",  "awk",         NULL};
    static const reg_syntax_t syntaxes[] = {RE_SYNTAX_EMACS | RE_DOT_NEWLINE,
                                            RE_SYNTAX_EMACS,
                                            RE_SYNTAX_POSIX_BASIC,
                                            RE_SYNTAX_SED,
                                            RE_SYNTAX_POSIX_EXTENDED,
                                            RE_SYNTAX_EGREP,
                                            RE_SYNTAX_POSIX_EGREP,
                                            RE_SYNTAX_GREP,
                                            RE_SYNTAX_AWK};
    int choice = cli_choice(text, names, err);
    if (choice >= 0)
        parser->syntax = syntaxes[choice];
    return choice;
}

static int read_depth(const char *text, int *depth, struct error *err)
{
    int64_t number;
    if (!text_to_number(text, INT_MAX, &number))
        return error_set(err, EINVAL, "'%s' is not a number", text);
    *depth = (int)number;
    return 0;
}

static int read_argument(struct parser *parser, const struct primary *primary, const char *text,
                         struct find_node *node, struct error *err)
{
    switch (primary->argument) {
    case REGEX:
        return find_read_regex(text, parser->syntax | (primary->ignores_case ? RE_ICASE : 0), node,
                               err);
    case COUNT:
        return find_read_count(text, node, err);
    case SIZE:
        return find_read_size(text, node, err);
    case DAYS:
    case MINUTES:
        return find_read_age(text, parser->origin, primary->argument == DAYS ? DAY : 60, node, err);
    case OWNER:
        node->least = node->most = account_find(node->field == FIND_GID, text, err);
        return node->least < 0 ? -1 : 0;
    case SET:
        return find_read_set(text, node, err);
    case MODE:
        return find_read_perm(text, node, err);
    case NEWER:
    case SAME_FILE:
        return read_reference(primary, text, node, err);
    case FORMAT:
        return find_check_format(text, err);
    case MIN_DEPTH:
        return read_depth(text, &parser->plan->min_depth, err);
    case MAX_DEPTH:
        return read_depth(text, &parser->plan->max_depth, err);
    case OSTS:
        node->osts = calloc(1, sizeof(*node->osts));
        return node->osts ? osts_parse(text, node->osts, err) : error_memory(err);
    case REGEX_TYPE:
        return read_regex_type(parser, text, err);
    default:
        node->bits = primary->ignores_case ? FNM_CASEFOLD : 0;
        return 0;
    }
}

static find_number end_of_today(void)
{
    time_t now = time(NULL);
    struct tm parts = {0};
    localtime_r(&now, &parts);
    return (find_number)(now - parts.tm_sec - parts.tm_min * 60 - parts.tm_hour * 3600 + DAY) *
           NS_PER_SECOND;
}

static struct find_node *read_primary(struct parser *parser, struct error *err)
{
    struct find_plan *plan = parser->plan;
    struct primary primary;
    const char *word = *parser->at++;
    AUTO(find_node) node =
        look_up(word, &primary, err) < 0 ? NULL : make_node(primary.kind, NULL, err);
    if (!node)
        return NULL;
    node->field = primary.field;
    parser->has_action = parser->has_action || node->kind >= FIND_PRINT;
    parser->has_own_output = parser->has_own_output || node->kind > FIND_PRINT;
    plan->prunes = plan->prunes || node->kind == FIND_PRUNE;
    plan->is_depth_first = plan->is_depth_first || strcmp(word, "-depth") == 0;
    if (strcmp(word, "-daystart") == 0)
        parser->origin = end_of_today();
    if (primary.argument == NONE)
        return TAKE(node);
    if (!(node->text = *parser->at)) {
        error_set(err, EINVAL, "%s needs a value", word);
        return NULL;
    }
    if (read_argument(parser, &primary, *parser->at++, node, err) >= 0)
        return TAKE(node);
    error_wrap(err, "%s", word);
    return NULL;
}

/* --json and --csv may stand wherever a test or an operator may. */
static const char *peek(struct parser *parser)
{
    for (; is_any_of(*parser->at, "--json --csv"); parser->at++)
        parser->plan->format = strcmp(*parser->at, "--json") == 0 ? SHEET_JSON : SHEET_CSV;
    return *parser->at;
}

static bool take_word(struct parser *parser, const char *words)
{
    bool is_there = is_any_of(peek(parser), words);
    parser->at += is_there;
    return is_there;
}

static bool is_at_operand(struct parser *parser)
{
    return peek(parser) && !is_any_of(*parser->at, ") , -o -or -a -and");
}

static struct find_node *read_series(struct parser *parser, enum find_kind kind, struct error *err);

static struct find_node *read_operand(struct parser *parser, struct error *err)
{
    if (!is_at_operand(parser)) {
        error_set(err, EINVAL, "a test is missing %s '%s'", *parser->at ? "before" : "after",
                  *parser->at ? *parser->at : parser->at[-1]);
        return NULL;
    }
    bool is_negated = take_word(parser, "! -not");
    if (!is_negated && !take_word(parser, "("))
        return read_primary(parser, err);
    if (++parser->nesting > LIMIT_FIND_NESTING) {
        error_set(err, EINVAL, "the expression is more than %d levels deep", LIMIT_FIND_NESTING);
        return NULL;
    }
    AUTO(find_node) inner =
        is_negated ? read_operand(parser, err) : read_series(parser, FIND_LIST, err);
    parser->nesting--;
    if (inner && is_negated)
        return make_node(FIND_NOT, TAKE(inner), err);
    if (!inner || take_word(parser, ")"))
        return TAKE(inner);
    error_set(err, EINVAL, "a '(' has no ')'");
    return NULL;
}

static struct find_node *read_series(struct parser *parser, enum find_kind kind, struct error *err)
{
    static const char *const operators[] = {
        [FIND_AND] = "-a -and", [FIND_OR] = "-o -or", [FIND_LIST] = ","};
    AUTO(find_node) first = NULL;
    struct find_node **slot = &first;
    do {
        *slot = kind == FIND_AND ? read_operand(parser, err) : read_series(parser, kind - 1, err);
        if (!*slot)
            return NULL;
        slot = &(*slot)->next;
    } while (take_word(parser, operators[kind]) || (kind == FIND_AND && is_at_operand(parser)));
    return first->next ? make_node(kind, TAKE(first), err) : TAKE(first);
}

int find_parse(char **words, struct find_plan *plan, struct error *err)
{
    struct parser parser = {
        .at = words, .plan = plan, .origin = clock_wall_ns(), .syntax = RE_SYNTAX_EMACS};
    plan->max_depth = INT_MAX;
    AUTO(find_node) tests =
        peek(&parser) ? read_series(&parser, FIND_LIST, err) : make_node(FIND_TRUE, NULL, err);
    if (!tests)
        return -1;
    if (peek(&parser))
        return error_set(err, EINVAL, "a ')' has no '('");
    if (parser.has_own_output && plan->format != SHEET_TEXT)
        return error_set(err, EINVAL, "--json and --csv do not go with -print0, -printf or -ls");
    if (!parser.has_action && !(tests->next = make_node(FIND_PRINT, NULL, err)))
        return -1;
    plan->expression = make_node(FIND_AND, TAKE(tests), err);
    return plan->expression ? 0 : -1;
}
