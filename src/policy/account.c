#include "policy/account.h"

#include <grp.h>
#include <pwd.h>

#include "base/cleanup.h"
#include "base/text.h"

enum { FIRST_ROOM = 4096, MOST_ROOM = 64 << 20 };

char *account_name_of(bool is_group, uint64_t id, struct error *err)
{
    for (size_t room = FIRST_ROOM;; room *= 4) {
        AUTO_FREE char *bytes = malloc(room);
        struct group group, *found_group = NULL;
        struct passwd user, *found_user = NULL;
        int code = !bytes     ? ENOMEM
                   : is_group ? getgrgid_r((gid_t)id, &group, bytes, room, &found_group)
                              : getpwuid_r((uid_t)id, &user, bytes, room, &found_user);
        if (found_group || found_user)
            return text_format(err, "%s", found_group ? group.gr_name : user.pw_name);
        if (code == 0 || code == ENOENT || code == ESRCH)
            return text_format(err, "%llu", (unsigned long long)id);
        if (code != ERANGE || room >= MOST_ROOM) {
            errno = code;
            error_sys(err, "cannot look up %s %llu", is_group ? "group" : "user",
                      (unsigned long long)id);
            return NULL;
        }
    }
}
