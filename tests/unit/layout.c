/* Lustre's layouts, as bytes and as the catalog stores them. */
#include "check.h"

#include <endian.h>

#include "fs/lustre/layout.h"
#include "fs/lustre/layout_api.h"
#include "fs/lustre/layout_traits.h"

enum { MIB = 1 << 20 };

/* Its first MiB is on OST 5, and the rest on OSTs 1 and 2 of a pool. */
struct __attribute__((packed)) sample {
    struct llapi_composite head;
    struct llapi_component components[2];
    struct llapi_striping first;
    struct llapi_object first_object;
    struct llapi_striping second;
    char pool[LLAPI_POOL_BYTES];
    struct llapi_object objects[2];
};

static struct sample make_sample(void)
{
    uint32_t first = offsetof(struct sample, first), second = offsetof(struct sample, second);
    uint32_t flags = htole32(LLAPI_COMPONENT_INIT);
    return (struct sample){
        {htole32(LLAPI_LAYOUT_COMPOSITE), .count = htole16(2)},
        {{htole32(1), flags, 0, htole64(MIB), htole32(first), .size = htole32(second - first)},
         {htole32(2), flags, htole64(MIB), LAYOUT_END, htole32(second),
          .size = htole32((uint32_t)sizeof(struct sample) - second)}},
        {htole32(LLAPI_LAYOUT_PLAIN), .stripe_size = htole32(MIB), .stripe_count = htole16(1)},
        {.ost = htole32(5)},
        {htole32(LLAPI_LAYOUT_POOLED), .stripe_size = htole32(MIB), .stripe_count = htole16(2)},
        "flash",
        {{.ost = htole32(1)}, {.ost = htole32(2)}},
    };
}

static int percent_on(const struct striping *layout, uint64_t size, const char *list)
{
    struct osts osts = {0};
    assert_int_equal(osts_parse(list, &osts, &(struct error){0}), 0);
    return (int)(100 * striping_share_on(layout, size, &osts));
}

static void a_file_is_shared_out_by_its_components_and_stripes(void **state)
{
    struct sample sample = make_sample();
    AUTO_STRIPING layout = {0};
    assert_int_equal(striping_parse((char *)&sample, sizeof(sample), &layout, &(struct error){0}),
                     0);
    assert_int_equal(layout.mirrors, 1);
    assert_string_equal(striping_last_used(&layout)->pool, "flash");
    assert_int_equal(percent_on(&layout, 1000, "5"), 100);
    assert_int_equal(percent_on(&layout, 4 * MIB, "5"), 25);
    assert_int_equal(percent_on(&layout, 4 * MIB, "0x2"), 50);
    assert_int_equal(percent_on(&layout, 4 * MIB, "0-1,5"), 50);
}

static void a_damaged_layout_is_refused_or_read_within_its_bytes(void **state)
{
    struct sample sample = make_sample();
    AUTO_STRIPING layout = {0};
    struct error err;
    for (size_t length = 1; length <= sizeof(sample); length++) {
        AUTO_FREE char *cut = memcpy(malloc(length), &sample, length);
        assert_int_equal(striping_parse(cut, length, &layout, &err),
                         length < sizeof(sample) ? -1 : 0);
        struct sample damaged = sample;
        ((unsigned char *)&damaged)[length - 1] ^= 0xff;
        if (striping_parse((char *)&damaged, sizeof(damaged), &layout, &err) == 0)
            assert_in_range(percent_on(&layout, 4 * MIB, "1"), 0, 100);
    }
}

static void stored_traits_keep_their_meaning(void **state)
{
    struct traits traits;
    assert_true(traits_parse("42;13;7;2;1;3;10,1;flash,disk", &traits));
    assert_int_equal(traits.project, 42);
    assert_int_equal(traits.state.flags, LUSTRE_EXISTS | LUSTRE_RELEASED | LUSTRE_ARCHIVED);
    assert_int_equal(traits.state.archive_id, 7);
    assert_true(traits.mirrors == 2 && traits.is_stale && traits.stripe_count == 3);
    assert_true(traits_have_ost(&traits, 1) && !traits_have_ost(&traits, 0));
    assert_true(traits_have_pool(&traits, "d*") && !traits_have_pool(&traits, ""));
    assert_false(traits_parse("42;13;7", &traits));
    assert_false(traits_parse("", &traits));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_shared_out_by_its_components_and_stripes),
        cmocka_unit_test(a_damaged_layout_is_refused_or_read_within_its_bytes),
        cmocka_unit_test(stored_traits_keep_their_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
