#include "slurm/hostlist.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

enum { MOST_HOSTS = 100000, LONGEST_NAME = 255 };

static int malformed(struct error *err)
{
    return error_set(err, EINVAL, "it is not a list of hosts like node[01-16]");
}

static int expand_name(const char *done, const char *rest, struct strings *hosts,
                       struct error *err);

static int expand_range(const char *head, char *range, const char *tail, struct strings *hosts,
                        struct error *err)
{
    int64_t first;
    int64_t last;
    const char *start = strsep(&range, "-");
    if (!text_to_number(start, INT32_MAX, &first) ||
        !text_to_number(range ? range : start, INT32_MAX, &last) || last < first)
        return malformed(err);
    for (int64_t number = first; number <= last; number++) {
        AUTO_FREE char *longer =
            text_format(err, "%s%0*lld", head, (int)strlen(start), (long long)number);
        if (!longer || expand_name(longer, tail, hosts, err) < 0)
            return -1;
    }
    return 0;
}

static int expand_name(const char *done, const char *rest, struct strings *hosts, struct error *err)
{
    size_t plain = strcspn(rest, "[]");
    if (hosts->count == MOST_HOSTS)
        return error_set(err, E2BIG, "it names more than %d hosts", MOST_HOSTS);
    if (strlen(done) + plain > LONGEST_NAME || (!*done && !*rest))
        return malformed(err);
    if (!rest[plain])
        return strings_addf(hosts, err, "%s%s", done, rest);
    const char *close = strchr(rest, ']');
    if (!close || close == rest + plain)
        return malformed(err);
    AUTO_FREE char *head = text_format(err, "%s%.*s", done, (int)plain, rest);
    AUTO_FREE char *ranges =
        text_format(err, "%.*s", (int)(close - rest - (ptrdiff_t)plain - 1), rest + plain + 1);
    if (!head || !ranges)
        return -1;
    for (char *next = ranges; next;)
        if (expand_range(head, strsep(&next, ","), close + 1, hosts, err) < 0)
            return -1;
    return 0;
}

int hostlist_expand(const char *list, struct strings *hosts, struct error *err)
{
    for (const char *at = list;; at++) {
        const char *start = at;
        for (bool in_brackets = false; *at && (in_brackets || *at != ','); at++)
            in_brackets = *at == '[' || (in_brackets && *at != ']');
        AUTO_FREE char *name = text_format(err, "%.*s", (int)(at - start), start);
        if (!name || expand_name("", name, hosts, err) < 0)
            return error_wrap(err, "'%s'", list);
        if (!*at)
            return 0;
    }
}
