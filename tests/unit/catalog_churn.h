/* Random changes to a rig's tree, and hints that show whether the catalog has followed them. */
#pragma once

#include "catalog_rig.h"

static inline int list_path(void *paths, const struct catalog_item *item, struct error *err)
{
    return strings_add(paths, item->entry.path, err);
}

/* Any of these may fail, as by moving a directory into itself, and then changes nothing. */
static inline int change_at_random(struct rig *rig, uint64_t *seed)
{
    AUTO_STRINGS paths = {0};
    visit_live(rig, "", list_path, &paths);
    const char *from = paths.items[next_random(seed) % paths.count];
    const char *other = paths.items[next_random(seed) % paths.count];
    const char *names[] = {"a", "b", "a-", "\xff"};
    AUTO_FREE char *to = path_join(other, names[next_random(seed) % 4], &rig->err);
    uint64_t draw = next_random(seed);
    AUTO_FD int fd =
        draw % 16 < 3 ? openat(rig->root, to, O_WRONLY | O_CREAT | O_NOFOLLOW, 0644) : -1;
    struct timespec times[2] = {{(time_t)(draw >> 33), 1}, {(time_t)(draw >> 34) - (1 << 29), 2}};
    switch (draw % 16) {
    case 0 ... 2:
        if (pwrite(fd, "x", 1, (off_t)(draw >> (40 + draw % 23))) < 0)
            return -1;
        /* Blocks that are allotted later may add one for their index, after the scan. */
        return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    case 3 ... 6:
        return mkdirat(rig->root, to, 0755);
    case 7:
        return symlinkat("/nowhere", rig->root, to);
    case 8 ... 9:
        return linkat(rig->root, from, rig->root, to, 0);
    case 10 ... 11:
        return renameat(rig->root, from, rig->root, to);
    case 12:
        return renameat2(rig->root, from, rig->root, other, RENAME_EXCHANGE);
    case 13:
        return utimensat(rig->root, from, times, AT_SYMLINK_NOFOLLOW);
    case 14:
        return fchownat(rig->root, from, (uid_t)(draw >> 62), (gid_t)-1, AT_SYMLINK_NOFOLLOW);
    default:
        return *from ? dir_remove_tree(rig->root, from, &rig->err) : -1;
    }
}

static inline void change_some(struct rig *rig, int count, uint64_t *seed)
{
    while (count > 0)
        count -= change_at_random(rig, seed) == 0;
}

struct hinting {
    struct catalog_update updates[1000];
    size_t count;
};

/* Each entry's hint names the entry, so that one which is lost or misplaced shows. */
static inline int hint_with_own_id(void *context, const struct catalog_item *item,
                                   struct error *err)
{
    struct hinting *hinting = context;
    assert_true(hinting->count < COUNT_OF(hinting->updates));
    struct catalog_update *update = &hinting->updates[hinting->count++];
    *update = (struct catalog_update){item->id, {.state = CATALOG_ARCHIVED}, NULL};
    memcpy(update->hsm.version, &item->id, sizeof(item->id));
    return 0;
}

static inline void hint_all(struct rig *rig, struct hinting *hinting)
{
    hinting->count = 0;
    must(catalog_each(rig->catalog, "", hint_with_own_id, hinting, &rig->err));
    must(catalog_set_hsm(rig->catalog, hinting->updates, hinting->count, &rig->err));
    must(catalog_forget(rig->catalog, "", INT64_MAX, &rig->err));
}

static inline int check_own_hint(void *context, const struct catalog_item *item, struct error *err)
{
    const struct hinting *hinting = context;
    bool was_hinted = false;
    for (size_t i = 0; i < hinting->count; i++)
        was_hinted = was_hinted || fs_id_equal(hinting->updates[i].id, item->id);
    assert_int_equal(item->hsm.state != CATALOG_NEW, was_hinted);
    if (was_hinted)
        assert_memory_equal(item->hsm.version, &item->id, sizeof(item->id));
    return 0;
}

static inline void assert_all_is_right(struct rig *rig, struct hinting *hinting)
{
    assert_catalog_is_the_tree(rig);
    assert_sums_are_right(rig);
    must(catalog_each(rig->catalog, "", check_own_hint, hinting, &rig->err));
}
