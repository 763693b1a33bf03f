#include "check.h"

#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "hsm/layout.h"
#include "hsm/moment.h"
#include "hsm/packer.h"

static void any_node_survives_its_record(void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        struct error err;
        struct db_value columns[ROW_COLUMNS + 1];
        AUTO_BUFFER target = {0};
        AUTO_BUFFER xattrs = {0};
        AUTO_BUFFER line = {0};
        add_random_text(&target, round % 2 ? NULL : "%\t\n0a", 30, &seed);
        buffer_add(&xattrs, &seed, sizeof(seed));
        buffer_add(&xattrs, "", 1);
        struct node node = {
            .id = 2,
            .entry = {.target = target.data,
                      .uid = (uint32_t)next_random(&seed),
                      .mtime = {round ? (int64_t)next_random(&seed) : INT64_MIN, round}},
            .xattrs = xattrs};
        node_to(&node, columns);
        record_format(RECORD_NODE, columns, &line);
        assert_ptr_equal(strchr(line.data, '\n'), line.data + line.length - 1);
        buffer_truncate(&line, line.length - 1);
        assert_int_equal(record_parse(line.data, columns, &err), RECORD_NODE);
        struct node read = node_from(columns);
        assert_string_equal(read.entry.target, target.data);
        assert_int_equal(read.entry.uid, node.entry.uid);
        assert_true(entry_same_time(read.entry.mtime, node.entry.mtime));
        assert_int_equal(read.xattrs.length, xattrs.length);
        assert_memory_equal(read.xattrs.data, xattrs.data, xattrs.length);
    }
}

static void a_name_that_is_accepted_is_one_plain_part(void **state)
{
    uint64_t seed = 5;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        struct error err;
        struct db_value columns[ROW_COLUMNS + 1];
        AUTO_BUFFER line = {0};
        buffer_add_text(&line, "name\t1\t");
        add_random_text(&line, "%2ef0./\t", 6, &seed);
        buffer_add_text(&line, "\t1\t0\t2");
        if (record_parse(line.data, columns, &err) < 0)
            continue;
        const char *text = name_from(columns).text;
        accepted++;
        assert_int_equal(strlen(text), columns[1].length);
        assert_true(*text && !strchr(text, '/') && strcmp(text, ".") != 0 &&
                    strcmp(text, "..") != 0);
    }
    assert_in_range(accepted, 1000, 19000);
}

/* Copies the stream of `from` to `to` in parts, last first, and gives its checksum. */
static struct hex128 pass(const struct layout *layout, int64_t part_bytes, int from, int to)
{
    struct error err;
    struct checksum read = {0};
    struct checksum written = {0};
    AUTO_FREE char *bytes = malloc((size_t)part_bytes);
    for (size_t i = layout_count_parts(layout, part_bytes); i-- > 0;) {
        struct part part = layout_part(layout, part_bytes, i);
        part.bytes = bytes;
        assert_int_equal(layout_read(layout, from, part, &read, &err), 0);
        assert_int_equal(layout_write(layout, to, part, &written, &err), 0);
    }
    assert_true(read.low == written.low);
    return checksum_finish(&read, layout->size);
}

static void a_checksum_depends_on_content_and_not_on_holes_or_parts(void **state)
{
    uint64_t seed = 7;
    for (int round = 0; round < 40; round++) {
        struct error err;
        struct entry entry;
        AUTO_FD int from = file_scratch(&err);
        AUTO_FD int to = file_scratch(&err);
        off_t size = (off_t)(1 + next_random(&seed) % (1 << 19));
        assert_int_equal(ftruncate(from, size) | ftruncate(to, size), 0);
        for (int i = 0; i < round % 9; i++)
            assert_int_equal(io_write_at(from, "x", 1, (off_t)(next_random(&seed) >> 1) % size), 0);
        AUTO_LAYOUT found = {0};
        AUTO_LAYOUT parsed = {0};
        AUTO_LAYOUT whole = {0};
        AUTO_BUFFER extents = {0};
        assert_int_equal(entry_stat(from, "", ENTRY_FRESH, &entry), 0);
        assert_int_equal(layout_find(from, &entry, &found, &err), 0);
        layout_format(&found, &extents);
        struct version version = {.size = size, .extents = buffer_text(&extents)};
        assert_int_equal(layout_parse(&version, &parsed, &err) | layout_whole(size, &whole, &err),
                         0);

        struct hex128 checksum = pass(&parsed, CHECKSUM_BLOCK * (1 + round % 3), from, to);
        assert_string_equal(pass(&whole, PART_BYTES, from, -1).text, checksum.text);
        assert_string_equal(pass(&whole, PART_BYTES, to, -1).text, checksum.text);
        assert_int_equal(io_write_at(to, "y", 1, (off_t)(next_random(&seed) >> 1) % size), 0);
        assert_string_not_equal(pass(&whole, PART_BYTES, to, -1).text, checksum.text);
    }
}

static void extents_that_overlap_or_pass_the_end_are_refused(void **state)
{
    const char *const texts[] = {
        "0+8192,4096+4096",         "8192+4096", "1+4096", "0+100", "-4096+4096", "0+4096,", "0",
        "4096+9223372036854775807", "0+4096x"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct error err;
        AUTO_LAYOUT layout = {0};
        struct version version = {.size = 10000, .extents = texts[i]};
        assert_int_equal(layout_parse(&version, &layout, &err), -1);
    }
}

static void only_a_name_that_a_pack_could_have_is_a_packs(void **state)
{
    assert_true(packer_is_key("packs/0a/0a23456789abcdef0123456789abcdef.tar"));
    assert_true(packer_is_key("packs/0a/0a23456789abcdef0123456789abcdef.tar.zst"));
    assert_false(packer_is_key("packs/0a/0a23456789abcdef0123456789abcdef.tar.old"));
    assert_false(packer_is_key("packs/0a/0a.tar"));
    assert_false(packer_is_key("millrace-archive"));
}

static void moments_are_read_as_people_write_them(void **state)
{
    const int64_t noon = 1769860800 * NS_PER_SECOND;
    const int64_t rest = NS_PER_SECOND - 1;
    const struct {
        const char *text;
        int64_t moment;
    } cases[] = {
        {"2026-01-31 13:00", noon},
        {"2026-01-31", noon - 13 * 3600 * NS_PER_SECOND},
        {"2026-01-31T12:00:00Z", noon + rest},
        {"2026-01-31 12:00:00.25 UTC", noon + NS_PER_SECOND / 4},
        {"2026-01-31T07:00:00,5-05:00", noon + NS_PER_SECOND / 2},
        {"@1769860800", noon + rest},
        {"1769860800.000000001", noon + 1},
        {"2h ago", noon - 7200 * NS_PER_SECOND},
        {"now", noon},
        {"", -1},
        {"2026", -1},
        {"2026-02-30", -1},
        {"2026-01-31 12", -1},
        {"@99999999999999999999", -1},
    };
    setenv("TZ", "CET-1", true);
    tzset();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        if (moment_parse(cases[i].text, noon, &err) != cases[i].moment)
            fail_msg("'%s' was misread", cases[i].text);
    }
}

static int expect_next_row(void *context, const struct db_value *columns, struct error *err)
{
    int64_t *next = context;
    assert_int_equal(columns[0].number, (*next)++);
    assert_string_equal(columns[1].bytes, "some name");
    assert_int_equal(columns[2].type, DB_END);
    return 0;
}

static void a_pile_gives_its_rows_in_order_and_keeps_few_in_memory(void **state)
{
    enum { ROWS = 50000 };
    struct error err;
    AUTO_ROW_PILE pile = {0};
    for (int i = 0; i < ROWS; i++)
        assert_int_equal(row_pile_add(&pile, DB_ARGS(db_int(i), db_text("some name")), &err), 0);
    assert_true((int64_t)pile.batch.capacity < row_pile_bytes(&pile) / 4);
    int64_t next = 0;
    assert_int_equal(row_pile_visit(&pile, expect_next_row, &next, &err), 0);
    assert_int_equal(next, ROWS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_node_survives_its_record),
        cmocka_unit_test(a_name_that_is_accepted_is_one_plain_part),
        cmocka_unit_test(a_checksum_depends_on_content_and_not_on_holes_or_parts),
        cmocka_unit_test(extents_that_overlap_or_pass_the_end_are_refused),
        cmocka_unit_test(only_a_name_that_a_pack_could_have_is_a_packs),
        cmocka_unit_test(moments_are_read_as_people_write_them),
        cmocka_unit_test(a_pile_gives_its_rows_in_order_and_keeps_few_in_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
