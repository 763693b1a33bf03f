#include "catalog/groups.h"

#include "base/clock.h"

/* Each band of ages ends before `days`. */
static const struct {
    int64_t days;
    const char *name;
} ages[] = {{1, "today"},          {7, "1 to 6 days"},      {30, "7 to 29 days"},
            {90, "30 to 89 days"}, {180, "90 to 179 days"}, {365, "180 to 364 days"},
            {730, "1 to 2 years"}, {1826, "2 to 5 years"},  {INT64_MAX, "over 5 years"}};

/* Band 0 is for empty files. Each other spans four bits, but for the first, which spans ten. */
static const char *const sizes[] = {
    "empty",       "under 1 KiB",     "1 to 16 KiB", "16 to 256 KiB", "256 KiB to 4 MiB",
    "4 to 64 MiB", "64 MiB to 1 GiB", "1 to 16 GiB", "16 to 256 GiB", "256 GiB or more"};

struct gathering {
    enum catalog_grouping grouping;
    int64_t today;
    struct buffer *groups;
};

static bool has_bands(enum catalog_grouping grouping)
{
    return grouping >= CATALOG_BY_SIZE && grouping <= CATALOG_BY_ATIME;
}

static int64_t band_of(const struct gathering *gathering, int64_t key)
{
    int64_t band = 0;
    if (gathering->grouping == CATALOG_BY_SIZE) {
        band = key <= 10 ? key > 0 : (key - 3) / 4;
        return band < (int64_t)COUNT_OF(sizes) ? band : (int64_t)COUNT_OF(sizes) - 1;
    }
    while (gathering->today - key >= ages[band].days)
        band++;
    return band;
}

static int take_sum(void *context, int64_t key, const struct catalog_sum *sum, struct error *err)
{
    struct gathering *gathering = context;
    if (!has_bands(gathering->grouping)) {
        buffer_add(gathering->groups, &(struct group){key, *sum}, sizeof(struct group));
        return buffer_check(gathering->groups, err);
    }
    struct group *band = (struct group *)(void *)gathering->groups->data + band_of(gathering, key);
    band->sum.count += sum->count;
    band->sum.size += sum->size;
    band->sum.blocks += sum->blocks;
    return 0;
}

int groups_gather(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                  enum catalog_grouping grouping, struct buffer *groups, struct error *err)
{
    struct gathering gathering = {grouping, clock_wall_ms() / 86400000, groups};
    size_t bands = !has_bands(grouping)          ? 0
                   : grouping == CATALOG_BY_SIZE ? COUNT_OF(sizes)
                                                 : COUNT_OF(ages);
    buffer_add_text(groups, "");
    for (size_t i = 0; i < bands; i++)
        buffer_add(groups, &(struct group){.key = (int64_t)i}, sizeof(struct group));
    return buffer_check(groups, err) < 0
               ? -1
               : catalog_sums(catalog, path, filter, grouping, take_sum, &gathering, err);
}

const char *groups_name(enum catalog_grouping grouping, int64_t key)
{
    if (grouping == CATALOG_BY_STATE)
        return key >= 0 && key < CATALOG_STATES ? catalog_state_names[key] : "unknown";
    return grouping == CATALOG_BY_SIZE ? sizes[key] : ages[key].name;
}
