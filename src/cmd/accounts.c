#include "cmd/accounts.h"

#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>

#include "base/text.h"

enum { SLOTS = 8192 };

struct account_slot {
    uint64_t id;
    struct account_name name;
};

void accounts_free(struct accounts *accounts)
{
    free(accounts->slots);
    accounts->slots = NULL;
}

static struct account_name look_up(bool is_group, uint64_t id)
{
    const struct group *group = is_group ? getgrgid((gid_t)id) : NULL;
    const struct passwd *user = is_group ? NULL : getpwuid((uid_t)id);
    struct account_name name = {.is_known = group || user};
    if (name.is_known)
        snprintf(name.text, sizeof(name.text), "%s", group ? group->gr_name : user->pw_name);
    else
        snprintf(name.text, sizeof(name.text), "%" PRIu64, id);
    return name;
}

struct account_name account_name(struct accounts *accounts, bool is_group, uint64_t id)
{
    if (!accounts->slots && !(accounts->slots = calloc(SLOTS, sizeof(*accounts->slots))))
        return look_up(is_group, id);
    struct account_slot *slot = &accounts->slots[(2 * id + is_group) % SLOTS];
    if (slot->id != id || !*slot->name.text)
        *slot = (struct account_slot){id, look_up(is_group, id)};
    return slot->name;
}

int64_t account_find(bool is_group, const char *name, struct error *err)
{
    const struct group *group = is_group ? getgrnam(name) : NULL;
    const struct passwd *user = is_group ? NULL : getpwnam(name);
    int64_t id;
    if (group || user)
        return group ? group->gr_gid : user->pw_uid;
    if (text_to_number(name, UINT32_MAX, &id))
        return id;
    return error_set(err, EINVAL, "there is no %s '%s'", is_group ? "group" : "user", name);
}
