/* Reads robinhood's ChangeLog block, of which only the MDTs' users have a meaning here. */
#include <string.h>
#include <sys/param.h>

#include "policy/loader.h"

enum { MOST_MDTS = 1024 };

struct mdt {
    size_t index;
    const char *user;
};

static int setting_name(struct loader *loader, const struct statement *statement, void *slot,
                        struct error *err)
{
    const char *text = statement->value->text;
    const char *name = strrchr(text, '-') ? strrchr(text, '-') + 1 : text;
    bool is_right = strlen(name) == strlen("MDT0000") && strncmp(name, "MDT", 3) == 0 &&
                    strspn(name + 3, "0123456789abcdefABCDEF") == 4;
    if (!is_right || (*(size_t *)slot = strtoul(name + 3, NULL, 16)) >= MOST_MDTS)
        return error_set(err, EINVAL, "'%s' is not an MDT's name, such as MDT0000", text);
    return 0;
}

static int setting_user(struct loader *loader, const struct statement *statement, void *slot,
                        struct error *err)
{
    const char *text = *(const char **)slot = statement->value->text;
    return strchr(text, ',') ? error_set(err, EINVAL, "'%s' is not one user, such as cl1", text)
                             : 0;
}

static int read_mdt(struct loader *loader, const struct statement *block, struct mdt *mdt,
                    struct error *err)
{
    static const struct block_setting settings[] = {
        {"mdt_name", FORM_VALUE, setting_name, offsetof(struct mdt, index)},
        {"reader_id", FORM_VALUE, setting_user, offsetof(struct mdt, user)},
        {0}};
    *mdt = (struct mdt){0, "cl1"};
    return settings_read(loader, block, settings, mdt, err);
}

int loader_read_changelog(struct loader *loader, const struct statement *block, struct error *err)
{
    const char *users[MOST_MDTS] = {0};
    size_t count = 0;
    AUTO_BUFFER list = {0};
    for (const struct statement *at = block->children; at; at = at->next) {
        struct mdt mdt;
        if (strcasecmp(at->name, "mdt") != 0) {
            if (settings_note_unused(loader, "ChangeLog (but for MDT)", err) < 0)
                return -1;
            continue;
        }
        if (read_mdt(loader, at, &mdt, err) < 0)
            return -1;
        if (users[mdt.index])
            return spot_fail(err, at->spot, "MDT%04zx has a block already", mdt.index);
        users[mdt.index] = mdt.user;
        count = MAX(count, mdt.index + 1);
    }
    /* With a comma, no user is taken for that of an MDT which is not named. */
    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s,", users[i] ? users[i] : "");
    if (count == 0 || buffer_check(&list, err) < 0)
        return count == 0 ? 0 : -1;
    return (loader->policies->changelog_user = arena_text(loader->arena, list.data, err)) ? 0 : -1;
}
