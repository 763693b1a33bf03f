#include "catalog/filter.h"

#include <string.h>

#include "base/path.h"
#include "fs/lustre/layout_traits.h"

struct catalog_filter catalog_filter_any(void)
{
    const struct catalog_range any = {INT64_MIN, INT64_MAX};
    return (struct catalog_filter){any, any, any, any, any, any, any, any, any, .name_part = ""};
}

bool filter_is_within(struct catalog_range range, int64_t value)
{
    return value >= range.least && value <= range.most;
}

static bool is_within(struct catalog_range range, uint64_t bits)
{
    return filter_is_within(range, (int64_t)bits);
}

bool filter_tests_traits(const struct catalog_filter *filter)
{
    return filter->project.is_set || filter->ost.is_set || filter->pool;
}

static bool traits_pass(const struct catalog_filter *filter, const char *text)
{
    struct traits traits;
    return traits_parse(text, &traits) &&
           (!filter->project.is_set || traits.project == filter->project.value) &&
           (!filter->ost.is_set || traits_have_ost(&traits, filter->ost.value)) &&
           (!filter->pool || traits_have_pool(&traits, filter->pool));
}

bool filter_passes(const struct catalog_filter *filter, const struct catalog_item *item)
{
    const struct entry *entry = &item->entry;
    return is_within(filter->uid, entry->uid) && is_within(filter->gid, entry->gid) &&
           is_within(filter->state, item->hsm.state) && is_within(filter->nlink, entry->nlink) &&
           is_within(filter->size, entry->size) && is_within(filter->type, entry->mode & S_IFMT) &&
           is_within(filter->atime, (uint64_t)entry->atime.tv_sec) &&
           is_within(filter->mtime, (uint64_t)entry->mtime.tv_sec) &&
           is_within(filter->ctime, (uint64_t)entry->ctime.tv_sec) &&
           (!*filter->name_part || strstr(path_name(entry->path), filter->name_part)) &&
           (!filter_tests_traits(filter) || traits_pass(filter, item->traits));
}

static bool is_open(struct catalog_range range)
{
    return range.least == INT64_MIN && range.most == INT64_MAX;
}

bool filter_suits_owners(const struct catalog_filter *filter)
{
    return is_open(filter->nlink) && is_open(filter->size) && is_open(filter->atime) &&
           is_open(filter->mtime) && is_open(filter->ctime) && !*filter->name_part &&
           !filter_tests_traits(filter);
}

bool filter_is_empty(const struct catalog_filter *filter)
{
    return filter_suits_owners(filter) && is_open(filter->uid) && is_open(filter->gid) &&
           is_open(filter->state) && is_open(filter->type);
}

int filter_is_first_name(struct links *links, const struct catalog_item *item, struct error *err)
{
    struct entry stand_in = ENTRY_NONE;
    stand_in.mode = item->entry.mode;
    stand_in.nlink = item->entry.nlink;
    stand_in.ino = (uint64_t)item->key;
    return links_claim(links, &stand_in, err);
}
