#include "fs/lustre/layout_targets.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "fs/lustre/layout_api.h"

LLAPI_TABLE(layout_api, LLAPI_LAYOUT_FUNCTIONS);
LLAPI_LOADER(layout_api, LLAPI_LAYOUT_FUNCTIONS)

void osts_add(struct osts *osts, uint32_t index)
{
    if (index < LUSTRE_MOST_TARGETS)
        osts->bits[index / 8] |= (unsigned char)(1U << index % 8);
}

bool osts_have(const struct osts *osts, uint32_t index)
{
    return index < LUSTRE_MOST_TARGETS && (osts->bits[index / 8] >> index % 8 & 1);
}

static bool take_index(const char **text, unsigned long *index)
{
    char *end;
    *text += strspn(*text, " \t");
    bool is_number = isdigit((unsigned char)**text);
    *index = strtoul(*text, &end, strncasecmp(*text, "0x", 2) == 0 ? 16 : 10);
    *text = end + strspn(end, " \t");
    return is_number && *index < LUSTRE_MOST_TARGETS;
}

int osts_parse(const char *text, struct osts *osts, struct error *err)
{
    unsigned long first, last;
    for (const char *at = text; take_index(&at, &first); at++) {
        last = first;
        if (*at == '-') {
            at++;
            if (!take_index(&at, &last) || last < first)
                break;
        }
        while (first <= last)
            osts_add(osts, (uint32_t)first++);
        if (!*at)
            return 0;
        if (*at != ',')
            break;
    }
    return error_set(err, EINVAL, "'%s' is not a list of OSTs; write it like 1,4-6,0x1f", text);
}

static struct lustre_target target_of(uint32_t index, const struct llapi_statfs *status)
{
    return (struct lustre_target){
        index,
        !(status->state & LLAPI_STATFS_TAKES_NO_OBJECTS),
        {(int64_t)((status->blocks - status->free_blocks) * status->block_size),
         (int64_t)(status->available_blocks * status->block_size)},
        {(int64_t)(status->files - status->free_files), (int64_t)status->free_files},
    };
}

static int list_targets(int fd, uint32_t kind, struct buffer *targets, struct error *err)
{
    const struct layout_api *api = layout_api_load(err);
    for (uint32_t index = 0; api && index < LUSTRE_MOST_TARGETS; index++) {
        struct llapi_statfs status = {0};
        char uuid[LLAPI_UUID_BYTES] = "";
        int result = api->obd_fstatfs(fd, kind, index, &status, uuid);
        if (result == -ENODEV)
            break;
        /* No target has that index, or it is deactivated. */
        if (result == -EAGAIN || result == -ENODATA)
            continue;
        if (llapi_check(result, "it does not answer", err) < 0)
            return error_wrap(err, "%s %u", kind == LLAPI_STATFS_MDT ? "MDT" : "OST", index);
        struct lustre_target target = target_of(index, &status);
        buffer_add(targets, &target, sizeof(target));
    }
    return api ? buffer_check(targets, err) : -1;
}

int lustre_mdts(int fd, struct buffer *targets, struct error *err)
{
    return list_targets(fd, LLAPI_STATFS_MDT, targets, err);
}

int lustre_osts(int fd, struct buffer *targets, struct error *err)
{
    return list_targets(fd, LLAPI_STATFS_OST, targets, err);
}

static int fetch_names(int (*fetch)(const char *, char **, int, char *, int), const char *subject,
                       struct strings *names, struct error *err)
{
    for (int room = 64;; room *= 4) {
        AUTO_FREE char **items = calloc((size_t)room, sizeof(*items));
        AUTO_FREE char *text = calloc((size_t)room, LLAPI_UUID_BYTES);
        if (!items || !text)
            return error_memory(err);
        int count = fetch(subject, items, room, text, room * LLAPI_UUID_BYTES);
        if (count == -EOVERFLOW && room < LUSTRE_MOST_TARGETS)
            continue;
        for (int i = 0; i < count; i++)
            if (strings_add(names, items[i], err) < 0)
                return -1;
        return llapi_check(count, "cannot read Lustre's pools", err);
    }
}

int lustre_pools(const struct lustre *lustre, struct strings *pools, struct error *err)
{
    const struct layout_api *api = layout_api_load(err);
    AUTO_STRINGS names = {0};
    if (!api || fetch_names(api->get_poollist, lustre_name(lustre), &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *dot = strchr(names.items[i], '.');
        if (strings_add(pools, dot ? dot + 1 : names.items[i], err) < 0)
            return -1;
    }
    strings_sort(pools);
    return 0;
}

int lustre_pool_members(const struct lustre *lustre, const char *pool, struct osts *osts,
                        struct error *err)
{
    const struct layout_api *api = layout_api_load(err);
    AUTO_STRINGS pools = {0};
    AUTO_STRINGS members = {0};
    AUTO_FREE char *name = text_format(err, "%s.%s", lustre_name(lustre), pool);
    if (!api || !name || lustre_pools(lustre, &pools, err) < 0)
        return -1;
    if (!strings_contain(&pools, pool))
        return error_set(err, EINVAL, "%s has no pool '%s'; see lfs pool_list %s",
                         lustre_name(lustre), pool, lustre_name(lustre));
    if (fetch_names(api->get_poolmembers, name, &members, err) < 0)
        return -1;
    for (size_t i = 0; i < members.count; i++) {
        const char *target = strrchr(members.items[i], '-');
        if (target && text_starts_with(target, "-OST"))
            osts_add(osts, (uint32_t)strtoul(target + strlen("-OST"), NULL, 16));
    }
    return 0;
}
