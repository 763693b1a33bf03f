#include "cache/pattern.h"

#include <fnmatch.h>
#include <string.h>

#include "base/path.h"
#include "base/pool.h"
#include "fs/release.h"
#include "move/walk.h"

bool pattern_takes_all(const char *pattern, bool recursive)
{
    return recursive && strspn(pattern, "*") == strlen(pattern);
}

struct search {
    const char *pattern;
    bool recursive;
    bool takes_stubs;
    pthread_mutex_t lock;
    struct strings *matches;
};

static int add_match(struct search *search, const char *path, struct error *err)
{
    HOLD(&search->lock);
    if (search->matches->count == LIMIT_PATTERN_MATCHES)
        return error_set(err, E2BIG, "too many matches");
    return strings_add(search->matches, path, err) < 0 ? -1 : WALK_SKIP;
}

/* Whether the first parts of the pattern match `path`, with more parts to come. */
static bool could_lead_to_match(const char *pattern, const char *path)
{
    const char *end = pattern;
    for (int parts = path_depth(path); parts > 0; parts--, end++)
        if (!(end = strchr(end, '/')))
            return false;
    AUTO_FREE char *start = strndup(pattern, (size_t)(end - pattern) - 1);
    return !start || fnmatch(start, path, FNM_NOESCAPE | FNM_PATHNAME | FNM_PERIOD) == 0;
}

static int visit(void *context, struct walk_item *item, struct error *err)
{
    struct search *search = context;
    const char *path = item->entry.path;
    bool is_dir = S_ISDIR(item->entry.mode);
    if (!*path)
        return WALK_ENTER;
    bool is_file =
        S_ISREG(item->entry.mode) || (search->takes_stubs && fs_is_stub(item->entry.target));
    if (is_dir ? item->fd < 0 : !is_file)
        return WALK_SKIP;
    if (search->recursive && item->name[0] == '.' && search->pattern[0] != '.' &&
        !strstr(search->pattern, "/."))
        return WALK_SKIP;
    int flags = FNM_NOESCAPE | (search->recursive ? 0 : FNM_PATHNAME | FNM_PERIOD);
    if ((!is_dir || search->recursive) && fnmatch(search->pattern, path, flags) == 0)
        return add_match(search, path, err);
    return search->recursive || could_lead_to_match(search->pattern, path) ? WALK_ENTER : WALK_SKIP;
}

int pattern_expand(int base, const char *pattern, unsigned flags, struct strings *matches,
                   struct error *err)
{
    bool recursive = flags & PATTERN_RECURSIVE;
    struct search search = {pattern, recursive, flags & PATTERN_STUBS, PTHREAD_MUTEX_INITIALIZER,
                            matches};
    struct walk walk = {walk_threads_for(base), ENTRY_CACHED, &search, visit, NULL, false};
    if (walk_tree(&walk, base, "", -1, err) < 0) {
        if (err->code == E2BIG)
            error_set(err, E2BIG, "more than %d files match; name their directory instead",
                      LIMIT_PATTERN_MATCHES);
        return -1;
    }
    if (matches->count == 0)
        return error_set(err, ENOENT, "no file matches%s",
                         recursive ? "" : "; to match directories, add --recursive");
    strings_sort(matches);
    return 0;
}
