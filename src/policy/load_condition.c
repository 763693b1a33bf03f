/* Turns terms into conditions. */
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/loader.h"

enum value_kind { PATHS, NAMES, TEXT, STATUS, TYPE, SWITCH, COUNT, SIZE, AGE };

enum {
    HSM = 1 << MANAGER_LHSM | 1 << MANAGER_BACKUP,
    CHECKER = 1 << MANAGER_CHECKER,
    ALERTER = 1 << MANAGER_ALERTER,
    ANY_MANAGER = ~(1 << MANAGER_NONE),
};

static const struct criterion {
    const char *name;
    enum attribute attribute;
    enum value_kind kind;
    int managers; /* that have it; 0: every entry does */
} criteria[] = {
    {"tree", ATTRIBUTE_TREE, PATHS, 0},
    {"path", ATTRIBUTE_PATH, PATHS, 0},
    {"name", ATTRIBUTE_NAME, NAMES, 0},
    {"iname", ATTRIBUTE_INAME, NAMES, 0},
    {"type", ATTRIBUTE_TYPE, TYPE, 0},
    {"owner", ATTRIBUTE_OWNER, NAMES, 0},
    {"group", ATTRIBUTE_GROUP, NAMES, 0},
    {"size", ATTRIBUTE_SIZE, SIZE, 0},
    {"depth", ATTRIBUTE_DEPTH, COUNT, 0},
    {"dircount", ATTRIBUTE_DIRCOUNT, COUNT, 0},
    {"nlink", ATTRIBUTE_NLINK, COUNT, 0},
    {"last_access", ATTRIBUTE_LAST_ACCESS, AGE, 0},
    {"last_mod", ATTRIBUTE_LAST_MOD, AGE, 0},
    {"last_mdchange", ATTRIBUTE_LAST_MDCHANGE, AGE, 0},
    {"creation", ATTRIBUTE_CREATION, AGE, 0},
    {"fileclass", ATTRIBUTE_FILECLASS, TEXT, 0},
    {"projid", ATTRIBUTE_PROJID, COUNT, 0},
    {"ost_pool", ATTRIBUTE_OST_POOL, TEXT, 0},
    {"ost_index", ATTRIBUTE_OST_INDEX, COUNT, 0},
    {"stripe_count", ATTRIBUTE_STRIPE_COUNT, COUNT, 0},
    {"mirror_count", ATTRIBUTE_MIRROR_COUNT, COUNT, 0},
    {"mirror_stale", ATTRIBUTE_MIRROR_STALE, SWITCH, 0},
    {"status", ATTRIBUTE_STATUS, STATUS, ANY_MANAGER},
    {"rm_time", ATTRIBUTE_RM_TIME, AGE, HSM},
    {"archive_id", ATTRIBUTE_ARCHIVE_ID, COUNT, HSM},
    {"no_archive", ATTRIBUTE_NO_ARCHIVE, SWITCH, HSM},
    {"no_release", ATTRIBUTE_NO_RELEASE, SWITCH, HSM},
    {"last_archive", ATTRIBUTE_LAST_ARCHIVE, AGE, HSM},
    {"last_restore", ATTRIBUTE_UNKNOWABLE, AGE, HSM},
    {"uuid", ATTRIBUTE_UNKNOWABLE, TEXT, HSM},
    {"last_check", ATTRIBUTE_LAST_CHECK, AGE, CHECKER | ALERTER},
    {"last_success", ATTRIBUTE_LAST_SUCCESS, AGE, CHECKER},
    {"output", ATTRIBUTE_OUTPUT, TEXT, CHECKER},
    {"last_alert", ATTRIBUTE_LAST_ALERT, AGE, ALERTER},
};

bool attribute_is_trait(enum attribute attribute)
{
    return attribute == ATTRIBUTE_OST_POOL ||
           (attribute >= ATTRIBUTE_PROJID && attribute <= ATTRIBUTE_MIRROR_STALE);
}

/* Sets the manager and the owner from what stands before the dot: a policy or a status manager. */
static int find_owner(struct loader *loader, const char *prefix, struct test *test,
                      struct error *err)
{
    int manager = source_find(prefix, manager_names);
    const struct policy *own = loader->policy;
    test->owner = own && (int)own->manager == manager ? own : NULL;
    for (const struct policy *at = loader->policies->first; at && !test->owner; at = at->next)
        if (strcasecmp(at->name, prefix) == 0 || (int)at->manager == manager)
            test->owner = at;
    if (!test->owner && manager < MANAGER_MODEGUARD)
        return policies_find(loader->policies, prefix, err) ? 0 : -1;
    test->manager = test->owner ? test->owner->manager : (enum status_manager)manager;
    return 0;
}

/* Fills in what is compared, and returns its value_kind. */
static int read_attribute(struct loader *loader, const char *written, struct test *test,
                          struct error *err)
{
    const char *names[COUNT_OF(criteria) + 1] = {0};
    const char *dot = strrchr(written, '.');
    test->name = written;
    if (strncasecmp(written, "xattr.", strlen("xattr.")) == 0) {
        test->attribute = ATTRIBUTE_XATTR;
        test->xattr = written + strlen("xattr.");
        if (!strchr(test->xattr, '.'))
            return error_set(err, EINVAL, "name its namespace too, as in xattr.user.%s",
                             test->xattr);
        return TEXT;
    }
    for (size_t i = 0; i < COUNT_OF(criteria); i++)
        names[i] = criteria[i].name;
    int found = source_choose("criterion", dot ? dot + 1 : written, names, err);
    if (found < 0)
        return -1;
    const struct criterion *criterion = &criteria[found];
    AUTO_FREE char *prefix = text_format(err, "%.*s", dot ? (int)(dot - written) : 0, written);
    test->attribute = criterion->attribute;
    test->owner = criterion->managers ? loader->policy : NULL;
    test->manager = test->owner ? test->owner->manager : MANAGER_NONE;
    if (!prefix || (dot && find_owner(loader, prefix, test, err) < 0))
        return -1;
    if (test->attribute == ATTRIBUTE_RM_TIME &&
        (!loader->policy || loader->policy->role != ROLE_REMOVED))
        return error_set(err, EINVAL, "only a policy for deleted files has rm_time");
    if ((dot || criterion->managers) && !(criterion->managers & 1 << test->manager))
        return error_set(err, EINVAL,
                         "the status manager '%s' has no %s; name a policy that has, as in NAME.%s",
                         manager_names[test->manager], criterion->name, criterion->name);
    return (int)criterion->kind;
}

/* Robinhood's way: '*' then matches slashes too, and '?' still does not. */
static int translate_any_level(const char *written, struct buffer *pattern, struct error *err)
{
    for (const char *at = written; *at; at++) {
        if (*at != '*') {
            buffer_add(pattern, *at == '?' ? "[!/]" : at, *at == '?' ? 4 : 1);
            continue;
        }
        if (at[1] != '*')
            return error_set(err, EINVAL, "a pattern cannot have both * and **");
        if ((at > written && at[-1] != '/') || (at[2] && at[2] != '/'))
            return error_set(err, EINVAL, "** must stand between slashes, or at an end");
        buffer_add(pattern, at++, 1);
    }
    return buffer_check(pattern, err);
}

static int read_paths(struct loader *loader, const char *text, struct test *test, struct error *err)
{
    AUTO_BUFFER pattern = {0};
    AUTO_FREE char *tidy = path_absolute("/", text, err);
    if (!tidy)
        return -1;
    if (!*text || (tidy[1] && !path_is_plain(tidy + 1)))
        return error_set(err, EINVAL, "a path cannot be empty, or have '..' in it");
    const char *written = tidy + (*text != '/');
    test->crosses_levels = strstr(written, "**");
    if (test->crosses_levels && translate_any_level(written, &pattern, err) < 0)
        return -1;
    test->pattern = arena_text(loader->arena, pattern.data ? pattern.data : written, err);
    return test->pattern ? 0 : -1;
}

static int read_status(const char *text, struct test *test, struct error *err)
{
    static const char *const outcomes[] = {"ok", "failed", NULL};
    static const char *const alerts[] = {"clear", "alert", NULL};
    static const char *const modes[] = {"ok", "invalid", NULL};
    static const char *const states[] = {"new",       "modified",   "synchro",         "released",
                                         "archiving", "retrieving", "release_pending", NULL};
    const char *const *names = test->manager >= MANAGER_LHSM        ? states
                               : test->manager == MANAGER_MODEGUARD ? modes
                               : test->manager == MANAGER_ALERTER   ? alerts
                                                                    : outcomes;
    int found = *text ? source_choose("status", text, names, err) : 0;
    if (found >= 0 && *text)
        test->pattern = names[found];
    return found;
}

static int read_type(const char *text, struct test *test, struct error *err)
{
    static const char *const names[] = {"file",  "directory", "symlink", "char",
                                        "block", "fifo",      "socket",  NULL};
    static const int types[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK};
    int found = source_choose("type", text, names, err);
    test->number = found < 0 ? 0 : types[found];
    return found;
}

static int read_value(struct loader *loader, int kind, const char *text, struct test *test,
                      struct error *err)
{
    bool is_on = false;
    int result = 0;
    test->pattern = text;
    switch (kind) {
    case PATHS:
        return read_paths(loader, text, test, err);
    case NAMES:
        if (!*text || strchr(text, '/'))
            return error_set(err, EINVAL, "a name cannot be empty, or have a slash in it");
        return 0;
    case STATUS:
        return read_status(text, test, err);
    case TYPE:
        return read_type(text, test, err);
    case SWITCH:
        result = source_switch(text, &is_on, err);
        test->number = is_on;
        return result;
    case COUNT:
        return settings_parse_count(text, &test->number, err);
    case SIZE:
        return units_parse_size(text, &test->number, err);
    case AGE:
        result = units_parse_duration(text, &test->number, err);
        test->number /= 1000;
        return result;
    default:
        return 0;
    }
}

static unsigned passes_of(const char *sign)
{
    if (*sign == '!')
        return PASS_LESS | PASS_MORE;
    return (strchr(sign, '<') ? PASS_LESS : 0U) | (strchr(sign, '=') ? PASS_EQUAL : 0U) |
           (strchr(sign, '>') ? PASS_MORE : 0U);
}

static void warn_of_traps(const struct loader *loader, int kind, const struct lexeme *value,
                          const struct test *test)
{
    const char *text = value->text;
    if (test->attribute == ATTRIBUTE_UNKNOWABLE)
        spot_warn(loader->warnings, test->spot,
                  "%s is not known here, so entries for which it would decide are left alone",
                  test->name);
    if (kind == AGE && strcmp(text + strspn(text, "0123456789."), "M") == 0)
        spot_warn(loader->warnings, value->spot, "%s is minutes, not months; write min or d", text);
    if (kind == PATHS && *text == '$')
        spot_warn(loader->warnings, value->spot,
                  "%s is taken as it stands: a variable must be the whole value, with no quotes",
                  text);
}

static int read_test(struct loader *loader, const struct term *term, struct test *test,
                     struct error *err)
{
    const char *quote = term->value->kind == LEXEME_QUOTED ? "\"" : "";
    AUTO_FREE char *text = text_format(err, "%s %s %s%s%s", term->name->text, term->sign->text,
                                       quote, term->value->text, quote);
    if (!text || !(test->text = arena_text(loader->arena, text, err)))
        return -1;
    test->spot = term->name->spot;
    test->passes = passes_of(term->sign->text);
    int kind = read_attribute(loader, term->name->text, test, err);
    if (kind < 0)
        return spot_wrap(err, test->spot);
    if (kind < COUNT && test->passes != PASS_EQUAL && test->passes != (PASS_LESS | PASS_MORE))
        return spot_fail(err, term->sign->spot, "%s is compared only by == and !=", test->name);
    if (read_value(loader, kind, term->value->text, test, err) < 0)
        return spot_wrap(err, term->value->spot);
    warn_of_traps(loader, kind, term->value, test);
    test->next = loader->policies->tests;
    loader->policies->tests = test;
    return 0;
}

static void count_part(struct condition *whole, const struct condition *part)
{
    whole->weight = MIN(whole->weight + part->weight + 1, LIMIT_POLICY_TESTS + 1);
    whole->depth = MAX(whole->depth, part->depth + 1);
}

static int add_class(struct loader *loader, const struct fileclass *fileclass,
                     struct condition *any, struct error *err)
{
    struct condition *part = ARENA_NEW(loader->arena, condition, err);
    if (!part)
        return -1;
    if (++loader->conditions > LIMIT_POLICY_TESTS)
        return error_set(err, EFBIG, "classes are named more than %d times", LIMIT_POLICY_TESTS);
    *part = *fileclass->definition;
    part->next = any->parts;
    any->parts = part;
    count_part(any, part);
    return 0;
}

const struct fileclass *loader_find_class(struct loader *loader, const char *name,
                                          struct error *err)
{
    AUTO_STRINGS names = {0};
    const char *folded = settings_fold(loader, name, err);
    const struct fileclass *found = folded ? map_find(&loader->classes, folded) : NULL;
    if (found || !folded)
        return found;
    for (const struct fileclass *at = loader->policies->classes; at; at = at->next)
        if (strings_add(&names, at->name, err) < 0)
            return NULL;
    source_unknown(err, loader->policy ? "file class" : "earlier file class", name,
                   (const char *const *)names.items);
    return NULL;
}

/* Makes `any` true for the members of the classes that `pattern` names. */
static int add_classes(struct loader *loader, const char *pattern, struct condition *any,
                       struct error *err)
{
    any->kind = CONDITION_ANY;
    for (const struct fileclass *at = strpbrk(pattern, "*?[") ? loader->policies->classes : NULL;
         at; at = at->next)
        if (!at->is_unreported && fnmatch(pattern, at->name, FNM_CASEFOLD) == 0 &&
            add_class(loader, at, any, err) < 0)
            return -1;
    if (any->parts)
        return 0;
    const struct fileclass *named = loader_find_class(loader, pattern, err);
    return named ? add_class(loader, named, any, err) : -1;
}

/* `fileclass == ""` is true of what is in no class. */
static int read_membership(struct loader *loader, const struct test *test,
                           struct condition *condition, struct error *err)
{
    struct condition *any = ARENA_NEW(loader->arena, condition, err);
    if (!any || add_classes(loader, *test->pattern ? test->pattern : "*", any, err) < 0)
        return spot_wrap(err, test->spot);
    bool wants_members = (test->passes == PASS_EQUAL) == (*test->pattern != '\0');
    *condition = (struct condition){wants_members ? CONDITION_ALL : CONDITION_NOT, .parts = any};
    count_part(condition, any);
    return 0;
}

static int read_term(struct loader *loader, const struct term *term, struct condition *condition,
                     struct error *err)
{
    if (term->kind == TERM_CLASS)
        return add_classes(loader, term->name->text, condition, err) < 0
                   ? spot_wrap(err, term->name->spot)
                   : 0;
    if (term->kind == TERM_COMPARISON) {
        struct test *test = ARENA_NEW(loader->arena, test, err);
        if (!test || read_test(loader, term, test, err) < 0)
            return -1;
        condition->test = test;
        return test->attribute == ATTRIBUTE_FILECLASS
                   ? read_membership(loader, test, condition, err)
                   : 0;
    }
    condition->kind = term->kind == TERM_NOT   ? CONDITION_NOT
                      : term->kind == TERM_ALL ? CONDITION_ALL
                                               : CONDITION_ANY;
    const struct condition **tail = &condition->parts;
    for (const struct term *at = term->parts; at; at = at->next) {
        struct condition *part = ARENA_NEW(loader->arena, condition, err);
        if (!part || read_term(loader, at, part, err) < 0)
            return -1;
        count_part(condition, part);
        *tail = part;
        tail = &part->next;
    }
    return 0;
}

int setting_condition(struct loader *loader, const struct statement *statement, void *slot,
                      struct error *err)
{
    struct condition *condition = ARENA_NEW(loader->arena, condition, err);
    bool is_true = true;
    if (!(*(const struct condition **)slot = condition))
        return -1;
    if (statement->value) {
        if (strcasecmp(statement->value->text, "all") != 0 &&
            source_switch(statement->value->text, &is_true, err) < 0)
            return error_set(err, EINVAL, "write %s = true; or put a condition in braces",
                             statement->name);
        condition->kind = is_true ? CONDITION_ALL : CONDITION_ANY;
        return 0;
    }
    if (read_term(loader, statement->term, condition, err) < 0)
        return -1;
    if (condition->weight > LIMIT_POLICY_TESTS || condition->depth > 2 * LIMIT_POLICY_NESTING)
        return spot_fail(err, statement->spot,
                         "with its classes, this has more than %d parts or %d levels",
                         LIMIT_POLICY_TESTS, 2 * LIMIT_POLICY_NESTING);
    return 0;
}

int setting_order(struct loader *loader, const struct statement *statement, void *slot,
                  struct error *err)
{
    static const char *const directions[] = {"asc", "desc", NULL};
    struct sort_order *order = slot;
    const char *name = statement->value->text;
    int direction = 0;
    if (statement->arguments &&
        (direction = source_choose("order", statement->arguments[0], directions, err)) < 0)
        return -1;
    *order = (struct sort_order){NULL, direction == 1};
    if (strcasecmp(name, "none") == 0)
        return 0;
    struct test *test = ARENA_NEW(loader->arena, test, err);
    int kind = test ? read_attribute(loader, name, test, err) : -1;
    if (kind >= 0 && (kind < SIZE || test->attribute == ATTRIBUTE_UNKNOWABLE))
        return error_set(err, EINVAL, "entries cannot be sorted by %s; use a time, size or none",
                         name);
    order->by = test;
    return kind;
}
