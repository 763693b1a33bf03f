#include "policy/account.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

enum { FIRST_ROOM = 4096, MOST_ROOM = 64 << 20 };

/* Asks by `name`, or if that is NULL by `id`. Returns an errno, and sets *found if there is one. */
static int ask(bool is_group, const char *name, uint64_t id, char *bytes, size_t room,
               const char **found)
{
    struct group group, *in_group = NULL;
    struct passwd user, *in_user = NULL;
    int code;
    if (is_group)
        code = name ? getgrnam_r(name, &group, bytes, room, &in_group)
                    : getgrgid_r((gid_t)id, &group, bytes, room, &in_group);
    else
        code = name ? getpwnam_r(name, &user, bytes, room, &in_user)
                    : getpwuid_r((uid_t)id, &user, bytes, room, &in_user);
    *found = in_group ? group.gr_name : in_user ? user.pw_name : NULL;
    return code;
}

/* Returns 1 and sets *own to its name, or 0 if there is none. */
static int look_up(bool is_group, const char *name, uint64_t id, char **own, struct error *err)
{
    for (size_t room = FIRST_ROOM;; room *= 4) {
        AUTO_FREE char *bytes = malloc(room);
        const char *found = NULL;
        int code = bytes ? ask(is_group, name, id, bytes, room, &found) : ENOMEM;
        if (found)
            return text_replace(own, found, err) < 0 ? -1 : 1;
        if (code == 0 || code == ENOENT || code == ESRCH)
            return 0;
        if (code != ERANGE || room >= MOST_ROOM) {
            const char *kind = is_group ? "group" : "user";
            errno = code;
            return name ? error_sys(err, "cannot look up %s %s", kind, name)
                        : error_sys(err, "cannot look up %s %llu", kind, (unsigned long long)id);
        }
    }
}

char *account_name_of(bool is_group, uint64_t id, struct error *err)
{
    char *name = NULL;
    int found = look_up(is_group, NULL, id, &name, err);
    return found == 0 ? text_format(err, "%llu", (unsigned long long)id) : name;
}

int account_is_missing(bool is_group, const char *pattern, struct error *err)
{
    AUTO_FREE char *name = NULL;
    if (strpbrk(pattern, "*?[\\") || text_to_number(pattern, UINT32_MAX, &(int64_t){0}))
        return 0;
    int found = look_up(is_group, pattern, 0, &name, err);
    return found < 0 ? -1 : !found;
}
