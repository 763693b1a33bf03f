/* A real tree and an empty catalog for each test of catalog.c, and checks that hold at any time. */
#pragma once

#include "postgres.h"

#include <inttypes.h>

#include "base/dir.h"
#include "base/path.h"
#include "catalog/scan.h"
#include "catalog/totals.h"

#define must(call)                        \
    do {                                  \
        if ((call) < 0)                   \
            fail_msg("%s failed", #call); \
    } while (0)

struct rig {
    char top[64];
    struct catalog_config place;
    struct fs *fs;
    struct catalog *catalog;
    int root;
    struct error err;
};

static inline void reopen(struct rig *rig)
{
    cleanup_catalog(&rig->catalog);
    if (!(rig->catalog = catalog_open(&rig->place, CATALOG_WRITE, &rig->err)))
        fail_msg("%s", rig->err.text);
}

static inline int start_rig(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof(*rig));
    snprintf(rig->top, sizeof(rig->top), "/var/tmp/millrace-test.XXXXXX");
    assert_non_null(mkdtemp(rig->top));
    AUTO_FREE char *tree = path_join(rig->top, "tree", &rig->err);
    must(mkdir(tree, 0755));
    assert_non_null(rig->fs = fs_open(tree, &rig->err));
    rig->root = fs_root(rig->fs);
    rig->place.file = path_join(rig->top, "new directory/catalog.db", &rig->err);
    rig->place.postgres = postgres_without(catalog_schema.name);
    reopen(rig);
    return 0;
}

static inline int stop_rig(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    cleanup_catalog(&rig->catalog);
    cleanup_fs(&rig->fs);
    free(rig->place.file);
    AUTO_FD int holder = open("/var/tmp", O_PATH);
    return dir_remove_tree(holder, path_name(rig->top), &rig->err);
}

/* Makes each of the space-separated paths: a directory if it ends in a slash, else a file. */
static inline void make(struct rig *rig, const char *paths)
{
    AUTO_FREE char *copy = strdup(paths);
    for (char *rest = copy, *path; (path = strsep(&rest, " "));) {
        if (path[strlen(path) - 1] == '/') {
            must(mkdirat(rig->root, path, 0755));
            continue;
        }
        AUTO_FD int fd = openat(rig->root, path, O_WRONLY | O_CREAT | O_APPEND, 0644);
        must(write(fd, path, strlen(path)));
    }
}

static inline int try_scan(struct rig *rig, const char *path, struct scan_totals *totals)
{
    char *items[] = {(char *)path, NULL};
    return catalog_scan(rig->catalog, rig->fs, &(struct strings){items, 1},
                        &(struct scan_options){.threads = 3}, totals, &rig->err);
}

static inline struct scan_totals scan(struct rig *rig, const char *path)
{
    struct scan_totals totals = {0};
    if (try_scan(rig, path, &totals) < 0)
        fail_msg("%s", rig->err.text);
    assert_int_equal(totals.failed, 0);
    return totals;
}

static inline int keep_item(void *kept, const struct catalog_item *item, struct error *err)
{
    *(struct catalog_item *)kept = *item;
    return 0;
}

/* Its strings are not valid. */
static inline struct catalog_item item_at(struct rig *rig, const char *path)
{
    struct catalog_item item = {0};
    assert_int_equal(catalog_at(rig->catalog, path, keep_item, &item, &rig->err), 1);
    return item;
}

static inline int add_path(void *text, const struct catalog_item *item, struct error *err)
{
    buffer_printf(text, "%s;", item->entry.path);
    return 0;
}

static inline void assert_paths(struct rig *rig, const char *path, const char *expected)
{
    AUTO_BUFFER text = {0};
    must(catalog_each(rig->catalog, path, add_path, &text, &rig->err));
    assert_string_equal(buffer_text(&text), expected);
}

static inline int describe(void *lines, const struct catalog_item *item, struct error *err)
{
    const struct entry *e = &item->entry;
    return strings_addf(lines, err,
                        "%s>%s %s %" PRIo64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
                        " %" PRId64 " %" PRId64,
                        e->path, e->target, fs_id_show(item->id).text, e->mode, e->uid, e->nlink,
                        e->size, e->blocks, entry_time_ns(e->mtime), entry_time_ns(e->ctime));
}

static inline void visit_live(struct rig *rig, const char *path, catalog_visitor *visit,
                              void *context)
{
    AUTO_BUFFER target = {0};
    AUTO_STRINGS names = {0};
    struct catalog_item item = {.entry = {.path = path, .target = ""}};
    must(scan_examine(rig->fs, rig->root, path, &item.entry, &item.id));
    must(entry_read_target(rig->root, path, &item.entry, &target));
    must(visit(context, &item, &rig->err));
    AUTO_FD int dir = S_ISDIR(item.entry.mode) ? dir_open(rig->root, path) : -1;
    if (dir >= 0)
        must(dir_list(dir, &names, &rig->err));
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *below = path_join(path, names.items[i], &rig->err);
        visit_live(rig, below, visit, context);
    }
}

static inline void assert_same_lines(const struct strings *a, const struct strings *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        assert_string_equal(a->items[i], b->items[i]);
    assert_int_equal(a->count, b->count);
}

static inline void assert_catalog_is_the_tree(struct rig *rig)
{
    AUTO_STRINGS live = {0};
    AUTO_STRINGS known = {0};
    visit_live(rig, "", describe, &live);
    must(catalog_each(rig->catalog, "", describe, &known, &rig->err));
    assert_same_lines(&known, &live);
}

struct recount {
    struct strings ids;
    struct catalog_sum sum;
};

static inline int recount_item(void *context, const struct catalog_item *item, struct error *err)
{
    struct recount *recount = context;
    if (item->entry.nlink > 1 && strings_contain(&recount->ids, fs_id_show(item->id).text))
        return 0;
    recount->sum.count++;
    recount->sum.size += item->entry.size;
    recount->sum.blocks += item->entry.blocks;
    return strings_add(&recount->ids, fs_id_show(item->id).text, err);
}

static inline int ignore_sum(void *context, const char *path, const struct catalog_sum *sum,
                             struct error *err)
{
    return 0;
}

static inline int check_directory(void *context, const struct catalog_item *item, struct error *err)
{
    struct rig *rig = context;
    struct recount recount = {0};
    struct catalog_sum stored = {0};
    /* At depth 0 the root's sum would come from the owners' instead. */
    struct catalog_du_options options = {catalog_filter_any(), !*item->entry.path, false,
                                         ignore_sum, NULL};
    if (!S_ISDIR(item->entry.mode))
        return 0;
    AUTO(catalog_du) du = catalog_du_create(rig->catalog, &options, err);
    must(catalog_du_add(du, item->entry.path, &stored, err));
    must(catalog_each(rig->catalog, item->entry.path, recount_item, &recount, err));
    strings_free(&recount.ids);
    assert_memory_equal(&stored, &recount.sum, sizeof(stored));
    return 0;
}

static inline int describe_sum(void *lines, int64_t key, const struct catalog_sum *sum,
                               struct error *err)
{
    return strings_addf(lines, err, "%" PRId64 ": %" PRIu64 " %" PRIu64 " %" PRIu64, key,
                        sum->count, sum->size, sum->blocks);
}

static inline void assert_directory_sums_are_right(struct rig *rig)
{
    must(catalog_each(rig->catalog, "", check_directory, rig, &rig->err));
}

static inline void assert_sums_are_right(struct rig *rig)
{
    struct catalog_filter any = catalog_filter_any();
    /* Everything passes it, but stored sums cannot answer it. */
    struct catalog_filter all = any;
    all.size.least = 0;
    for (enum catalog_grouping by = CATALOG_BY_USER; by <= CATALOG_BY_ATIME; by++) {
        AUTO_STRINGS stored = {0};
        AUTO_STRINGS counted = {0};
        must(catalog_sums(rig->catalog, "", &any, by, describe_sum, &stored, &rig->err));
        must(catalog_sums(rig->catalog, "", &all, by, describe_sum, &counted, &rig->err));
        assert_same_lines(&stored, &counted);
    }
    assert_directory_sums_are_right(rig);
}
