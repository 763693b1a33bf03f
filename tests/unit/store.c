/* The conformance suite of the stores. It runs on a directory and on commands, or on the S3 URL in
 * MILLRACE_TEST_STORE, whose server tests/cli/s3.bats starts. */
#include "check.h"

#include <arpa/inet.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/pool.h"
#include "store/s3.h"
#include "store/s3_attempt.h"
#include "store/s3_sign.h"

struct fixture {
    char dir[64];
    struct archive_config *config;
    struct store *store;
};

#define OK(call)                      \
    do {                              \
        if ((call) < 0)               \
            fail_msg("%s", err.text); \
    } while (0)

static void set_command(struct fixture *fixture, const char *name, const char *before,
                        const char *after)
{
    struct error err;
    AUTO_FREE char *command = text_format(&err, "%s%s%s", before, fixture->dir, after);
    OK(archive_config_set(fixture->config, name, command, &err));
}

/* The state starts as the URL's beginning. */
static int open_fixture(void **state)
{
    struct error err;
    struct fixture *fixture = calloc(1, sizeof(*fixture));
    assert_non_null(fixture);
    snprintf(fixture->dir, sizeof(fixture->dir), "/var/tmp/millrace-test.XXXXXX");
    assert_non_null(mkdtemp(fixture->dir));
    AUTO_FREE char *url = text_format(&err, "%s%s/a b", (const char *)*state,
                                      fixture->dir + (text_starts_with(*state, "command") ? 1 : 0));
    fixture->config = archive_config_create(url, &err);
    assert_non_null(fixture->config);
    fixture->config->part_size = 5 << 20;
    set_command(fixture, "put_command", "install -D {file} ", "/{key}");
    set_command(fixture, "get_command", "cp ", "/{key} {file}");
    set_command(fixture, "remove_command", "rm ", "/{key}");
    set_command(fixture, "list_command", "find ", " -type f -printf '%s %P\\n'");
    fixture->store = store_open(url, fixture->config, true, &err);
    OK(fixture->store ? 0 : -1);
    *state = fixture;
    return 0;
}

static int close_fixture(void **state)
{
    struct error err;
    AUTO_FREE struct fixture *fixture = *state;
    store_close(fixture->store);
    archive_config_free(fixture->config);
    AUTO_FD int holder = open("/var/tmp", O_PATH | O_CLOEXEC);
    return dir_remove_tree(holder, path_name(fixture->dir), &err);
}

static struct store *store_of(void **state)
{
    return ((struct fixture *)*state)->store;
}

static int put(struct store *store, const char *key, const char *text, struct error *err)
{
    return store_put(store, key, &(struct buffer){.data = (char *)text, .length = strlen(text)},
                     err);
}

static void assert_holds(struct store *store, const char *key, const char *text)
{
    struct error err;
    AUTO_BUFFER found = {0};
    OK(store_get(store, key, 1 << 20, &found, &err));
    assert_string_equal(buffer_text(&found), text);
    assert_int_equal(store_size(store, key, &err), strlen(text));
}

static int take_key(void *keys, const struct store_object *object, struct error *err)
{
    return strings_addf(keys, err, "%s=%d", object->key, (int)object->size);
}

static void assert_lists(struct store *store, const char *folder, const char *after,
                         const char *expected)
{
    struct error err;
    AUTO_STRINGS keys = {0};
    AUTO_BUFFER joined = {0};
    OK(store_list(store, folder, after, take_key, &keys, &err));
    strings_sort(&keys);
    for (size_t i = 0; i < keys.count; i++)
        buffer_printf(&joined, "%s;", keys.items[i]);
    assert_string_equal(buffer_text(&joined), expected);
}

static void an_object_reads_back_under_any_name_and_is_never_replaced(void **state)
{
    struct store *store = store_of(state);
    struct error err;
    const char *const keys[] = {"plain", "a/b c+d", "a/%41&<x>?#", "a/$(quo'te\") \xc3\xa9={file}"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        OK(put(store, keys[i], i ? "data" : "", &err));
        assert_int_equal(put(store, keys[i], "other", &err), -1);
        assert_int_equal(err.code, EEXIST);
        assert_holds(store, keys[i], i ? "data" : "");
    }
    assert_lists(store, "a", "", "a/$(quo'te\") \xc3\xa9={file}=4;a/%41&<x>?#=4;a/b c+d=4;");
    assert_int_equal(put(store, "../outside", "", &err), -1);
    assert_int_equal(err.code, EINVAL);
}

static void a_missing_object_is_told_apart_from_other_trouble(void **state)
{
    struct store *store = store_of(state);
    struct error err;
    AUTO_BUFFER found = {0};
    OK(put(store, "dir/gone", "data", &err));
    assert_int_equal(store_get(store, "dir/gone", 3, &found, &err), -1);
    assert_int_equal(err.code, EFBIG);
    OK(store_remove(store, "dir/gone", &err));
    OK(store_remove(store, "dir/gone", &err));
    assert_int_equal(store_size(store, "dir/gone", &err), -1);
    assert_int_equal(err.code, ENOENT);
    AUTO(download) download = download_open(store, "dir/gone", &err);
    assert_int_equal(download_read(download, &(char){0}, 1, 0, &err), -1);
    assert_int_equal(err.code, ENOENT);
}

static void a_listing_has_one_folder_after_a_key(void **state)
{
    struct store *store = store_of(state);
    struct error err;
    const char *const keys[] = {"m/0/1", "m/0/2", "m/1/3", "more/4", "n"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        OK(put(store, keys[i], "x", &err));
    assert_lists(store, "m", "", "m/0/1=1;m/0/2=1;m/1/3=1;");
    assert_lists(store, "m", "m/0/1", "m/0/2=1;m/1/3=1;");
    assert_lists(store, "", "m/1/3", "more/4=1;n=1;");
    assert_lists(store, "none", "", "");
}

static void a_large_object_appears_only_when_finished_and_reads_by_range(void **state)
{
    enum { BYTES = (11 << 20) + 8 };
    struct store *store = store_of(state);
    struct error err;
    uint64_t seed = 1;
    AUTO_FREE uint64_t *words = malloc(2 * BYTES);
    assert_non_null(words);
    for (size_t i = 0; i < BYTES / sizeof(*words); i++)
        words[i] = next_random(&seed);
    char *bytes = (char *)words;
    for (int finishes = 0; finishes < 2; finishes++) {
        AUTO(upload) upload = upload_begin(store, "packs/big", BYTES, &err);
        assert_non_null(upload);
        for (size_t at = 0, length; at < BYTES; at += length) {
            length = 1 + next_random(&seed) % (at % 2 ? 1000 : 1 << 20);
            length = length < BYTES - at ? length : BYTES - at;
            OK(upload_write(upload, bytes + at, length, &err));
        }
        assert_lists(store, "", "", "");
        OK(finishes ? upload_finish(upload, &err) : 0);
    }
    OK(store_tidy(store, "packs", clock_wall_ms() / 1000 + 1, &err));
    AUTO(download) download = download_open(store, "packs/big", &err);
    const size_t ranges[][2] = {{0, BYTES}, {(5 << 20) - 1, 2}, {BYTES - 1, 1}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        OK(download_read(download, bytes + BYTES, ranges[i][1], (int64_t)ranges[i][0], &err));
        assert_true(memcmp(bytes + BYTES, bytes + ranges[i][0], ranges[i][1]) == 0);
    }
    for (int64_t offset = BYTES - 1; offset <= BYTES + 1; offset++) {
        assert_int_equal(download_read(download, bytes, 2, offset, &err), -1);
        assert_int_equal(err.code, ENODATA);
    }
}

struct race {
    struct store *store;
    atomic_int winners;
    atomic_int losers;
};

static void try_to_win(void *context, size_t i)
{
    struct race *race = context;
    struct error err;
    if (put(race->store, "prize", "mine", &err) == 0)
        race->winners++;
    else
        race->losers += err.code == EEXIST;
}

/* Commands cannot promise this. */
static void of_many_who_put_one_key_at_once_one_succeeds(void **state)
{
    struct race race = {.store = store_of(state)};
    pool_for(8, 8, try_to_win, &race);
    assert_int_equal(race.winners, 1);
    assert_int_equal(race.losers, 7);
}

/* The example of a ranged GET in Amazon's documentation of Signature Version 4. */
static void a_signature_is_the_documented_one(void **state)
{
    struct error err;
    char id[] = "AKIAIOSFODNN7EXAMPLE";
    char secret[] = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
    struct sha256_text empty = s3_hash("", 0);
    struct s3_signing signing = {&(struct s3_keys){.id = id, .secret = secret},
                                 "us-east-1",
                                 s3_parse_time("2013-05-24T02:00:00.000+02:00"),
                                 "GET",
                                 "/test.txt",
                                 "",
                                 empty.text};
    AUTO_STRINGS headers = {0};
    OK(strings_add(&headers, "range:bytes=0-9", &err));
    OK(strings_add(&headers, "host:examplebucket.s3.amazonaws.com", &err));
    OK(s3_sign(&signing, &headers, &err));
    assert_has(headers.items[headers.count - 1],
               "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void parts_grow_to_fit_the_number_that_is_allowed(void **state)
{
    struct archive_config config = {.part_size = 16 << 20};
    for (config.max_parts = 1000; config.max_parts <= 10000; config.max_parts *= 10) {
        assert_int_equal(s3_part_bytes(&config, 1 << 30), 16 << 20);
        for (int64_t bytes = 1; bytes < INT64_C(4) << 40; bytes = 3 * bytes + 1)
            assert_true(s3_part_bytes(&config, bytes) * config.max_parts >= bytes);
    }
}

/* Only the rule is tested. Nothing is sent anywhere. */
static void metadata_addresses_are_known_for_what_they_are(void **state)
{
    const char *const texts[] = {"169.254.0.1", "::ffff:169.254.0.1", "fd00:ec2::1", "fe80::1",
                                 "127.0.0.1",   "169.253.0.1",        "::1",         "fd00:1::1"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct sockaddr_in four = {.sin_family = AF_INET};
        struct sockaddr_in6 six = {.sin6_family = AF_INET6};
        bool is_six = inet_pton(AF_INET6, texts[i], &six.sin6_addr);
        assert_true(is_six || inet_pton(AF_INET, texts[i], &four.sin_addr));
        assert_int_equal(s3_is_metadata_address(is_six ? (void *)&six : (void *)&four), i < 4);
    }
}

/* clang-format off */
#define ON(kind, url, test) {kind ": " #test, test, open_fixture, close_fixture, (void *)(url)}
#define CONFORMANCE(kind, url) \
    ON(kind, url, an_object_reads_back_under_any_name_and_is_never_replaced), \
    ON(kind, url, a_missing_object_is_told_apart_from_other_trouble), \
    ON(kind, url, a_listing_has_one_folder_after_a_key), \
    ON(kind, url, a_large_object_appears_only_when_finished_and_reads_by_range)
/* clang-format on */

int main(void)
{
    const char *url = getenv("MILLRACE_TEST_STORE");
    const struct CMUnitTest on_s3[] = {
        CONFORMANCE("s3", url),
        ON("s3", url, of_many_who_put_one_key_at_once_one_succeeds),
    };
    const struct CMUnitTest tests[] = {
        CONFORMANCE("dir", ""),
        ON("dir", "", of_many_who_put_one_key_at_once_one_succeeds),
        CONFORMANCE("command", "command:"),
        cmocka_unit_test(a_signature_is_the_documented_one),
        cmocka_unit_test(parts_grow_to_fit_the_number_that_is_allowed),
        cmocka_unit_test(metadata_addresses_are_known_for_what_they_are),
    };
    return url ? cmocka_run_group_tests(on_s3, NULL, NULL)
               : cmocka_run_group_tests(tests, NULL, NULL);
}
