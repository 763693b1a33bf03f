#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cmd/lab.h"
#include "lab/compare.h"

#define BUILD_HELP                                                                            \
    "      --cache DIR      keep layers there ($MILLRACE_LAB_CACHE, ~/.cache/millrace-lab)\n" \
    "      --accel NAME     kvm, tcg (software emulation) or auto ($MILLRACE_LAB_ACCEL)\n"    \
    "      --no-snapshot    boot and set up the nodes afresh, and save no snapshot\n"         \
    "  -v, --verbose        show the output of builds and of the set-up\n"                    \
    "  -q, --quiet          show only errors and the outcome\n"
#define RESULT_HELP                                                                 \
    "      --results DIR    leave results there, not in results/ beside the file\n" \
    "      --commit         commit the result to the file's git repository\n"
#define UNPATCHED_HELP "      --unpatched      leave the patches out\n"

static const char run_help[] =
    "Usage: millrace-lab run [OPTION...] FILE...\n"
    "\n"
    "Builds each file's cluster, runs its test, and takes it down. Exits as the first test that\n"
    "failed did: with 124 after a crash or a hang, and 125 if it could not be started.\n"
    "\n"
    "      --changed        skip the files whose inputs are those of their last result\n"
    "      --keep           leave the cluster up if its test fails\n" UNPATCHED_HELP RESULT_HELP
        BUILD_HELP;

static const char compare_help[] =
    "Usage: millrace-lab compare [OPTION...] FILE\n"
    "\n"
    "Runs the test without the file's patches and with them, each time on a new cluster. Exits\n"
    "with 0 if it failed without them and never with them, and otherwise with 1.\n"
    "\n"
    "  -n, --times N        run each so often (1)\n" RESULT_HELP BUILD_HELP;

static const char up_help[] = "Usage: millrace-lab up [OPTION...] FILE\n"
                              "\n"
                              "Builds the file's cluster, sets it up, and leaves it running.\n"
                              "\n"
                              "  -c, --cluster NAME   call it so, not after the file; with a "
                              "slash, its directory\n" UNPATCHED_HELP BUILD_HELP;

static const char check_help[] =
    "Usage: millrace-lab check FILE\n"
    "\n"
    "Reads a lab file or a TASSI inventory, and lists what it describes.\n";

struct request {
    struct trial_options options;
    const char *results;
    const char *cluster;
    int times;
    bool commits;
    bool only_changed;
};

static void print_line(void *unused, const char *text)
{
    text_print_line(stdout, "", text);
    fflush(stdout);
}

static const struct reporter progress = {cli_error_line, NULL};
static const struct reporter notices = {cli_warning_line, NULL};
static const struct reporter echo = {print_line, NULL};
static const struct reporter silence = {report_nothing, NULL};

static const char *parse_accelerator(const struct cli *cli, const char *name)
{
    if (!name || !*name || strcmp(name, "auto") == 0)
        return NULL;
    if (strcmp(name, "kvm") != 0 && strcmp(name, "tcg") != 0)
        exit(cli_usage(cli, "'%s' is not an accelerator; use kvm, tcg or auto", name));
    return name;
}

/* A command takes the options that its help lists. */
static struct request parse(struct cli *cli, const char *help, const char *letters)
{
    static const struct option all[] = {
        {"cache", required_argument, NULL, 'C'},   {"accel", required_argument, NULL, 'A'},
        {"results", required_argument, NULL, 'R'}, {"cluster", required_argument, NULL, 'c'},
        {"times", required_argument, NULL, 'n'},   {"no-snapshot", no_argument, NULL, 'S'},
        {"verbose", no_argument, NULL, 'v'},       {"quiet", no_argument, NULL, 'q'},
        {"commit", no_argument, NULL, 'G'},        {"changed", no_argument, NULL, 'N'},
        {"keep", no_argument, NULL, 'K'},          {"unpatched", no_argument, NULL, 'U'},
    };
    struct option options[COUNT_OF(all) + 2] = {CLI_HELP};
    for (size_t i = 0, count = 1; i < COUNT_OF(all); i++) {
        char listed[32];
        snprintf(listed, sizeof(listed), " --%s ", all[i].name);
        if (strstr(help, listed))
            options[count++] = all[i];
    }
    const char *accelerator = getenv("MILLRACE_LAB_ACCEL");
    struct request request = {.options = {.progress = &progress, .echo = &echo}, .times = 1};
    cli->help = help;
    for (int option; (option = cli_option(cli, letters, options)) != -1;) {
        request.options.cache = option == 'C' ? optarg : request.options.cache;
        request.results = option == 'R' ? optarg : request.results;
        request.cluster = option == 'c' ? optarg : request.cluster;
        accelerator = option == 'A' ? optarg : accelerator;
        request.options.avoids_snapshot |= option == 'S';
        request.options.is_verbose |= option == 'v';
        request.options.keeps |= option == 'K';
        request.options.without_patches |= option == 'U';
        request.commits |= option == 'G';
        request.only_changed |= option == 'N';
        if (option == 'n')
            request.times = (int)cli_count(cli, "--times", optarg, 10000);
        if (option == 'q')
            request.options.progress = request.options.echo = &silence;
    }
    request.options.accelerator = parse_accelerator(cli, accelerator);
    if (optind == cli->argc || (help != run_help && optind + 1 != cli->argc))
        exit(cli_usage(cli, "name %s lab file", help == run_help ? "a" : "one"));
    return request;
}

static struct spec *read_tested(const char *file, const struct request *request, struct error *err)
{
    AUTO(spec) spec = spec_read(file, &notices, err);
    if (spec && spec->step_count == 0)
        return (void)error_set(err, EINVAL, "%s has no test; use 'up' to start it", file), NULL;
    if (!spec || (request->commits && result_check_repository(spec, request->results, err) < 0))
        return NULL;
    return TAKE(spec);
}

static int explain(const struct verdict *verdict)
{
    if (verdict->console.length)
        lab_fail(verdict->console.data, 0);
    return verdict->status ? lab_fail(verdict->why.text, verdict->status) : 0;
}

static int end_held(int status)
{
    struct error err;
    bool was_interrupted = interrupts_check(&err) < 0;
    fflush(stdout);
    interrupts_release();
    return was_interrupted ? 130 : status;
}

/* Returns 1 if it has, after saying so, and sets *status as that result did. */
static int has_same_result(const struct spec *spec, const struct request *request, int *status,
                           struct error *err)
{
    json_auto_t *latest = result_latest(spec, request->results, err);
    if (!latest || json_is_null(latest))
        return latest ? 0 : -1;
    AUTO(plan) plan = trial_survey(spec, &request->options, err);
    if (!plan)
        return -1;
    if (strcmp(plan->digest.text, json_text_at(latest, "digest")) != 0 ||
        json_is_true(json_object_get(latest, "patched")) == request->options.without_patches)
        return 0;
    report(&echo, "%s: unchanged since it %s at %s", spec->file, json_text_at(latest, "outcome"),
           json_text_at(latest, "path"));
    *status = strcmp(json_text_at(latest, "outcome"), trial_outcome_names[OUTCOME_PASSED]) == 0
                  ? EXIT_SUCCESS
                  : EXIT_FAILURE;
    return 1;
}

static int run_file(const char *file, const struct request *request)
{
    struct error err;
    AUTO(spec) spec = read_tested(file, request, &err);
    if (!spec)
        return lab_fail(err.text, EXIT_USAGE);
    int status = EXIT_SUCCESS;
    int is_same = request->only_changed ? has_same_result(spec, request, &status, &err) : 0;
    AUTO_RESULT result = {.dir = -1};
    if (is_same > 0)
        return status;
    if (is_same < 0 || result_create(&result, spec, request->results, &err) < 0)
        return lab_fail(err.text, STATUS_ERROR);
    AUTO_VERDICT verdict = {0};
    trial_run(spec, &request->options, &result, &verdict);
    status = explain(&verdict);
    const char *summary =
        verdict.outcome == OUTCOME_ERROR ? "did not finish" : trial_outcome_names[verdict.outcome];
    if (verdict.kept)
        report(&progress, "the cluster is still up, as --cluster %s", verdict.kept);
    report(&echo, "%s: %s; see %s", file, summary, result.path);
    if (request->commits && interrupts_check(&err) == 0 &&
        result_commit(&result, spec, summary, &err) < 0)
        return lab_fail(err.text, status ? status : STATUS_ERROR);
    return status;
}

int lab_run(struct cli *cli)
{
    struct request request = parse(cli, run_help, ":vqh");
    struct error err;
    int first = EXIT_SUCCESS;
    interrupts_hold();
    for (int i = optind; i < cli->argc && interrupts_check(&err) == 0; i++) {
        int status = run_file(cli->argv[i], &request);
        first = first ? first : status;
    }
    return end_held(first);
}

static int compare(const struct spec *spec, const struct request *request)
{
    struct error err;
    AUTO_RESULT result = {.dir = -1};
    __attribute__((cleanup(comparison_free))) struct comparison comparison = {0};
    if (result_create(&result, spec, request->results, &err) < 0 ||
        compare_run(spec, &request->options, request->times, &result, &comparison, &err) < 0) {
        explain(&(struct verdict){.console = comparison.console});
        return lab_fail(err.text, STATUS_ERROR);
    }
    report(request->options.progress, "see %s", result.path);
    print_line(NULL, buffer_text(&comparison.sentence));
    if (request->commits &&
        result_commit(&result, spec, buffer_text(&comparison.sentence), &err) < 0)
        return lab_fail(err.text, STATUS_ERROR);
    return comparison.is_fixed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int lab_compare(struct cli *cli)
{
    struct request request = parse(cli, compare_help, ":n:vqh");
    struct error err;
    size_t patches = 0;
    AUTO(spec) spec = read_tested(cli->argv[optind], &request, &err);
    if (!spec)
        return lab_fail(err.text, EXIT_USAGE);
    for (size_t i = 0; i < spec->software_count; i++)
        patches += spec->software[i].patches.count;
    if (patches == 0)
        return cli_usage(cli, "%s has no patches, so there is nothing to compare", spec->file);
    interrupts_hold();
    return end_held(compare(spec, &request));
}

int lab_up(struct cli *cli)
{
    struct request request = parse(cli, up_help, ":c:vqh");
    struct error err;
    AUTO(spec) spec = spec_read(cli->argv[optind], &notices, &err);
    if (!spec)
        return lab_fail(err.text, EXIT_USAGE);
    const char *name = request.cluster ?: getenv("MILLRACE_LAB");
    name = name && *name ? name : spec->name;
    AUTO_VERDICT verdict = {0};
    interrupts_hold();
    trial_up(spec, &request.options, name, &verdict);
    if (verdict.status == 0)
        report(request.options.progress, "%s is up", name);
    return end_held(explain(&verdict));
}

static void print_node(const struct node *node)
{
    const struct group *group = node->group;
    AUTO_BUFFER line = {0};
    buffer_printf(&line, "node %s: %s, %d CPU%s, %s", node->name, node->address, group->cpus,
                  cli_plural(group->cpus), units_size(group->memory).text);
    for (size_t i = 0; i < group->disk_count; i++)
        buffer_printf(&line, ", disk %s", units_size(group->disks[i]).text);
    for (size_t i = 0; i < group->part_count; i++) {
        buffer_printf(&line, "; %s", group->parts[i].role);
        for (size_t j = 0; j < group->parts[i].settings.count; j++)
            buffer_printf(&line, " %s", group->parts[i].settings.items[j]);
    }
    print_line(NULL, buffer_text(&line));
}

int lab_check(struct cli *cli)
{
    struct error err;
    parse(cli, check_help, ":h");
    AUTO(spec) spec = spec_read(cli->argv[optind], &notices, &err);
    if (!spec)
        return lab_fail(err.text, EXIT_USAGE);
    report(&echo, "back end: %s", spec->backend);
    for (size_t i = 0; i < spec->packages.count; i++)
        report(&echo, "package %s", spec->packages.items[i]);
    for (const struct software *at = spec->software; at < spec->software + spec->software_count;
         at++)
        report(&echo, "software %s%s%s, patches: %zu", at->name, at->version ? " " : "",
               at->version ?: "", at->patches.count);
    for (size_t i = 0; i < spec->node_count; i++)
        print_node(&spec->nodes[i]);
    for (size_t i = 0; i < spec->step_count; i++)
        report(&echo, "test on %s: %s", spec->steps[i].target, spec->steps[i].name);
    return EXIT_SUCCESS;
}
