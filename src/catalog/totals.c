#include "catalog/totals.h"

#include <string.h>

#include "catalog/edit.h"
#include "catalog/filter.h"
#include "fs/lustre/layout_traits.h"

/* The keys of `owners`. */
enum { UID, GID, TYPE, STATE, SIZE_CLASS };

int catalog_freshness(struct catalog *catalog, struct catalog_freshness *freshness,
                      struct error *err)
{
    uint64_t time, failures;
    HOLD(&catalog->lock);
    if (rows_numbers(catalog, "fact", DB_ARGS(db_text("scanned_at")), &time, 1, err) < 0 ||
        rows_numbers(catalog, "fact", DB_ARGS(db_text("scan_failures")), &failures, 1, err) < 0)
        return -1;
    *freshness = (struct catalog_freshness){(int64_t)time, (int64_t)failures};
    return 0;
}

int catalog_children(struct catalog *catalog, const struct catalog_item *directory,
                     struct catalog_sum *sum, struct error *err)
{
    uint64_t sums[TALLY_SUMS];
    HOLD(&catalog->lock);
    int found =
        rows_numbers(catalog, "directory", DB_ARGS(db_int(directory->key)), sums, TALLY_SUMS, err);
    *sum = (struct catalog_sum){.count = sums[SUM_CHILDREN], .size = sums[SUM_CHILD_SIZE]};
    return found < 0 ? -1 : 0;
}

int catalog_below(struct catalog *catalog, int64_t directory_key, struct catalog_sum *sum,
                  uint64_t *linked, struct error *err)
{
    uint64_t sums[TALLY_SUMS];
    HOLD(&catalog->lock);
    int found =
        rows_numbers(catalog, "directory", DB_ARGS(db_int(directory_key)), sums, TALLY_SUMS, err);
    *sum = (struct catalog_sum){sums[SUM_COUNT], sums[SUM_SIZE], sums[SUM_BLOCKS]};
    *linked = sums[SUM_LINKED];
    return found < 0 ? -1 : 0;
}

struct summing {
    struct catalog_filter filter;
    enum catalog_grouping grouping;
    struct links *links;
    struct tally groups;
};

static bool is_by_age(enum catalog_grouping grouping)
{
    return grouping == CATALOG_BY_MTIME || grouping == CATALOG_BY_ATIME;
}

/* Takes a row of `ages` or of `owners`, as suits the grouping. */
static int add_row(struct summing *summing, const struct tally_row *row, struct error *err)
{
    static const int key_of[] = {
        [CATALOG_BY_USER] = UID,    [CATALOG_BY_GROUP] = GID,       [CATALOG_BY_TYPE] = TYPE,
        [CATALOG_BY_STATE] = STATE, [CATALOG_BY_SIZE] = SIZE_CLASS, [CATALOG_BY_MTIME] = 1,
        [CATALOG_BY_ATIME] = 1};
    struct tally_row group = {.key = {row->key[key_of[summing->grouping]]}};
    memcpy(group.sums, row->sums, sizeof(group.sums));
    return tally_add(&summing->groups, &group, 1, err);
}

static struct tally_row read_row(const struct db_value *columns, size_t keys)
{
    struct tally_row row = {0};
    for (size_t i = 0; i < keys; i++)
        row.key[i] = columns[i].number;
    for (size_t i = 0; i <= SUM_BLOCKS; i++)
        row.sums[i] = (uint64_t)columns[keys + i].number;
    return row;
}

static int take_owner(void *context, const struct db_value *columns, struct error *err)
{
    struct summing *summing = context;
    const struct catalog_filter *filter = &summing->filter;
    struct tally_row row = read_row(columns, TALLY_KEYS);
    bool passes = filter_is_within(filter->uid, row.key[UID]) &&
                  filter_is_within(filter->gid, row.key[GID]) &&
                  filter_is_within(filter->type, row.key[TYPE]) &&
                  filter_is_within(filter->state, row.key[STATE]);
    return passes ? add_row(summing, &row, err) : 0;
}

static int take_age(void *context, const struct db_value *columns, struct error *err)
{
    struct summing *summing = context;
    struct tally_row row = read_row(columns, 2);
    return row.key[0] == (summing->grouping == CATALOG_BY_ATIME) ? add_row(summing, &row, err) : 0;
}

static int take_traits(struct summing *summing, const struct catalog_item *item, struct error *err)
{
    struct traits traits;
    struct tally_row row = {.sums = {1, item->entry.size, item->entry.blocks}};
    if (!traits_parse(item->traits, &traits))
        return 0;
    row.key[0] = traits.project;
    if (summing->grouping == CATALOG_BY_PROJECT)
        return tally_add(&summing->groups, &row, 1, err);
    uint32_t index;
    uint64_t count = 0;
    for (const char *list = traits.osts; traits_next_ost(&list, &index);)
        count++;
    for (const char *list = traits.osts; count > 0 && traits_next_ost(&list, &index);) {
        struct tally_row share = {{index},
                                  {1, item->entry.size / count, item->entry.blocks / count}};
        if (tally_add(&summing->groups, &share, 1, err) < 0)
            return -1;
    }
    return 0;
}

static int take_item(void *context, const struct catalog_item *item, struct error *err)
{
    struct summing *summing = context;
    int is_first = filter_is_first_name(summing->links, item, err);
    if (is_first <= 0)
        return is_first;
    if (summing->grouping >= CATALOG_BY_PROJECT)
        return take_traits(summing, item, err);
    struct tally_row row = is_by_age(summing->grouping)
                               ? edit_age_sums(&item->entry, summing->grouping == CATALOG_BY_ATIME)
                               : edit_owner_sums(item);
    return add_row(summing, &row, err);
}

static int gather(struct catalog *catalog, const char *path, struct summing *summing,
                  struct error *err)
{
    bool has_ages = is_by_age(summing->grouping);
    struct catalog_filter *filter = &summing->filter;
    bool is_stored = !*path && summing->grouping < CATALOG_BY_PROJECT &&
                     (has_ages ? filter_is_empty(filter) : filter_suits_owners(filter));
    if (summing->grouping >= CATALOG_BY_STATE && summing->grouping != CATALOG_BY_PROJECT) {
        if (!filter_is_within(filter->type, S_IFREG))
            return 0;
        filter->type = (struct catalog_range){S_IFREG, S_IFREG};
    }
    if (is_stored) {
        HOLD(&catalog->lock);
        return rows_run(catalog, has_ages ? "ages" : "owners", NULL,
                        has_ages ? take_age : take_owner, summing, err);
    }
    AUTO(links) links = summing->links = links_create(err);
    return links ? catalog_search(catalog, path, filter, take_item, summing, err) : -1;
}

int catalog_sums(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                 enum catalog_grouping grouping, catalog_sum_visitor *visit, void *context,
                 struct error *err)
{
    struct summing summing = {.filter = *filter, .grouping = grouping};
    int result = gather(catalog, path, &summing, err);
    AUTO_TALLY groups = summing.groups;
    for (size_t i = 0; result >= 0 && i < groups.count; i++) {
        const uint64_t *sums = groups.rows[i]->sums;
        struct catalog_sum sum = {sums[SUM_COUNT], sums[SUM_SIZE], sums[SUM_BLOCKS]};
        result = visit(context, groups.rows[i]->key[0], &sum, err);
    }
    return result < 0 ? -1 : 0;
}
