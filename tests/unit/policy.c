/* The policy language, how it is judged, and the schedule. */
#include "check.h"

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "catalog/scan.h"
#include "policy/bounds.h"
#include "policy/judge.h"
#include "policy/schedule.h"

#define DEFINED "define_policy p { scope = all; default_action = common.log; }\n"
#define WHEN(condition) DEFINED "p_rules { rule default { condition { " condition " } } }"

enum { DAY = 86400 };

static char top[] = "/var/tmp/millrace-unit.XXXXXX";
static struct buffer heard;

static void hear(void *context, const char *text)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&lock);
    buffer_printf(&heard, "%s\n", text);
}

static const struct reporter listener = {hear, NULL};

static void put(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int enter(void **state)
{
    struct error err;
    umask(022);
    if (!mkdtemp(top) || chdir(top) < 0 || mkdir("fs", 0755) < 0 || mkdir("home", 0755) < 0)
        return -1;
    AUTO_FREE char *settings = text_format(
        &err, "filesystem { path = %s/fs }\npolicy { file = %s/site.conf }\n", top, top);
    put("home/millrace.conf", settings);
    return setenv("MILLRACE_HOME", "home", 1);
}

static int leave(void **state)
{
    struct error err;
    buffer_free(&heard);
    AUTO_FD int parent = open("..", O_RDONLY | O_CLOEXEC);
    return dir_remove_tree(parent, path_name(top), &err);
}

static struct policies *load(const char *text, struct error *err)
{
    buffer_truncate(&heard, 0);
    put("site.conf", text);
    return policies_load(NULL, "site.conf", &listener, &listener, err);
}

struct rig {
    struct config *config;
    struct policies *policies;
    struct engine *engine;
};

static void rig_close(struct rig *rig)
{
    cleanup_engine(&rig->engine);
    cleanup_policies(&rig->policies);
    cleanup_config(&rig->config);
}

#define AUTO_RIG __attribute__((cleanup(rig_close))) struct rig

static struct rig rig_open(const char *text)
{
    struct error err;
    struct rig rig = {config_load(NULL, &err), load(text, &err), NULL};
    struct engine_setup setup = {rig.config, rig.policies, listener, listener, listener, true};
    if (!rig.config || !rig.policies || !(rig.engine = engine_open(&setup, &err))) {
        fail_msg("%s in: %s", err.text, text);
        abort(); /* The analyser does not know that this is never reached. */
    }
    return rig;
}

/* For a file of this size, last used ten days ago. */
static enum verdict_kind verdict_on(const struct rig *rig, const char *path, uint64_t size)
{
    struct error err;
    struct verdict verdict;
    struct timespec then = {time(NULL) - 10 * DAY, 0};
    struct entry entry = {path, "", .mode = S_IFREG, .size = size, .atime = then, .mtime = then};
    struct subject subject = {rig->engine, {.entry = entry}, clock_wall_ns(), .dir = -1};
    assert_int_equal(judge_policy(&subject, rig->policies->first, &verdict, &err), 0);
    return verdict.kind;
}

static void operators_group_to_the_right(void **state)
{
    /* Bit N of `truths` is the result when a, b and c are bits 0, 1 and 2 of N. */
    static const struct {
        const char *definition;
        unsigned truths;
        bool warns;
    } cases[] = {
        {"name == *a* and name == *b* or name == *c*", 0xa8, true},
        {"name == *a* or name == *b* and name == *c*", 0xea, true},
        {"(name == *a* and name == *b*) or name == *c*", 0xf8, false},
        {"not name == *a* and name == *b*", 0x44, false},
        {"NOT (name == *a* OR name == *b*) AND name == *c*", 0x10, false},
        {"name == *a* and name == *b* or name == *c* and name != *a*", 0x88, true},
        {"A inter B union C", 0xa8, true},
        {"A union B inter C", 0xea, true},
        {"not A inter B", 0x77, true},
        {"(not A) inter B", 0x44, false},
        {"A inter not B union C", 0x02, true},
        {"fileclass == [ab] and fileclass != c", 0x0e, false},
        {"fileclass == \"\"", 0x01, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER text = {0};
        for (const char *name = "abc"; *name; name++)
            buffer_printf(&text, "FileClass %c { definition { name == *%c* } }\n", *name, *name);
        buffer_printf(&text, "FileClass x { definition { %s } }\n%s", cases[i].definition,
                      WHEN("fileclass == x"));
        AUTO_RIG rig = rig_open(text.data);
        unsigned truths = 0;
        for (unsigned n = 0; n < 8; n++) {
            char name[] = {n & 1 ? 'a' : '_', n & 2 ? 'b' : '_', n & 4 ? 'c' : '_', '\0'};
            truths |= (unsigned)(verdict_on(&rig, name, 0) == VERDICT_ACT) << n;
        }
        if (truths != cases[i].truths || (heard.length > 0) != cases[i].warns)
            fail_msg("%s gives %#x, and: %s", cases[i].definition, truths, buffer_text(&heard));
    }
}

static void criteria_mean_what_they_do_in_robinhood(void **state)
{
    static const struct {
        const char *text;
        enum verdict_kind kind;
    } cases[] = {
        {WHEN("tree == a"), VERDICT_ACT},
        {WHEN("tree == \"./a//b/\""), VERDICT_ACT},
        {WHEN("tree == a/b/File.txt"), VERDICT_ACT},
        {WHEN("tree == a/b/File"), VERDICT_UNMET},
        {WHEN("tree == /var/tmp/*/fs/a"), VERDICT_ACT},
        {WHEN("path == a/*"), VERDICT_UNMET},
        {WHEN("path == a/** and path == **/File.??? and tree == **/b"), VERDICT_ACT},
        {WHEN("path == **/b?File.txt"), VERDICT_UNMET},
        {WHEN("name == file.txt"), VERDICT_UNMET},
        {WHEN("iname == 'file.TXT' and depth == 2 and owner == 0 and group == ro*"), VERDICT_ACT},
        {WHEN("size == 1KB and size < 1e and size <> 1000 and size >= 1k"), VERDICT_ACT},
        {WHEN("last_mod > 14399m and last_mod < 241hour and Last_Access < 1y"), VERDICT_ACT},
        {WHEN("last_access > 2w"), VERDICT_UNMET},
        {WHEN("dircount == 0 or dircount != 0"), VERDICT_UNMET},
        {WHEN("lhsm.last_archive == 0"), VERDICT_ACT},
        {WHEN("lhsm.last_archive > 1d or lhsm.last_archive < 1d"), VERDICT_UNMET},
        {WHEN("not projid == 3"), VERDICT_UNKNOWN},
        {WHEN("ost_pool == fast or type == file"), VERDICT_ACT},
        {DEFINED "p_rules { ignore { projid == 3 } rule default { condition = true; } }",
         VERDICT_UNKNOWN},
        {DEFINED "FileClass c { definition { size > 0 } } p_rules { rule default { condition = "
                 "true; } policy r { target_fileclass = C; condition { size == 0 } } }",
         VERDICT_UNMET},
        {"\xef\xbb\xbf" DEFINED
         "p_rules\r\n{\r\n\trule default // x\r\n{ condition\r\n{ name ==\r\n"
         "\"Fi\\\r\nle.txt\" and size == $POLICY_SIZE# x\r\n} } }",
         VERDICT_ACT},
    };
    setenv("POLICY_SIZE", "1K", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_RIG rig = rig_open(cases[i].text);
        if (verdict_on(&rig, "a/b/File.txt", 1024) != cases[i].kind)
            fail_msg("%s", cases[i].text);
    }
}

static void errors_say_where_and_what(void **state)
{
    static const char *const cases[][2] = {
        {WHEN("last_acess > 1d"), "site.conf:2:38: there is no criterion 'last_acess'; did you "
                                  "mean 'last_access'?"},
        {WHEN("size > 10 GB"), "2:48: expected 'and', 'or' or '}', not 'GB'"},
        {WHEN("last_mod > 1mo"), "2:49: '1mo' is not a duration"},
        {WHEN("size > -1"), "'-1' is not a size"},
        {WHEN("type = file and size > 0"), "'==', not '='"},
        {WHEN("type == dir"), "there is no type 'dir'; use file, directory"},
        {WHEN("name > a"), "only by == and !="},
        {WHEN("name == \u201ca\u201d"), "typographic"},
        {WHEN("path == a/**/*.c"), "both * and **"},
        {WHEN("path == a**"), "between slashes"},
        {WHEN("rm_time > 1d"), "deleted files"},
        {WHEN("status == new"), "'none' has no status"},
        {WHEN("lhsm.status == syncro"), "did you mean 'synchro'?"},
        {WHEN("name == $POLICY_UNSET"), "POLICY_UNSET is not set"},
        {WHEN("fileclass == nothing"), "no file class 'nothing'"},
        {WHEN(""), "holds a condition"},
        {DEFINED "p_rule { }", "2:1: there is no block 'p_rule'; did you mean 'p_rules'?"},
        {DEFINED "q_rules { }", "there is no policy 'q'"},
        {DEFINED "p_rules { rule a { condition = true; } }", "every other rule needs one"},
        {DEFINED "p_rules { rule default { } }", "needs 'condition'"},
        {DEFINED "p_rules { rule default { condition = true } }", "expected ';'"},
        {DEFINED "p_rules {", "2:1: block 'p_rules' is not closed"},
        {DEFINED DEFINED, "already defined, at site.conf:1"},
        {WHEN("size > 0") "p_parameters { action = cmd(\"x {pth}\"); }", "did you mean 'path'?"},
        {WHEN("size > 0") "p_parameters { action = common.move; }", "targetpath"},
        {DEFINED "p_trigger { trigger_on = global_usage; check_interval = 1h; high_threshold_pct = "
                 "80%; low_threshold_pct = 90%; }",
         "low threshold is above"},
        {DEFINED "p_trigger { trigger_on = global_usage; check_interval = 1h; high_threshold_pct = "
                 "80%; }",
         "a high and a low threshold"},
        {"define_policy s { status_manager = shook(release); }", "1:36: shook is not supported"},
        {"define_policy s { scope = all; status_manager = lhsm(removed); default_action = "
         "common.move; }",
         "is for deleted files"},
        {"ChangeLog { MDT { mdt_name = MDT1; } }", "'MDT1' is not an MDT's name"},
        {"ChangeLog { MDT { reader_id = cl1; } MDT { reader_id = cl2; } }", "has a block already"},
        {WHEN("size > 0") "p_parameters { action = lustre.restripe; }", "stripe_count"},
        {DEFINED "p_trigger { trigger_on = ost_usage(3-1); }", "not a list of OSTs"},
        {DEFINED "p_trigger { trigger_on = project_usage(x); }", "not a project's number"},
        {"FS_Scan { scan_only = /a; }", "scan_only"},
        {"%include \"site.conf\"", "1:1: site.conf includes itself"},
        {"%include \"mine/tmpfs.inc\"", "cannot read mine/tmpfs.inc"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        AUTO(policies) policies = load(cases[i][0], &err);
        if (policies)
            fail_msg("accepted: %s", cases[i][0]);
        assert_has(err.text, cases[i][1]);
    }
}

static void settings_with_no_meaning_get_one_notice(void **state)
{
    struct error err;
    put("inner.inc", "queue_size = 9; nb_threads = 7;");
    AUTO(policies) policies = load(DEFINED "Log { a = b; } ListManager { MySQL { c = d; } }\n"
                                           "p_parameters { %include \"inner.inc\" }",
                                   &err);
    assert_non_null(policies);
    assert_int_equal(policies->first->threads, 7);
    assert_string_equal(heard.data, "these settings have no meaning here, and are ignored: Log, "
                                    "ListManager, queue_size\n");
}

static void input_past_a_limit_is_refused(void **state)
{
    struct error err;
    AUTO_BUFFER deep = {0};
    AUTO_BUFFER doubling = {0};
    AUTO_BUFFER wide = {0};
    buffer_add_text(&deep, "FileClass a { definition { ");
    buffer_add_text(&wide, "FileClass a { definition { size == 0");
    buffer_add_text(&doubling, "FileClass c0 { definition { size == 0 } }");
    for (int i = 0; i < 5000; i++) {
        buffer_add_text(&deep, "not (");
        buffer_printf(&wide, " or name == n%d", i);
        buffer_printf(&doubling, "FileClass c%d { definition { c%d union c%d } }", i + 1, i, i);
    }
    buffer_add_text(&wide, "} }");
    assert_null(load(deep.data, &err));
    assert_has(err.text, "nested more than 200 deep");
    assert_null(load(doubling.data, &err));
    assert_has(err.text, "more than 100000 parts");
    AUTO(policies) policies = load(wide.data, &err);
    assert_non_null(policies);
}

static void damaged_text_is_read_or_refused_with_its_place(void **state)
{
    static const char text[] =
        "%include \"hsm.inc\"\nFileClass a { definition { not (size > 1k or tree == \"**/x\") }\n"
        "archive_action_params { archive_id = 2; } } FileClass b { definition { not a union a } }\n"
        "archive_rules { ignore_fileclass = b; rule r { target_fileclass = a; condition = true;\n"
        "action = cmd(\"x '{path}'\"); } } release_trigger { trigger_on = user_usage(a, b);\n"
        "check_interval = 1h; high_threshold_cnt = 2k; low_threshold_cnt = 1k; }";
    uint64_t seed = 5;
    int refused = 0;
    for (int i = 0; i < 400; i++) {
        char copy[sizeof(text)];
        struct error err;
        memcpy(copy, text, sizeof(text));
        if (i > 0)
            copy[next_random(&seed) % strlen(text)] = "{}();,=\"'\\ a%#"[next_random(&seed) % 15];
        AUTO(policies) policies = load(copy, &err);
        assert_true(policies || (i > 0 && text_starts_with(err.text, "site.conf:")));
        refused += !policies;
    }
    assert_in_range(refused, 200, 399);
}

static void add_condition(struct buffer *text, int depth, uint64_t *seed)
{
    static const char *const numbers[][2] = {{"size", "2"},         {"nlink", "1"},
                                             {"last_access", "2d"}, {"last_mod", "3d"},
                                             {"last_access", "4d"}, {"depth", "1"}};
    static const char *const words[][2] = {
        {"tree", "a"},    {"tree", "a/b*"},      {"path", "ab/b"},      {"name", "*b"},
        {"name", "a[b]"}, {"type", "file"},      {"type", "directory"}, {"tree", "/var/**/b"},
        {"owner", "0"},   {"lhsm.status", "new"}};
    static const char *const signs[] = {"==", "!=", "<", "<=", ">", ">="};
    uint64_t draw = next_random(seed) % (depth > 0 ? 5 : 2);
    const char *const *test = draw == 0 ? numbers[next_random(seed) % COUNT_OF(numbers)]
                                        : words[next_random(seed) % COUNT_OF(words)];
    if (draw < 2) {
        buffer_printf(text, "%s %s %s", test[0], signs[next_random(seed) % (draw ? 2 : 6)],
                      test[1]);
        return;
    }
    buffer_add_text(text, next_random(seed) % 3 ? "(" : "not (");
    add_condition(text, depth - 1, seed);
    buffer_add_text(text, draw == 2 ? " or " : " and ");
    add_condition(text, depth - 1, seed);
    buffer_add_text(text, ")");
}

static void make_tree(const char *path, int depth, uint64_t *seed)
{
    static const char *const names[] = {"a", "b", "ab", "bb"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error err;
        AUTO_FREE char *child = path_join(path, names[i], &err);
        if (depth > 0 && i < 3) {
            assert_int_equal(mkdir(child, 0755), 0);
            make_tree(child, depth - 1, seed);
        } else {
            put(child, &"1234"[next_random(seed) % 5]);
        }
        struct timespec times[] = {{time(NULL) - (long)(next_random(seed) % 6) * DAY, 0},
                                   {time(NULL) - (long)(next_random(seed) % 6) * DAY, 0}};
        assert_int_equal(utimensat(AT_FDCWD, child, times, 0), 0);
    }
}

static void scan_tree(const struct rig *rig)
{
    struct error err;
    AUTO_STRINGS root = {0};
    AUTO(catalog) catalog = catalog_open(&rig->config->catalog, CATALOG_WRITE, &err);
    assert_non_null(catalog);
    assert_int_equal(strings_add(&root, "", &err), 0);
    assert_int_equal(catalog_scan(catalog, rig->engine->fs, &root, &(struct scan_options){0},
                                  &(struct scan_totals){0}, &err),
                     0);
}

struct tally {
    struct subject subject;
    int seen;
    int due;
};

static int count_due(void *context, const struct catalog_item *item, struct error *err)
{
    struct tally *tally = context;
    struct verdict verdict;
    const struct policy *policy = tally->subject.engine->setup.policies->first;
    tally->subject.item = *item;
    assert_int_equal(judge_policy(&tally->subject, policy, &verdict, err), 0);
    tally->seen++;
    tally->due += verdict.kind == VERDICT_ACT;
    return 0;
}

static void the_query_misses_nothing_that_is_due(void **state)
{
    uint64_t seed = 11;
    int narrowed = 0;
    make_tree("fs", 2, &seed);
    for (int i = 0; i < 200; i++) {
        static const char *const parts[] = {
            DEFINED "FileClass c { definition { ", " } } p_rules { ignore { ",
            " } rule r { target_fileclass = c; condition { ", " } } rule default { condition { "};
        AUTO_BUFFER text = {0};
        struct error err;
        for (size_t j = 0; j < COUNT_OF(parts); j++) {
            buffer_add_text(&text, parts[j]);
            add_condition(&text, 2, &seed);
        }
        buffer_add_text(&text, " } } }");
        AUTO_RIG rig = rig_open(text.data);
        if (i == 0)
            scan_tree(&rig);
        AUTO(catalog) catalog = catalog_open(&rig.config->catalog, CATALOG_READ, &err);
        struct tally all = {{rig.engine, .now = clock_wall_ns(), .dir = -1}, 0, 0}, found = all;
        struct bounds bounds = bounds_of(rig.engine, rig.policies->first, all.subject.now);
        assert_int_equal(catalog_each(catalog, "", count_due, &all, &err), 0);
        assert_int_equal(bounds_search(&bounds, catalog, count_due, &found, &err), 0);
        if (found.due != all.due)
            fail_msg("%d of %d for: %s", found.due, all.due, text.data);
        narrowed += found.due > 0 && found.seen < all.seen;
    }
    assert_in_range(narrowed, 30, 200);
}

/* Runs the schedule until the file appears, and says whether it did. */
static bool schedule_makes(const struct config *config, const char *name, int64_t patience_ms)
{
    struct error err;
    AUTO(schedule) schedule = schedule_open(config, listener, listener, &err);
    assert_non_null(schedule);
    for (int64_t end = clock_steady_ms() + patience_ms; clock_steady_ms() < end; clock_sleep_ms(5))
        if (schedule_run_due(schedule) >= 0 && unlink(name) == 0)
            return true;
    return false;
}

static void the_schedule_remembers_and_a_slow_policy_holds_up_no_other(void **state)
{
    put("fs/file", "");
    AUTO_RIG rig = rig_open(
        "define_policy slow { scope { name == file } default_action = cmd(\"sleep 600\"); }\n"
        "slow_rules { rule default { condition = true; } }\n"
        "slow_trigger { trigger_on = periodic; check_interval = 1h; }\n"
        "define_policy p { scope { name == file } default_action = cmd(\"touch {what}\"); }\n"
        "p_rules { rule default { condition = true; } }\n"
        "p_trigger { trigger_on = periodic; check_interval = 1d; action_params { what = day; } }\n"
        "p_trigger { trigger_on = periodic; check_interval = 1ms; action_params { what = ms; } }");
    scan_tree(&rig);
    assert_true(schedule_makes(rig.config, "ms", 60000));
    assert_int_equal(unlink("day"), 0);
    unlink("ms");
    assert_true(schedule_makes(rig.config, "ms", 60000));
    assert_int_equal(access("day", F_OK), -1);

    struct error err;
    assert_int_equal(chmod("site.conf", 0666), 0);
    assert_null(schedule_open(rig.config, listener, listener, &err));
    assert_has(err.text, "others can change");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_group_to_the_right),
        cmocka_unit_test(criteria_mean_what_they_do_in_robinhood),
        cmocka_unit_test(errors_say_where_and_what),
        cmocka_unit_test(settings_with_no_meaning_get_one_notice),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(damaged_text_is_read_or_refused_with_its_place),
        cmocka_unit_test(the_query_misses_nothing_that_is_due),
        cmocka_unit_test(the_schedule_remembers_and_a_slow_policy_holds_up_no_other),
    };
    return cmocka_run_group_tests(tests, enter, leave);
}
