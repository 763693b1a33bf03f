#include "check.h"

#include "base/file.h"
#include "base/io.h"
#include "move/draft.h"
#include "move/listing.h"
#include "move/mover.h"

static void entries_survive_encoding_and_damage_is_refused(void **state)
{
    uint64_t seed = 5;
    for (int i = 0; i < 2000; i++) {
        AUTO_BUFFER bytes = {0};
        struct error err;
        struct entry back;
        struct entry entry = {.path = "a/\xff\n",
                              .target = "../t",
                              .ino = next_random(&seed),
                              .size = next_random(&seed) >> (i % 64),
                              .mtime = {-i, 999999999}};
        entry_encode(&entry, &bytes);
        assert_int_equal(entry_decode(bytes.data, bytes.length, &back, &err), 0);
        assert_true(entry_same_version(&entry, &back));
        assert_string_equal(back.path, entry.path);
        assert_string_equal(back.target, entry.target);
        assert_int_equal(entry_decode(bytes.data, next_random(&seed) % bytes.length, &back, &err),
                         -1);
    }
}

static int count_entry(void *count, const struct entry *entry, struct error *err)
{
    ++*(atomic_int *)count;
    return 0;
}

static void a_listing_cannot_lead_out_of_its_tree(void **state)
{
    struct error err;
    atomic_int count = 0;
    AUTO(listing) listing = listing_create(-1, &err);
    assert_int_equal(
        listing_add(listing, &(struct entry){.path = "a/../../etc", .target = ""}, &err), 0);
    assert_int_equal(listing_replay(listing, count_entry, &count, &err), -1);
    assert_int_equal(count, 0);
}

static struct listing_totals list_numbers(int step, long changed_nanoseconds)
{
    enum { COUNT = 5003 };
    struct error err;
    atomic_int count = 0;
    AUTO(listing) listing = listing_create(-1, &err);
    for (int i = 0; i < COUNT; i++) {
        int number = i * step % COUNT;
        AUTO_FREE char *path = text_format(&err, "%d", number);
        struct entry entry = {.path = path,
                              .target = "",
                              .dev = (uint64_t)step,
                              .ctime = {1, number == 7 ? changed_nanoseconds : 0}};
        assert_int_equal(listing_add(listing, &entry, &err), 0);
    }
    assert_int_equal(
        listing_read_parallel(listing_flush(listing, &err), 4, count_entry, &count, &err), 0);
    assert_int_equal(count, COUNT);
    return listing_totals(listing);
}

static void a_digest_ignores_order_and_device_but_not_a_nanosecond(void **state)
{
    assert_string_equal(list_numbers(1, 0).digest, list_numbers(17, 0).digest);
    assert_string_not_equal(list_numbers(1, 0).digest, list_numbers(1, 1).digest);
}

static void files_with_holes_anywhere_copy_and_compare_exactly(void **state)
{
    uint64_t seed = 6;
    for (int i = 0; i < 40; i++) {
        struct error err;
        struct mover mover = {.bandwidth = i % 2 ? INT64_C(1) << 40 : 0};
        struct entry entry = ENTRY_NONE;
        AUTO_FD int from = file_scratch(&err);
        AUTO_FD int to = file_scratch(&err);
        off_t size = (off_t)(next_random(&seed) % (UINT64_C(100) << (i % 22))) + 1;
        off_t places[5];
        assert_int_equal(ftruncate(from, size), 0);
        for (size_t j = 0; j < COUNT_OF(places); j++) {
            places[j] = (off_t)(next_random(&seed) % (uint64_t)size);
            assert_int_equal(io_write_at(from, "x", 1, places[j]), 0);
        }
        assert_int_equal(entry_stat(from, "", ENTRY_FRESH, &entry), 0);
        assert_int_equal(
            mover_copy(&mover, &(struct transfer){.from = from, .to = to, .entry = &entry}, &err),
            0);
        for (size_t j = 0; j < COUNT_OF(places); j++) {
            char byte = 0;
            assert_int_equal(io_read_at(to, &byte, 1, places[j]), 1);
            assert_int_equal(byte, 'x');
        }
        assert_int_equal(mover_compare(&mover, from, to, &err), 1);
        assert_int_equal(io_write_at(to, "y", 1, (off_t)(next_random(&seed) % (uint64_t)size)), 0);
        assert_int_equal(mover_compare(&mover, from, to, &err), 0);
    }
}

static void only_our_own_names_are_taken_for_drafts(void **state)
{
    assert_true(draft_name_is_ours(draft_name_unique().text));
    assert_false(draft_name_is_ours(".millrace-0123456789abcdef01234567"));
    assert_false(draft_name_is_ours(".millrace-"));
}

static void a_directory_that_only_grows_blocks_has_not_changed(void **state)
{
    struct entry was = {.mode = S_IFDIR | 0755, .size = 1024};
    struct entry now = {.mode = S_IFDIR | 0755, .size = 7168};
    assert_true(entry_same_version(&was, &now));
    now.mtime.tv_sec++;
    assert_false(entry_looks_same(&was, &now));
    now.mtime = was.mtime;
    was.mode = now.mode = S_IFREG | 0644;
    assert_false(entry_looks_same(&was, &now));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_survive_encoding_and_damage_is_refused),
        cmocka_unit_test(a_listing_cannot_lead_out_of_its_tree),
        cmocka_unit_test(a_digest_ignores_order_and_device_but_not_a_nanosecond),
        cmocka_unit_test(files_with_holes_anywhere_copy_and_compare_exactly),
        cmocka_unit_test(only_our_own_names_are_taken_for_drafts),
        cmocka_unit_test(a_directory_that_only_grows_blocks_has_not_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
