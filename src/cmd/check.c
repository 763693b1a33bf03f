#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cache/job.h"
#include "cmd/cli.h"
#include "cmd/script.h"
#include "hsm/claims.h"
#include "slurm/explain.h"

static const char help[] =
    "Usage: millrace check [OPTION...] JOB\n"
    "Reads the #PCC lines of job script JOB, and says what would be staged.\n"
    "\n"
    "  -N, --nodes N  judge it for N nodes, whatever its #SBATCH lines say\n"
    "  --json         print the result as JSON\n";

static int print_json(const struct directives *directives, const struct strings *paths,
                      const struct strings *warnings)
{
    json_auto_t *stage = json_array();
    for (size_t i = 0; i < directives->count; i++) {
        json_t *item = fields_to_json(job_request_fields, &directives->items[i].request);
        json_object_set_new(item, "line", json_integer(directives->items[i].line));
        json_object_set_new(item, "absolute_path", json_bytes(paths->items[i]));
        json_array_append_new(stage, item);
    }
    json_auto_t *report = json_pack("{sOso}", "stage", stage, "warnings", json_strings(warnings));
    cli_print_json(report);
    return report ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_directive(const struct directive *item, const char *path)
{
    static const char *const modes[] = STAGE_MODE_NAMES;
    static const char *const meanings[] = {
        [STAGE_RO] = "copied to the node, and read-only there",
        [STAGE_RW] = "copied to the node; changes are written back",
        [STAGE_OUT] =
            "read from the shared file system; changes are kept on the node and written back",
    };
    const struct request *request = &item->request;
    char mode[8];
    snprintf(mode, sizeof(mode), "%-4s", modes[request->mode]);
    text_print_line(stdout, mode, path);
    printf("    line %d: %s", item->line, meanings[request->mode]);
    if (request->sync_every_ms > 0)
        printf(" every %s and at the end", units_duration(request->sync_every_ms).text);
    printf("%s", request->archive ? ", and then your files there are archived" : "");
    puts(request->strict ? "; the job fails if it cannot be staged" : "");
}

/* A user's machine need not know the managed file system, and then nothing is said. */
static int review_archiving(const struct cli *cli, const char *file,
                            const struct directives *directives, const struct strings *paths,
                            struct strings *warnings, struct error *err)
{
    AUTO(config) config = config_load(cli->config_file, err);
    const char *tree = config ? config->filesystem.path : NULL;
    for (size_t i = 0; tree && i < directives->count; i++) {
        AUTO_FREE char *inside = NULL;
        if (!directives->items[i].request.archive)
            continue;
        if (claims_locate(tree, paths->items[i], true, &inside, err) < 0 ||
            (!inside &&
             strings_addf(warnings, err, "%s:%d: %s will not be archived: it is outside %s", file,
                          directives->items[i].line, paths->items[i], tree) < 0))
            return -1;
    }
    return 0;
}

int cmd_check(struct cli *cli)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"nodes", required_argument, NULL, 'N'}, CLI_HELP, {0}};
    bool as_json = false;
    int64_t nodes = 0;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":N:h", options)) != -1;) {
        if (option == 'N')
            nodes = cli_count(cli, "--nodes", optarg, INT32_MAX);
        as_json = as_json || option == 'j';
    }
    if (cli->argc - optind != 1)
        return cli_usage(cli, "check takes one job script");

    const char *file = cli->argv[optind];
    AUTO_DIRECTIVES directives = {0};
    AUTO_STRINGS paths = {0};
    AUTO_STRINGS warnings = {0};
    AUTO_FREE char *work_dir = NULL;
    struct error err;
    if (script_load(file, &directives, &work_dir, &err) < 0 ||
        directives_review(file, &directives, nodes ? nodes : directives.nodes, &warnings, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    if (explain_paths(&directives, work_dir, &paths, &err) < 0 ||
        explain_obstacles(file, &directives, work_dir, &warnings, &err) < 0 ||
        review_archiving(cli, file, &directives, &paths, &warnings, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (as_json)
        return print_json(&directives, &paths, &warnings);
    for (size_t i = 0; i < directives.count; i++)
        print_directive(&directives.items[i], paths.items[i]);
    if (directives.count == 0)
        puts("Nothing would be staged: the script has no #PCC line with a --path.");
    fflush(stdout);
    for (size_t i = 0; i < warnings.count; i++)
        cli_warning_line(NULL, warnings.items[i]);
    return EXIT_SUCCESS;
}
