#include "check.h"

#include <sys/mman.h>

#include "base/io.h"
#include "base/path.h"
#include "config/blocks.h"
#include "config/config.h"
#include "slurm/hostlist.h"
#include "slurm/lfsccm.h"

static struct config *load(const char *text, struct error *err)
{
    AUTO_FD int fd = memfd_create("config", 0);
    assert_int_equal(io_write(fd, text, strlen(text)), 0);
    return config_load(path_of_fd(fd).text, err);
}

static void a_configuration_reads_however_it_was_saved(void **state)
{
    const char *const texts[] = {
        "cache { directory = \"/a b#c\"; size = 2G; }\nslurm { stage_timeout = 90m; }\n",
        "\xef\xbb\xbf# note\r\nCache\r\n{\r\n\tDIRECTORY\t=\t/a b#c # note\r\n\tSize=2 "
        "GiB\r\n}\r\nslurm{stage-timeout='1h30m'}",
        "cache {\rdirectory = '/a b#c/' // note\rsize = 2048M\r}\rslurm {\rstage_timeout = "
        "5400\r};",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct error err;
        AUTO(config) config = load(texts[i], &err);
        assert_non_null(config);
        assert_string_equal(config->cache.directory, "/a b#c");
        assert_int_equal(config->cache.size, INT64_C(2) << 30);
        assert_int_equal(config->slurm.stage_timeout, 5400000);
        assert_string_equal(config->node.listen, "127.0.0.1");
    }
}

static void a_bad_configuration_is_refused_with_its_place_and_cause(void **state)
{
    const char *const cases[][2] = {
        {"cahce { }", ":1:1: there is no block 'cahce'; did you mean 'cache'?"},
        {"size = 1G", ":1:1: 'size' belongs in block 'cache'"},
        {"cache {\n size = lots }", ":2:2: size: 'lots' is not a size"},
        {"cache { directory = here }", "'here' is not an absolute path"},
        {"cache { size = 1G\nsize = 2G }", ":2:1: 'size' is already set on line 1"},
        {"cache { size = 1G threads = 4 }", "expected ';' or a new line"},
        {"node { port = 70000 }", "not a number from 1 to 65535"},
        {"\ncache {", ":2:1: block 'cache' is not closed"},
        {"cache { directory = \"/a }", ":1:21: this quote is not closed"},
        {"}", "closes no block"},
        {"planner { steer = maybe }", "steer: 'maybe' is neither yes nor no"},
        {"gateway { host = gate }", "block 'gateway' needs host, nodes and paths"},
        {"gateway { paths = /a, b }", "'b' is not an absolute path below /"},
        {"gateway { paths = /a/.. }", "'/a/..' is not an absolute path below /"},
        {"gateway { paths = / }", "'/' is not an absolute path below /"},
        {"a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{", "nested too deeply"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_null(load(cases[i][0], &err));
        assert_has(err.text, cases[i][1]);
    }
}

static void any_text_parses_or_gives_a_place(void **state)
{
    uint64_t seed = 2;
    for (int i = 0; i < 20000; i++) {
        AUTO_BUFFER text = {0};
        struct error err;
        add_random_text(&text, "ab{}=;\"'\\#/ \t\r\n\xc2\xa0", 24, &seed);
        AUTO(block) root = blocks_parse("f", text.data, text.length, &err);
        assert_true(root || text_starts_with(err.text, "f:"));
    }
}

static void host_lists_keep_their_padding(void **state)
{
    AUTO_STRINGS hosts = {0};
    struct error err;
    const char *const expected[] = {"n09", "n10", "n007", "r1x1", "r1x2", "r2x1", "r2x2", "login"};
    assert_int_equal(hostlist_expand("n[09-10,007],r[1-2]x[1-2],login", &hosts, &err), 0);
    assert_int_equal(hosts.count, COUNT_OF(expected));
    for (size_t i = 0; i < hosts.count; i++)
        assert_string_equal(hosts.items[i], expected[i]);
    const char *const bad[] = {"n[1", "n]", "n[2-1]", "n[]", "a,,b", "n[a]", "n[1-99999999]"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(hostlist_expand(bad[i], &hosts, &err), -1);
}

static void lfsccm_conf_gives_each_node_its_ids(void **state)
{
    static const char text[] = "NodeName=b rwid=3\n\n# spare\nNodeName=a rwid=1 roid=2\n";
    static const char twice[] = "NodeName=a[1-2]\nNodeName=a2\n";
    AUTO_LFSCCM lfsccm = {0};
    AUTO_LFSCCM other = {0};
    struct error err;
    assert_int_equal(lfsccm_parse("f", text, strlen(text), &lfsccm, &err), 0);
    assert_int_equal(lfsccm.nodes[0].rwid, 1);
    assert_int_equal(lfsccm.nodes[0].roid, 2);
    assert_true(lfsccm_has_cache(&lfsccm, "b"));
    assert_false(lfsccm_has_cache(&lfsccm, "c"));
    assert_int_equal(lfsccm_parse("f", twice, strlen(twice), &other, &err), -1);
    assert_has(err.text, "node a2 is also on line");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_configuration_reads_however_it_was_saved),
        cmocka_unit_test(a_bad_configuration_is_refused_with_its_place_and_cause),
        cmocka_unit_test(any_text_parses_or_gives_a_place),
        cmocka_unit_test(host_lists_keep_their_padding),
        cmocka_unit_test(lfsccm_conf_gives_each_node_its_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
