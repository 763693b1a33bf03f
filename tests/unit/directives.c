#include "check.h"

#include "slurm/directives.h"

/* Each path as "MODE[rsc] PATH|", for recursive, strict and create; or the error. */
static void summarise(const char *script, struct buffer *out)
{
    static const char *const modes[] = STAGE_MODE_NAMES;
    AUTO_DIRECTIVES directives = {0};
    struct error err;
    if (directives_parse("job", script, strlen(script), &directives, &err) < 0) {
        buffer_add_text(out, err.text);
        return;
    }
    for (size_t i = 0; i < directives.count; i++) {
        const struct request *request = &directives.items[i].request;
        buffer_printf(out, "%s%s%s%s %s|", modes[request->mode], request->recursive ? "r" : "",
                      request->strict ? "s" : "", request->create ? "c" : "", request->path);
    }
}

static void expect_all(const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_BUFFER summary = {0};
        summarise(cases[i][0], &summary);
        assert_string_equal(buffer_text(&summary), cases[i][1]);
    }
}

static void all_of_lfsccms_grammar_is_read(void **state)
{
    const char *const cases[][2] = {
        {"#PCC --path=/a", "rw /a|"},
        {"#PCC -p /a,/b -m ro", "ro /a|ro /b|"},
        {"#PCC -path=/a --p /b -MODE ReadOnly", "ro /a|ro /b|"},
        {"#PCC --mode=readwrite --path /a/* --recursive", "rwrc /a/*|"},
        {"#PCC -R -p=/a/*", "rwr /a/*|"},
        {"#!/bin/sh\nsleep 1\n#PCC -p /late\n#PCC\n", "rw /late|"},
    };
    expect_all(cases, COUNT_OF(cases));
}

static void quotes_comments_and_continuations_are_read(void **state)
{
    const char *const cases[][2] = {
        {"#PCC -p \"/a b\",'/c,d',/e\\ f -m out # why", "outc /a b|outc /c,d|outc /e f|"},
        {"#PCC -p /a#b -m ro #-p /c", "ro /a#b|"},
        {"#PCC -p \"/q\\\"\\\\\" -p '/\\'", "rw /q\"\\|rw /\\|"},
        {"#PCC -p /a \\\n#PCC -m ro\n", "ro /a|"},
        {"#PCC -p /a --strict\n#PCC -p /b", "rws /a|rw /b|"},
        {"#PCC -p /a\n#PCC --strict\n#PCC -p /b", "rws /a|rws /b|"},
        {"#PCC -p $OUT -m rw", "rw $OUT|"},
        {"  #pcc\xc2\xa0-p /a\r#PCC -p /b\r", "rw /a|rw /b|"},
    };
    expect_all(cases, COUNT_OF(cases));
}

static void comments_and_here_documents_are_not_directives(void **state)
{
    const char *const cases[][2] = {
        {"# PCC -p /a\n##PCC -p /b\n#PCCX -p /c\n#pcc is a cache\necho '#PCC -p /d'", ""},
        {"sbatch <<'EOF'\n#PCC -p /inner\nEOF\n#PCC -p /outer\n", "rw /outer|"},
        {"echo $((1<<n))\ncat <<END-OF-JOB >x\n#PCC -p $inner\nEND-OF-JOB\n", ""},
        {"echo $((1 << n))\n#PCC -p /a\n", "rw /a|"},
    };
    expect_all(cases, COUNT_OF(cases));
}

static void bad_syntax_names_the_line_and_the_cause(void **state)
{
    const char *const cases[][2] = {
        {"\n#PCC", "job:2: no #PCC line has a --path"},
        {"#PCC -p /capacity=1", "job:1: Slurm takes 'capacity=' anywhere in this line for a "
                                "request of its own; in a path, write capacity\\="},
        {"#PCC -m ro", "job:1: this line has no --path"},
        {"#PCC --pth=/a", "job:1: --pth is not an option; did you mean --path?"},
        {"#PCC -p --mode=ro", "job:1: --path needs a value, right after its '='"},
        {"#PCC -p /a -m ro -m rw",
         "job:1: --mode is given twice; put each mode on a line of its own"},
        {"#PCC -p /a/ -m ro\n#PCC -p //a",
         "job:2: //a is rw here but ro on line 1; choose one mode"},
        {"#PCC -p /a, /b", "job:1: --path has an empty path; remove the stray comma or blank"},
        {"#PCC -p '/a", "job:1: the quote ' is not closed"},
        {"#PCC -p /my data",
         "job:1: 'data' is not an option; write --path=PATH, and quote a path that has spaces"},
        {"#PCC -p /a -m ro --sync-every=1m", "job:1: --sync-every needs --mode=rw or --mode=out"},
        {"#PCC -p /a -m ro --archive", "job:1: --archive needs --mode=rw or --mode=out"},
        {"#PCC -p /a\n#PCC --archive", "job:2: this line has no --path"},
        {"#PCC -p /a --assume-unchanged", "job:1: --assume-unchanged needs --mode=ro"},
        {"#PCC -p /a --sync-every=0", "job:1: --sync-every must be more than 0"},
        {"#PCC -p /a --strict=no", "job:1: --strict takes no value"},
        {"#PCC -p /a \\\ntrue",
         "job:1: it ends with '\\', but the next line does not start with #PCC"},
        {"#PCC --path=\xe2\x80\x9c/a\xe2\x80\x9d",
         "job:1: \xe2\x80\x9c is a word processor's quote; use \" or '"},
    };
    expect_all(cases, COUNT_OF(cases));
}

static void input_past_a_limit_is_refused(void **state)
{
    AUTO_BUFFER many = {0};
    AUTO_BUFFER lengthy = {0};
    AUTO_BUFFER summary = {0};
    for (int i = 0; i <= LIMIT_JOB_PATHS; i++)
        buffer_printf(&many, "#PCC -p /%d\n", i);
    buffer_printf(&lengthy, "#PCC -p /%0*d", LIMIT_DIRECTIVE_BYTES, 0);
    summarise(many.data, &summary);
    summarise(lengthy.data, &summary);
    assert_has(summary.data, "job:257: a job may name at most 256 paths");
    assert_has(summary.data, "longer than the limit of 64.0 KiB");
}

static void any_path_can_be_quoted(void **state)
{
    uint64_t seed = 3;
    for (int i = 0; i < 5000; i++) {
        AUTO_BUFFER path = {0};
        AUTO_BUFFER script = {0};
        AUTO_DIRECTIVES directives = {0};
        struct error err;
        buffer_add_text(&path, "/");
        add_random_text(&path, "a ,#'\"\\$`=-\t\xff*", 10, &seed);
        buffer_add_text(&script, "#PCC --path=\"");
        for (const char *at = path.data; *at; at++)
            buffer_printf(&script, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
        buffer_add_text(&script, "\" # comment\r\n");
        assert_int_equal(directives_parse("job", script.data, script.length, &directives, &err), 0);
        assert_int_equal(directives.count, 1);
        assert_string_equal(directives.items[0].request.path, path.data);
    }
}

static void any_directive_parses_or_gives_its_line(void **state)
{
    const char *const pieces[] = {"\n#PCC ", "\n", " ",  "-p", "-m", "ro", "=",           ",",
                                  "'",       "\"", "\\", "#",  "<<", "a",  "\n#SBATCH -N"};
    uint64_t seed = 4;
    for (int i = 0; i < 20000; i++) {
        AUTO_BUFFER script = {0};
        AUTO_DIRECTIVES directives = {0};
        struct error err;
        for (int j = 0; j < 10; j++)
            buffer_add_text(&script, pieces[next_random(&seed) % COUNT_OF(pieces)]);
        /* Without its NUL, so that reading past the end shows. */
        AUTO_FREE char *exact = memcpy(malloc(script.length), script.data, script.length);
        if (directives_parse("job", exact, script.length, &directives, &err) < 0)
            assert_in_range(strtol(err.text + strlen("job:"), NULL, 10), 1, 11);
    }
}

static void symbols_expand_after_words_are_split(void **state)
{
    const struct symbols symbols = {"/work dir,1", "/home/u", "u", "7", "a b", "5", "2"};
    const char *const cases[][2] = {
        {"runs/%j", "/work dir,1/runs/7"},
        {"%d/%x", "/work dir,1/a b"},
        {"~/%A_%a/%u", "/home/u/5_2/u"},
        {"/50%q/100%%j/%", "/50%q/100%j/%"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        bool is_complete;
        AUTO_FREE char *path = directives_expand(cases[i][0], &symbols, &is_complete, &err);
        assert_string_equal(path, cases[i][1]);
        assert_true(is_complete);
    }
}

static void a_line_below_any_header_is_one_that_slurm_misses(void **state)
{
    const char *const scripts[] = {"#SBATCH hetjob\n#PCC -p /a\n",
                                   "#SBATCH hetjob\n#PCC -p /a\ntrue\n#PCC -p /b\n"};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        AUTO_DIRECTIVES directives = {0};
        assert_int_equal(directives_parse("job", scripts[i], strlen(scripts[i]), &directives,
                                          &(struct error){0}),
                         0);
        assert_int_equal(directives.escapes_slurm, i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_of_lfsccms_grammar_is_read),
        cmocka_unit_test(quotes_comments_and_continuations_are_read),
        cmocka_unit_test(comments_and_here_documents_are_not_directives),
        cmocka_unit_test(bad_syntax_names_the_line_and_the_cause),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(a_line_below_any_header_is_one_that_slurm_misses),
        cmocka_unit_test(any_path_can_be_quoted),
        cmocka_unit_test(any_directive_parses_or_gives_its_line),
        cmocka_unit_test(symbols_expand_after_words_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
