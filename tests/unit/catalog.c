/* What every back end of the catalog must do. postgres.h says how to run it on PostgreSQL. */
#include "catalog_churn.h"

#include "base/clock.h"
#include "catalog/rows.h"
#include "catalog/track.h"
#include "catalog/unrecorded.h"

static const struct catalog_hsm archived = {CATALOG_ARCHIVED, CATALOG_NO_RELEASE, 7,
                                            "ver\0sion\xff", 1234567890123};

static int mark_item(void *rig, const struct catalog_item *item, struct error *err)
{
    struct catalog_update update = {item->id, archived, NULL};
    return catalog_set_hsm(((struct rig *)rig)->catalog, &update, 1, err);
}

static void archive_all(struct rig *rig)
{
    scan(rig, "");
    must(catalog_each(rig->catalog, "", mark_item, rig, &rig->err));
}

static void assert_hint(struct rig *rig, const char *path, enum catalog_state state, uint32_t flags)
{
    struct catalog_hsm hsm = item_at(rig, path).hsm;
    assert_int_equal(hsm.state, state);
    assert_int_equal(hsm.flags, archived.flags | flags);
    assert_int_equal(hsm.archive_id, archived.archive_id);
    assert_int_equal(hsm.archived_at, archived.archived_at);
    assert_memory_equal(hsm.version, archived.version, sizeof(hsm.version));
}

static int add_departure(void *lines, const struct catalog_departure *gone, struct error *err)
{
    return strings_addf(lines, err, "%s %s;", gone->path, gone->is_deleted ? "deleted" : "moved");
}

static void assert_departures(struct rig *rig, const char *expected)
{
    AUTO_STRINGS lines = {0};
    AUTO_BUFFER text = {0};
    must(catalog_departures(rig->catalog, add_departure, &lines, &rig->err));
    strings_sort(&lines);
    for (size_t i = 0; i < lines.count; i++)
        buffer_add_text(&text, lines.items[i]);
    assert_string_equal(buffer_text(&text), expected);
}

static void names_come_in_the_order_of_their_bytes_with_parents_first(void **state)
{
    struct rig *rig = *state;
    make(rig, "a/ a/z a-b \xff\xfe B a/'\"\\%\n/");
    scan(rig, "");
    assert_paths(rig, "", ";B;a;a/'\"\\%\n;a/z;a-b;\xff\xfe;");
    assert_true(fs_id_equal(item_at(rig, "a/z").parent, item_at(rig, "a").id));
    assert_int_equal(catalog_each(rig->catalog, "a/y", add_path, NULL, &rig->err), -1);
    assert_int_equal(rig->err.code, ENOENT);
}

static void a_scan_of_one_path_takes_in_only_what_leads_to_it(void **state)
{
    struct rig *rig = *state;
    struct catalog_freshness freshness;
    make(rig, "a/ a/b/ a/b/c a/other elsewhere");
    scan(rig, "a/b");
    scan(rig, "a/missing/deeper");
    assert_paths(rig, "", ";a;a/b;a/b/c;");
    must(catalog_freshness(rig->catalog, &freshness, &rig->err));
    assert_int_equal(freshness.scanned_at, 0);
    must(unlinkat(rig->root, "a/b/c", 0));
    struct scan_totals totals = scan(rig, "a/b/c");
    assert_int_equal(totals.removed, 1);
    assert_paths(rig, "", ";a;a/b;");
}

static void a_write_makes_a_file_dirty_and_any_other_change_touches_it(void **state)
{
    struct rig *rig = *state;
    make(rig, "written chmodded disguised read");
    struct timespec times[2] = {{1, 2}, {3, 4}};
    must(utimensat(rig->root, "disguised", times, 0));
    archive_all(rig);
    clock_sleep_ms(12);
    make(rig, "written");
    must(fchmodat(rig->root, "chmodded", 0600, 0));
    AUTO_FD int fd = openat(rig->root, "disguised", O_WRONLY);
    must(write(fd, "D", 1));
    must(futimens(fd, times));
    AUTO_FD int reader = openat(rig->root, "read", O_RDONLY);
    must(read(reader, times, 1));
    scan(rig, "");
    assert_hint(rig, "written", CATALOG_DIRTY, CATALOG_TOUCHED);
    assert_hint(rig, "chmodded", CATALOG_ARCHIVED, CATALOG_TOUCHED);
    assert_hint(rig, "disguised", CATALOG_ARCHIVED, CATALOG_TOUCHED);
    assert_hint(rig, "read", CATALOG_ARCHIVED, 0);
}

static void a_hint_for_an_older_version_does_not_hide_a_write(void **state)
{
    struct rig *rig = *state;
    make(rig, "file");
    scan(rig, "");
    struct catalog_item old = item_at(rig, "file");
    make(rig, "file");
    scan(rig, "");
    struct catalog_update updates[] = {{{1, 2}, archived, NULL}, {old.id, archived, &old.entry}};
    must(catalog_set_hsm(rig->catalog, updates, 2, &rig->err));
    assert_sums_are_right(rig);
    scan(rig, "");
    assert_hint(rig, "file", CATALOG_DIRTY, CATALOG_TOUCHED);
}

static void moves_keep_hints_in_whichever_order_they_are_met(void **state)
{
    struct rig *rig = *state;
    make(rig, "a/ a/up z/ z/down m/ m/inner/ m/inner/deep");
    archive_all(rig);
    must(renameat(rig->root, "a/up", rig->root, "z/up"));
    must(renameat(rig->root, "z/down", rig->root, "a/down"));
    must(renameat(rig->root, "m/inner", rig->root, "outer"));
    must(renameat(rig->root, "m", rig->root, "outer/m"));
    struct scan_totals totals = scan(rig, "");
    assert_int_equal(totals.moved, 4);
    assert_int_equal(totals.added + totals.removed, 0);
    assert_catalog_is_the_tree(rig);
    assert_hint(rig, "z/up", CATALOG_ARCHIVED, CATALOG_TOUCHED);
    assert_hint(rig, "a/down", CATALOG_ARCHIVED, CATALOG_TOUCHED);
    assert_hint(rig, "outer/deep", CATALOG_ARCHIVED, 0);
    assert_departures(rig, "a/up moved;m moved;m/inner moved;z/down moved;");
}

static void a_deleted_tree_leaves_a_departure_for_each_name_until_it_is_forgotten(void **state)
{
    struct rig *rig = *state;
    make(rig, "d/ d/e/ d/e/f d/shared replaced");
    must(linkat(rig->root, "d/shared", rig->root, "kept", 0));
    archive_all(rig);
    make(rig, "d/never-archived fresh");
    scan(rig, "");
    must(dir_remove_tree(rig->root, "d", &rig->err));
    must(renameat(rig->root, "fresh", rig->root, "replaced"));
    scan(rig, "");
    reopen(rig);
    assert_departures(rig, "d deleted;d/e deleted;d/e/f deleted;d/shared moved;replaced deleted;");
    assert_int_equal(item_at(rig, "replaced").hsm.state, CATALOG_NEW);
    assert_sums_are_right(rig);
    must(catalog_forget(rig->catalog, "", 0, &rig->err));
    must(catalog_forget(rig->catalog, "d/e", INT64_MAX, &rig->err));
    assert_departures(rig, "d deleted;d/shared moved;replaced deleted;");
}

static void a_file_that_moved_out_of_sight_gets_its_hint_back(void **state)
{
    struct rig *rig = *state;
    make(rig, "a/ a/d/ a/d/file b/");
    archive_all(rig);
    must(renameat(rig->root, "a/d", rig->root, "b/d"));
    scan(rig, "a");
    assert_departures(rig, "a/d deleted;a/d/file deleted;");
    scan(rig, "b");
    assert_departures(rig, "a/d moved;a/d/file moved;");
    assert_hint(rig, "b/d/file", CATALOG_ARCHIVED, CATALOG_TOUCHED);
    assert_sums_are_right(rig);
}

static void a_file_that_takes_over_an_inode_number_is_new(void **state)
{
    struct rig *rig = *state;
    struct fs_file file;
    make(rig, "file");
    must(fs_examine(rig->fs, rig->root, "file", &file));
    if (!dir_is_local(rig->root) || !(file.status.stx_mask & STATX_BTIME))
        skip();
    archive_all(rig);
    clock_sleep_ms(12);
    must(unlinkat(rig->root, "file", 0));
    make(rig, "file");
    scan(rig, "");
    assert_int_equal(item_at(rig, "file").hsm.state, CATALOG_NEW);
    assert_departures(rig, "file deleted;");
}

static void there_is_one_writer_and_a_reader_keeps_its_view(void **state)
{
    struct rig *rig = *state;
    assert_null(catalog_open(&rig->place, CATALOG_READ, &rig->err));
    assert_int_equal(rig->err.code, ENOENT);
    assert_null(catalog_open(&rig->place, CATALOG_WRITE, &rig->err));
    assert_int_equal(rig->err.code, EBUSY);
    scan(rig, "");
    AUTO(catalog) reader = catalog_open(&rig->place, CATALOG_READ, &rig->err);
    make(rig, "later");
    scan(rig, "");
    assert_int_equal(catalog_at(reader, "later", NULL, NULL, &rig->err), 0);
    assert_int_equal(catalog_set_hsm(reader, NULL, 0, &rig->err), -1);
    assert_int_equal(rig->err.code, EROFS);
}

static int count_name(void *count, const struct catalog_item *item, struct error *err)
{
    ++*(int *)count;
    return 0;
}

static void directories_and_links_may_outgrow_a_page_and_a_batch(void **state)
{
    struct rig *rig = *state;
    char name[16];
    int count = 0;
    make(rig, "d/ file");
    for (int i = 0; i < 2304; i++) {
        snprintf(name, sizeof(name), "d/%d", i);
        must(linkat(rig->root, "file", rig->root, name, 0));
    }
    scan(rig, "");
    assert_int_equal(
        catalog_names_of(rig->catalog, item_at(rig, "file").id, count_name, &count, &rig->err),
        2305);
    for (int i = 0; i < 2304; i += 3) {
        snprintf(name, sizeof(name), "d/%d", i);
        must(unlinkat(rig->root, name, 0));
    }
    struct scan_totals totals = scan(rig, "");
    assert_int_equal(totals.removed, 768);
    assert_catalog_is_the_tree(rig);
    assert_sums_are_right(rig);
}

/* Each statement costs a server far more, so it gets the first of the same random rounds. */
static int rounds(const struct rig *rig, int all)
{
    return rig->place.postgres ? all / 3 : all;
}

static void after_any_changes_a_scan_leaves_names_sums_and_hints_right(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE struct hinting *hinting = calloc(1, sizeof(*hinting));
    uint64_t seed = 11;
    for (int round = 0; round < rounds(rig, 60); round++) {
        for (int part = round % 3; part > 0; part--) {
            AUTO_STRINGS paths = {0};
            visit_live(rig, "", list_path, &paths);
            change_some(rig, 5, &seed);
            scan(rig, paths.items[next_random(&seed) % paths.count]);
            assert_sums_are_right(rig);
        }
        change_some(rig, 8, &seed);
        scan(rig, "");
        assert_all_is_right(rig, hinting);
        hint_all(rig, hinting);
    }
}

/* Returns how many turns it took. */
static int track(struct rig *rig, bool is_whole, struct scan_totals *totals)
{
    struct track_round round = {0};
    int turns = 0;
    clock_sleep_ms(TRACK_SETTLE_MS + 1);
    for (; !round.is_done || round.leaves_work; turns++) {
        struct track_turn turn = {.doubts_all = is_whole && turns == 0, .sweeps = true};
        must(catalog_track(rig->catalog, rig->fs, &turn, &round,
                           &(struct scan_options){.threads = 3}, totals, &rig->err));
    }
    return turns;
}

static void a_scan_in_the_shortest_turns_leaves_names_sums_and_hints_right(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE struct hinting *hinting = calloc(1, sizeof(*hinting));
    uint64_t seed = 5;
    for (int round = 0; round < rounds(rig, 15); round++) {
        change_some(rig, 25, &seed);
        assert_true(track(rig, true, &(struct scan_totals){0}) > 1);
        assert_all_is_right(rig, hinting);
        hint_all(rig, hinting);
    }
}

static void a_directory_that_a_scan_only_passed_through_is_listed_later(void **state)
{
    struct rig *rig = *state;
    struct scan_totals totals = {0};
    make(rig, "old/ old/file");
    scan(rig, "");
    make(rig, "a/ a/b/ a/b/c a/other");
    scan(rig, "a/b");
    track(rig, false, &totals);
    assert_paths(rig, "a", "a;a/b;a/b/c;a/other;");
    assert_int_equal(totals.seen, 2);
}

static void a_link_survives_while_its_directory_is_not_where_the_catalog_has_it(void **state)
{
    struct rig *rig = *state;
    make(rig, "a/ a/first second/");
    must(linkat(rig->root, "a/first", rig->root, "second/old", 0));
    scan(rig, "");
    must(renameat(rig->root, "a", rig->root, "b"));
    must(renameat(rig->root, "second/old", rig->root, "second/new"));
    scan(rig, "second/new");
    must(catalog_scan(rig->catalog, rig->fs, &(struct strings){(char *[]){(char[]){"b"}, NULL}, 1},
                      &(struct scan_options){.is_shallow = true}, &(struct scan_totals){0},
                      &rig->err));
    track(rig, false, &(struct scan_totals){0});
    assert_paths(rig, "", ";b;b/first;second;second/new;");
}

static void *close_soon(void *catalog)
{
    clock_sleep_ms(200);
    catalog_close(catalog);
    return NULL;
}

static void a_writer_waits_only_for_one_that_takes_a_turn(void **state)
{
    struct rig *rig = *state;
    pthread_t closer;
    for (enum catalog_access access = CATALOG_WRITE; access <= CATALOG_WRITE_IF_FREE; access++) {
        assert_null(catalog_open(&rig->place, access, &rig->err));
        assert_int_equal(rig->err.code, EBUSY);
    }
    catalog_close(TAKE(rig->catalog));
    struct catalog *first = catalog_open(&rig->place, CATALOG_WRITE_TURN, &rig->err);
    assert_non_null(first);
    assert_null(catalog_open(&rig->place, CATALOG_WRITE_IF_FREE, &rig->err));
    assert_int_equal(pthread_create(&closer, NULL, close_soon, first), 0);
    reopen(rig);
    pthread_join(closer, NULL);
}

/* Stands between the catalog and its back end. */
static struct {
    struct catalog *catalog;
    const struct catalog_backend *real;
    struct catalog_backend backend;
    long until_failure;
    long writes;
} spy;

static int spy_on(struct db *db, const char *statement, const struct db_each *each,
                  struct error *err)
{
    if (--spy.until_failure == 0)
        return error_set(err, EIO, "planned failure");
    /* An old transaction is committed at the next chance. */
    if (spy.until_failure > 0 && spy.catalog->began_ms != 0 && spy.until_failure % 50 == 0)
        spy.catalog->began_ms = -1000000;
    if (spy.until_failure > 0 || each->visit || each->width == 0)
        return spy.real->run(db, statement, each, err);
    int changes[PAGE_ROWS];
    struct db_each counted = {each->args, each->width, each->count,
                              .changes = each->changes ? each->changes : changes};
    if (spy.real->run(db, statement, &counted, err) < 0)
        return -1;
    for (size_t i = 0; i < each->count && strcmp(statement, "set_fact") != 0; i++)
        spy.writes += counted.changes[i];
    return 0;
}

static void start_spying(struct rig *rig, long until_failure)
{
    spy.catalog = rig->catalog;
    spy.real = rig->catalog->backend;
    spy.backend = *spy.real;
    spy.backend.run = spy_on;
    spy.until_failure = until_failure;
    spy.writes = 0;
    rig->catalog->backend = &spy.backend;
}

static void a_scan_writes_only_what_has_changed(void **state)
{
    struct rig *rig = *state;
    uint64_t seed = 3;
    make(rig, "file");
    change_some(rig, 60, &seed);
    make(rig, "last");
    scan(rig, "");
    start_spying(rig, 0);
    scan(rig, "");
    assert_int_equal(spy.writes, 0);
    must(fchmodat(rig->root, "last", 0600, 0));
    scan(rig, "");
    assert_int_equal(spy.writes, 1);
}

static void a_scan_that_stops_anywhere_is_finished_by_the_next(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE struct hinting *hinting = calloc(1, sizeof(*hinting));
    uint64_t seed = 7;
    int failures = 0;
    change_some(rig, 30, &seed);
    scan(rig, "");
    for (int round = 0; round < rounds(rig, 40); round++) {
        struct scan_totals totals = {0};
        hint_all(rig, hinting);
        change_some(rig, 8, &seed);
        start_spying(rig, 1 + (long)(next_random(&seed) % 300));
        failures += try_scan(rig, "", &totals) < 0;
        reopen(rig);
        assert_directory_sums_are_right(rig);
        scan(rig, "");
        assert_all_is_right(rig, hinting);
    }
    assert_true(failures > rounds(rig, 40) / 2);
}

static void a_search_finds_what_a_walk_would_in_the_same_order(void **state)
{
    struct rig *rig = *state;
    AUTO_BUFFER found = {0};
    struct catalog_filter filter = catalog_filter_any();
    make(rig, "a\xff/ a\xff/long-name a\xff-b a\xff/a\xff/ a\xff/a\xff/xa\xff other");
    scan(rig, "");
    filter.name_part = "a\xff";
    must(catalog_search(rig->catalog, "", &filter, add_path, &found, &rig->err));
    filter = catalog_filter_any();
    filter.size = (struct catalog_range){9, 12};
    filter.type = (struct catalog_range){S_IFREG, S_IFREG};
    must(catalog_search(rig->catalog, "a\xff", &filter, add_path, &found, &rig->err));
    assert_string_equal(found.data, "a\xff;a\xff/a\xff;a\xff/a\xff/xa\xff;a\xff-b;"
                                    "a\xff/a\xff/xa\xff;a\xff/long-name;");
}

static void a_tree_whose_path_is_longer_than_an_index_takes_is_deleted_and_forgotten(void **state)
{
    struct rig *rig = *state;
    AUTO_BUFFER path = {0};
    uint64_t seed = 9;
    for (int depth = 0; depth < 15; depth++) {
        for (int i = 0; i < 250; i++)
            buffer_printf(&path, "%c", (int)('0' + next_random(&seed) % 200));
        buffer_add_text(&path, "/");
        make(rig, path.data);
    }
    AUTO_FREE char *first = text_format(&rig->err, "%sfirst", path.data);
    AUTO_FREE char *second = text_format(&rig->err, "%ssecond", path.data);
    AUTO_FREE char *left = text_format(&rig->err, "%s deleted;", second);
    make(rig, first);
    make(rig, second);
    archive_all(rig);
    must(unlinkat(rig->root, first, 0));
    must(unlinkat(rig->root, second, 0));
    struct scan_totals totals = scan(rig, "");
    assert_int_equal(totals.removed, 2);
    must(catalog_forget(rig->catalog, first, INT64_MAX, &rig->err));
    assert_departures(rig, left);
    assert_sums_are_right(rig);
}

static void forgetting_a_path_reads_only_its_own_departures(void **state)
{
    struct rig *rig = *state;
    char name[16];
    make(rig, "d/ d.x d0 d\xff e/");
    for (int i = 0; i < 2 * (PAGE_ROWS + 9); i++) {
        snprintf(name, sizeof(name), "%c/%d", "de"[i % 2], i);
        make(rig, name);
    }
    archive_all(rig);
    for (const char *const *at = (const char *[]){"d", "d.x", "d0", "d\xff", "e", NULL}; *at; at++)
        must(dir_remove_tree(rig->root, *at, &rig->err));
    scan(rig, "");
    start_spying(rig, 1000);
    must(catalog_forget(rig->catalog, "elsewhere", INT64_MAX, &rig->err));
    assert_int_equal(spy.until_failure, 999);
    must(catalog_forget(rig->catalog, "d", INT64_MAX, &rig->err));
    must(catalog_forget(rig->catalog, "e", INT64_MAX, &rig->err));
    assert_departures(rig, "d.x deleted;d0 deleted;d\xff deleted;");
    must(catalog_forget(rig->catalog, "", INT64_MAX, &rig->err));
    assert_departures(rig, "");
}

static void rankings_and_what_an_archive_lacks_come_from_the_tables(void **state)
{
    struct rig *rig = *state;
    AUTO_BUFFER found = {0};
    struct catalog_filter any = catalog_filter_any();
    make(rig, "d/ d/large e/ e/a e/bb e/ccc");
    AUTO_FD int large = openat(rig->root, "d/large", O_WRONLY);
    must(ftruncate(large, 2 << 20));
    archive_all(rig);
    must(
        catalog_top(rig->catalog, "", &any, CATALOG_LARGEST_FILES, 2, add_path, &found, &rig->err));
    must(catalog_top(rig->catalog, "", &any, CATALOG_LARGEST_DIRS, 1, add_path, &found, &rig->err));
    must(catalog_top(rig->catalog, "", &any, CATALOG_FULLEST_DIRS, 1, add_path, &found, &rig->err));
    assert_string_equal(found.data, "d/large;e/ccc;d;e;");
    buffer_truncate(&found, 0);
    clock_sleep_ms(12);
    must(fchmodat(rig->root, "e/a", 0600, 0));
    make(rig, "d/new/ d/new/file");
    scan(rig, "");
    must(catalog_unrecorded(rig->catalog, add_path, &found, &rig->err));
    assert_string_equal(found.data, "d;e/a;d/new;");
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, start_rig, stop_rig)
    const struct CMUnitTest tests[] = {
        TEST(names_come_in_the_order_of_their_bytes_with_parents_first),
        TEST(a_scan_of_one_path_takes_in_only_what_leads_to_it),
        TEST(a_write_makes_a_file_dirty_and_any_other_change_touches_it),
        TEST(a_hint_for_an_older_version_does_not_hide_a_write),
        TEST(moves_keep_hints_in_whichever_order_they_are_met),
        TEST(a_deleted_tree_leaves_a_departure_for_each_name_until_it_is_forgotten),
        TEST(a_file_that_moved_out_of_sight_gets_its_hint_back),
        TEST(a_file_that_takes_over_an_inode_number_is_new),
        TEST(there_is_one_writer_and_a_reader_keeps_its_view),
        TEST(directories_and_links_may_outgrow_a_page_and_a_batch),
        TEST(after_any_changes_a_scan_leaves_names_sums_and_hints_right),
        TEST(a_scan_in_the_shortest_turns_leaves_names_sums_and_hints_right),
        TEST(a_directory_that_a_scan_only_passed_through_is_listed_later),
        TEST(a_link_survives_while_its_directory_is_not_where_the_catalog_has_it),
        TEST(a_writer_waits_only_for_one_that_takes_a_turn),
        TEST(a_scan_writes_only_what_has_changed),
        TEST(a_scan_that_stops_anywhere_is_finished_by_the_next),
        TEST(a_search_finds_what_a_walk_would_in_the_same_order),
        TEST(a_tree_whose_path_is_longer_than_an_index_takes_is_deleted_and_forgotten),
        TEST(rankings_and_what_an_archive_lacks_come_from_the_tables),
        TEST(forgetting_a_path_reads_only_its_own_departures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
