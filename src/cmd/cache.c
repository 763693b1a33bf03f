#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "cache/held.h"
#include "cache/loan.h"
#include "cmd/staging.h"
#include "cmd/warm.h"

static const char help[] =
    "Usage: millrace cache COMMAND\n"
    "\n"
    "  list [--json]     show this machine's cached datasets, least recently used first\n"
    "  warm PATH...      stage datasets now, for later jobs\n"
    "  evict PATH...     remove the idle copies of datasets at or below PATH; --all for every one\n"
    "  flush             write back now any output that ended jobs still have here\n"
    "  discard JOB       drop such output for good\n"
    "  reclaim HOST PATH give up what a lost node has attached rw at or below PATH, on Lustre\n"
    "\n"
    "warm takes --bandwidth RATE, --threads N and --quiet, as run does. With\n"
    "--nodes LIST, root warms those Slurm nodes instead, for itself or for --user NAME.\n";

struct arguments {
    struct cli *cli;
    struct staging_options staging;
    const char *nodes;
    const char *user;
    bool as_json;
    bool is_all;
    char **operands;
    int count;
};

static json_t *describe(const struct tree *tree)
{
    const char *kind = tree->state == TREE_READY     ? tree_kind_name(tree)
                       : tree->state == TREE_PARTIAL ? "partial"
                                                     : "building";
    return json_pack("{so ss ss sI sI sI sb so}", "path", json_bytes(tree->root ? tree->root : ""),
                     "id", tree->id, "kind", kind, "files", (json_int_t)tree->files, "bytes",
                     (json_int_t)tree->bytes, "used_at", (json_int_t)(tree->used_at_ns / NS_PER_MS),
                     "in_use", tree->pins.count > 0, "jobs", json_strings(&tree->pins));
}

static int list(const struct cache *cache, const struct arguments *arguments, struct error *err)
{
    AUTO_TREES trees = {0};
    json_auto_t *datasets = json_array();
    int64_t used = 0;
    if (cache_list(cache, NULL, &trees, err) < 0)
        return -1;
    for (size_t i = 0; i < trees.count; i++) {
        used += trees.items[i]->charge;
        if (json_array_append_new(datasets, describe(trees.items[i])) < 0)
            return error_memory(err);
    }
    if (arguments->as_json) {
        json_auto_t *report = json_pack("{so sI sI sO}", "directory", json_bytes(cache->path),
                                        "limit_bytes", (json_int_t)cache->limit, "used_bytes",
                                        (json_int_t)used, "datasets", datasets);
        cli_print_json(report);
        return 0;
    }
    printf("%10s %9s  %-10s  %-19s  %s\n", "SIZE", "FILES", "KIND", "LAST USED", "PATH");
    for (size_t i = 0; i < trees.count; i++) {
        const struct tree *tree = trees.items[i];
        const json_t *row = json_array_get(datasets, i);
        printf("%10s %9lld  %-10s  %-19s", units_size(tree->bytes).text, (long long)tree->files,
               json_text_at(row, "kind"),
               tree->pins.count > 0 ? "in use" : units_moment(json_int_at(row, "used_at")).text);
        cli_print_bytes("  ", json_object_get(row, "path"), "\n");
    }
    printf("%s of %s used in %s\n", units_size(used).text, units_size(cache->limit).text,
           cache->path);
    return 0;
}

static bool is_below(const void *path, const struct tree *tree)
{
    return path_below(path, tree->root ? tree->root : "/") != NULL;
}

static int evict_below(const struct cache *cache, const char *operand, bool must_find,
                       struct error *err)
{
    AUTO_TREES trees = {0};
    AUTO_FREE char *path = realpath(operand, NULL);
    if (!path && !(path = path_from_here(operand, err)))
        return -1;
    int count = cache_evict(cache, NULL, is_below, path, err);
    if (count < 0 || cache_list(cache, NULL, &trees, err) < 0)
        return -1;
    printf("evicted %d dataset%s\n", count, cli_plural(count));
    for (size_t i = 0; i < trees.count; i++)
        if (is_below(path, trees.items[i]) && trees.items[i]->pins.count > 0)
            return error_set(err, EBUSY, "%s is kept: it is in use by job %s", trees.items[i]->root,
                             trees.items[i]->pins.items[0]);
    return count == 0 && must_find ? error_set(err, ENOENT, "%s is not in the cache", path) : 0;
}

/* Finishes the runs that were killed, and returns how many still have output here. */
static int recover_runs(const struct cache *cache, struct error *err)
{
    struct mover mover = {0};
    return run_recover(&(struct run){cache, &mover, cli_warnings, NULL, NULL}, err);
}

static int evict(const struct cache *cache, const struct arguments *arguments, struct error *err)
{
    /* A run that was killed still pins its data. */
    if (recover_runs(cache, err) < 0)
        return -1;
    if (arguments->is_all)
        return evict_below(cache, "/", false, err);
    int result = 0;
    for (int i = 0; i < arguments->count; i++) {
        struct error problem;
        if (evict_below(cache, arguments->operands[i], true, &problem) < 0) {
            if (result < 0)
                cli_error_line(NULL, err->text);
            *err = problem;
            result = -1;
        }
    }
    return result;
}

static int flush(const struct cache *cache, const struct arguments *arguments, struct error *err)
{
    int left = recover_runs(cache, err);
    int waiting = left < 0 ? -1 : held_retry(cache, err);
    if (waiting < 0)
        return -1;
    if (waiting > 0)
        printf("the write-back of %d Slurm job%s is being tried again; see: millrace jobs\n",
               waiting, cli_plural(waiting));
    return left > 0 ? error_set(err, EIO, "%d job%s still ha%s output here", left, cli_plural(left),
                                left == 1 ? "s" : "ve")
                    : 0;
}

static int discard(const struct cache *cache, const struct arguments *arguments, struct error *err)
{
    return held_discard(cache, arguments->operands[0], err);
}

static int reclaim(const struct arguments *arguments)
{
    struct error err;
    const char *host = arguments->operands[0];
    int64_t count = loan_reclaim(host, arguments->operands[1], &cli_warnings, &err);
    if (count < 0)
        return cli_fail(&err, EXIT_FAILURE);
    printf("reclaimed %lld file%s from %s\n", (long long)count, cli_plural(count), host);
    return EXIT_SUCCESS;
}

static int warm(const struct arguments *arguments)
{
    struct error err;
    int status;
    const struct staging_options *staging = &arguments->staging;
    if (arguments->nodes && staging->threads)
        return cli_usage(arguments->cli,
                         "with --nodes, each node's configuration sets the threads");
    if (arguments->nodes)
        return warm_remotely(arguments->cli,
                             &(struct warm_options){arguments->nodes, arguments->user,
                                                    staging->bandwidth, arguments->as_json,
                                                    staging->is_quiet},
                             arguments->operands);
    AUTO(job) job = run_new_job(&err);
    if (!job)
        return cli_fail(&err, EXIT_FAILURE);
    for (int i = 0; i < arguments->count; i++)
        if (staging_add_path(job, arguments->operands[i], (struct request){.mode = STAGE_RO},
                             &err) < 0)
            return cli_fail(&err, EXIT_USAGE);
    int result = staging_run(arguments->cli, &arguments->staging, job, NULL, &status);
    for (size_t i = 0; result == 0 && i < job->path_count; i++)
        result = job->paths[i].placement != PLACED_LOCAL;
    return result;
}

static int on_cache(const struct arguments *arguments,
                    int (*run)(const struct cache *cache, const struct arguments *arguments,
                               struct error *err))
{
    struct error err;
    AUTO(config) config = cli_config(arguments->cli);
    if (!config)
        return EXIT_USAGE;
    AUTO(cache) cache = cache_open(config, &err);
    return !cache || run(cache, arguments, &err) < 0 ? cli_fail(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}

int cmd_cache(struct cli *cli)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"all", no_argument, NULL, 'a'},
                                            {"bandwidth", required_argument, NULL, 'b'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"nodes", required_argument, NULL, 'n'},
                                            {"user", required_argument, NULL, 'u'},
                                            CLI_HELP,
                                            {0}};
    struct arguments arguments = {.cli = cli};
    cli->help = help;
    for (int option; (option = cli_option(cli, ":qh", options)) != -1;) {
        if (option == 'b')
            arguments.staging.bandwidth = cli_size(cli, "--bandwidth", optarg);
        if (option == 't')
            arguments.staging.threads = cli_count(cli, "--threads", optarg, LIMIT_THREADS);
        arguments.staging.is_quiet = arguments.staging.is_quiet || option == 'q';
        arguments.as_json = arguments.as_json || option == 'j';
        arguments.nodes = option == 'n' ? optarg : arguments.nodes;
        arguments.user = option == 'u' ? optarg : arguments.user;
        arguments.is_all = arguments.is_all || option == 'a';
    }
    const char *verb = optind < cli->argc ? cli->argv[optind] : "";
    arguments.operands = cli->argv + optind + 1;
    int count = arguments.count = cli->argc - optind - 1;
    if (arguments.nodes ? strcmp(verb, "warm") != 0 : arguments.user != NULL)
        return cli_usage(cli, "only warm takes --nodes, and --user needs that");
    if (strcmp(verb, "list") == 0)
        return count == 0 ? on_cache(&arguments, list) : cli_usage(cli, "list takes no arguments");
    if (strcmp(verb, "warm") == 0)
        return count > 0 ? warm(&arguments) : cli_usage(cli, "warm needs a path");
    if (strcmp(verb, "evict") == 0)
        return (count > 0) != arguments.is_all ? on_cache(&arguments, evict)
                                               : cli_usage(cli, "evict takes paths, or --all");
    if (strcmp(verb, "flush") == 0)
        return count == 0 ? on_cache(&arguments, flush)
                          : cli_usage(cli, "flush takes no arguments");
    if (strcmp(verb, "discard") == 0)
        return count == 1 ? on_cache(&arguments, discard)
                          : cli_usage(cli, "discard takes one job id");
    if (strcmp(verb, "reclaim") == 0)
        return count == 2 ? reclaim(&arguments) : cli_usage(cli, "reclaim takes a host and a path");
    return cli_usage(cli, "cache takes list, warm, evict, flush, discard or reclaim");
}
