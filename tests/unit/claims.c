#include "check.h"

#include <sys/stat.h>
#include <time.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "hsm/claims.h"
#include "hsm/news.h"

struct world {
    char top[64];
    char root[80];
    char catalog[80];
    struct config config;
    char path[256];
};

static const char *at(struct world *world, const char *below)
{
    snprintf(world->path, sizeof(world->path), "%s%s%s", world->root, *below ? "/" : "", below);
    return world->path;
}

static int set_up(void **state)
{
    struct world *world = *state = calloc(1, sizeof(*world));
    snprintf(world->top, sizeof(world->top), "/var/tmp/millrace-claims.XXXXXX");
    assert_non_null(mkdtemp(world->top));
    snprintf(world->root, sizeof(world->root), "%s/fs", world->top);
    snprintf(world->catalog, sizeof(world->catalog), "%s/catalog.db", world->top);
    world->config.filesystem.path = world->root;
    world->config.catalog.file = world->config.catalog.shared = world->catalog;
    setenv("SLURM_CONF", at(world, "slurm.conf"), 1);
    return mkdir(world->root, 0700);
}

static int tear_down(void **state)
{
    struct error err;
    AUTO_FREE struct world *world = *state;
    AUTO_FD int parent = open("/var/tmp", O_RDONLY | O_DIRECTORY);
    return dir_remove_tree(parent, path_name(world->top), &err);
}

/* The names differ in bytes on both sides of '/', which is where sorted look-ups go wrong. */
static void random_path(unsigned *seed, char out[32])
{
    static const char *const names[] = {"a", "a-", "a.b", "a0", "b"};
    int length = sprintf(out, "%s", names[rand_r(seed) % 5]);
    for (int depth = rand_r(seed) % 3; depth > 0; depth--)
        length += sprintf(out + length, "/%s", names[rand_r(seed) % 5]);
}

static void a_path_is_busy_just_when_it_is_at_above_or_below_a_claim(void **state)
{
    struct world *world = *state;
    struct error err;
    unsigned seed = 5;
    AUTO(claims) claims = claims_open(&world->config, &err);
    assert_non_null(claims);
    for (int round = 0; round < 30; round++) {
        char named[4][32];
        char asked[32];
        json_auto_t *list = json_array();
        struct claims_hold hold = {0};
        for (size_t i = 0; i < COUNT_OF(named); i++) {
            random_path(&seed, named[i]);
            assert_int_equal(claims_add(&world->config, list, "7", at(world, named[i]), &err), 0);
        }
        assert_int_equal(claims_hold(&world->config, list, &hold, &err), 0);
        for (int i = 0; i < 40; i++) {
            bool is_busy = false;
            random_path(&seed, asked);
            for (size_t j = 0; j < COUNT_OF(named); j++)
                is_busy = is_busy || path_below(named[j], asked) || path_below(asked, named[j]);
            assert_int_equal(claims_require_free(claims, at(world, asked), &err), is_busy ? -1 : 0);
            assert_true(!is_busy || (err.code == EBUSY && strstr(err.text, "job 7 has named")));
        }
        claims_let_go(&hold);
        assert_int_equal(claims_require_free(claims, at(world, named[0]), &err), 0);
    }
}

static void a_directory_above_the_tree_claims_it_all_until_its_holder_dies(void **state)
{
    struct world *world = *state;
    struct error err;
    struct claims_hold hold = {0};
    json_auto_t *list = json_array();
    AUTO(claims) claims = claims_open(&world->config, &err);
    assert_int_equal(claims_add(&world->config, list, "7", "/usr", &err), 0);
    assert_int_equal(json_array_size(list), 0);
    assert_int_equal(claims_add(&world->config, list, "7", world->top, &err), 0);
    assert_int_equal(claims_hold(&world->config, list, &hold, &err), 0);
    /* An old directory is not listed for each question. */
    AUTO_FREE char *holds = path_parent(hold.file, &err);
    assert_int_equal(utimensat(AT_FDCWD, holds, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    assert_int_equal(claims_require_free(claims, at(world, "any"), &err), -1);
    close_fd(&hold.fd);
    assert_int_equal(claims_require_free(claims, at(world, "any"), &err), 0);
    claims_let_go(&hold);
    assert_int_equal(claims_hold(&world->config, list, &hold, &err), 0);
    assert_int_equal(claims_require_free(claims, at(world, "any"), &err), -1);
    claims_let_go(&hold);
}

static void a_name_with_a_real_star_claims_only_itself(void **state)
{
    struct world *world = *state;
    struct error err;
    json_auto_t *list = json_array();
    assert_int_equal(dir_make_all(at(world, "data/a*"), 0700, &err), 0);
    assert_int_equal(claims_add(&world->config, list, "7", at(world, "data/a*"), &err), 0);
    assert_int_equal(claims_add(&world->config, list, "7", at(world, "data/b*"), &err), 0);
    assert_int_equal(json_array_size(list), 2);
    assert_string_equal(json_text_at(json_array_get(list, 0), "path"), at(world, "data/a*"));
    assert_string_equal(json_text_at(json_array_get(list, 1), "path"), at(world, "data"));
}

static bool never_waits(const void *context)
{
    return false;
}

static void news_wait_for_a_release_that_began_before_them(void **state)
{
    struct world *world = *state;
    struct error err;
    json_auto_t *list = json_array();
    const struct patience none = {never_waits, NULL};
    AUTO_FD int dir = open(world->top, O_RDONLY | O_DIRECTORY);
    AUTO_FD int news = news_open(dir, &err);
    assert_int_equal(claims_add(&world->config, list, "7", at(world, "data"), &err), 0);

    int earlier = news_begin_acting(news);
    assert_int_equal(news_announce(news, list, &none, &err), -1);
    AUTO_FD int later = news_begin_acting(news);
    assert_true(later >= 0);
    json_auto_t *heard = news_read(news, 0, news_end(news), &err);
    assert_true(json_equal(heard, list));
    assert_null(news_read(news, 0, news_end(news) - 1, &err));
    close_fd(&earlier);
    close_fd(&later);
    assert_int_equal(news_announce(news, list, &none, &err), 0);
}

static void a_use_covers_what_is_below_it_and_follows_a_rename(void **state)
{
    struct world *world = *state;
    struct error err;
    int64_t before = time(NULL) - 1;
    assert_int_equal(dir_make_all(at(world, "data/deep"), 0700, &err), 0);
    assert_int_equal(dir_make_all(at(world, "other"), 0700, &err), 0);
    assert_int_equal(claims_note_use(&world->config, at(world, "data/*.h5"), &err), 0);
    AUTO_FREE char *old = text_format(&err, "%s", at(world, "data"));
    assert_int_equal(rename(old, at(world, "moved")), 0);
    assert_int_equal(dir_make_all(old, 0700, &err), 0);
    AUTO(claims) claims = claims_open(&world->config, &err);
    assert_true(claims_last_use(claims, at(world, "moved/deep")) >= before);
    assert_int_equal(claims_last_use(claims, at(world, "data")), 0);
    assert_int_equal(claims_last_use(claims, at(world, "other")), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_path_is_busy_just_when_it_is_at_above_or_below_a_claim),
        TEST(a_directory_above_the_tree_claims_it_all_until_its_holder_dies),
        TEST(a_name_with_a_real_star_claims_only_itself),
        TEST(news_wait_for_a_release_that_began_before_them),
        TEST(a_use_covers_what_is_below_it_and_follows_a_rename),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
