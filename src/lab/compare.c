#include "lab/compare.h"

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

struct tally {
    int failures[2]; /* without the patches, and with them */
    json_t *runs;
};

void comparison_free(struct comparison *comparison)
{
    buffer_free(&comparison->sentence);
    buffer_free(&comparison->console);
}

static void add_version(struct buffer *out, const struct plan *plan, bool with_patches)
{
    const struct spec *spec = plan->shop.spec;
    for (size_t i = 0, shown = 0; i < spec->software_count; i++) {
        const struct software *software = &spec->software[i];
        if (software->patches.count == 0)
            continue;
        buffer_printf(out, "%s%s %s", shown++ ? " and " : "", software->name,
                      buffer_text(&plan->origins[i].version));
        for (size_t j = 0; with_patches && j < software->patches.count; j++)
            buffer_printf(out, "+%s", path_name(software->patches.items[j]));
    }
}

static void write_sentence(struct buffer *out, const struct plan *plan, const struct tally *tally,
                           int times)
{
    for (int side = 0; side < 2; side++) {
        int failures = tally->failures[side];
        buffer_printf(out, "%s%s", side ? ", " : "", failures ? "fails" : "passes");
        if (failures > 0 && failures < times)
            buffer_printf(out, " %d of %d times", failures, times);
        buffer_add_text(out, " on ");
        add_version(out, plan, side);
    }
}

static int run_once(const struct spec *spec, struct trial_options options, int side, int number,
                    const struct result *parent, struct tally *tally, struct verdict *verdict,
                    struct error *err)
{
    AUTO_RESULT result = {.dir = -1};
    AUTO_FREE char *name = text_format(err, "%s-%d", side ? "patched" : "unpatched", number);
    if (!name || result_create_below(&result, parent, name, err) < 0)
        return -1;
    options.without_patches = !side;
    trial_run(spec, &options, &result, verdict);
    if (verdict->outcome == OUTCOME_ERROR)
        return error_set(err, verdict->why.code, "%s: %s", name, verdict->why.text);
    tally->failures[side] += verdict->outcome == OUTCOME_FAILED;
    report(options.progress, "%s %s%s%s", name, trial_outcome_names[verdict->outcome],
           *verdict->why.text ? ": " : "", verdict->why.text);
    json_array_append_new(tally->runs, json_pack("{s:s, s:s, s:i}", "folder", name, "outcome",
                                                 trial_outcome_names[verdict->outcome], "status",
                                                 verdict->status));
    return 0;
}

static int write_summary(const struct plan *plan, const struct result *result,
                         const struct comparison *comparison, json_t *runs, struct error *err)
{
    const struct spec *spec = plan->shop.spec;
    json_auto_t *sentence = json_bytes(buffer_text(&comparison->sentence));
    json_auto_t *cases =
        json_pack("[{s:s, s:s, s:O}]", "name", "the patches make the test pass", "outcome",
                  comparison->is_fixed ? "passed" : "failed", "message", sentence);
    json_auto_t *manifest = json_pack("{s:s, s:O, s:b, s:O}", "outcome", "compared", "verdict",
                                      sentence, "fixed", comparison->is_fixed, "runs", runs);
    if (result_write_junit(result, spec->name, cases, err) < 0)
        return -1;
    return result_write_manifest(result, spec, plan, manifest, err);
}

int compare_run(const struct spec *spec, const struct trial_options *options, int times,
                const struct result *result, struct comparison *comparison, struct error *err)
{
    json_auto_t *runs = json_array();
    struct tally tally = {.runs = runs};
    AUTO(plan) plan = trial_survey(spec, options, err);
    if (!plan)
        return -1;
    struct trial_options each = *options;
    each.like = plan;
    /* In turns, so that a change in the host's load meets both sides alike. */
    for (int i = 0; i < 2 * times; i++) {
        AUTO_VERDICT verdict = {0};
        if (run_once(spec, each, i % 2, i / 2 + 1, result, &tally, &verdict, err) < 0) {
            buffer_add_text(&comparison->console, buffer_text(&verdict.console));
            return -1;
        }
    }
    write_sentence(&comparison->sentence, plan, &tally, times);
    comparison->is_fixed = tally.failures[0] > 0 && tally.failures[1] == 0;
    return write_summary(plan, result, comparison, runs, err);
}
