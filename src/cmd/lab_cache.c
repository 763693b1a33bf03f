#include <string.h>

#include "base/json.h"
#include "base/units.h"
#include "cmd/lab.h"
#include "lab/layer_cache.h"

static const char help[] =
    "Usage: millrace-lab cache [OPTION...] list|prune|update\n"
    "\n"
    "  list    shows the layers\n"
    "  prune   removes those of yours that have not been used for 30 days\n"
    "  update  makes the next run read Debian's index of packages anew\n"
    "\n"
    "      --cache DIR        the cache ($MILLRACE_LAB_CACHE, ~/.cache/millrace-lab)\n"
    "      --unused-for TIME  prune after so long instead, such as 12h\n"
    "      --all              prune all that no cluster is using\n"
    "      --json             print JSON\n";

static void print_layers(const json_t *layers, const char *verb)
{
    int64_t bytes = 0;
    size_t i;
    const json_t *layer;
    json_array_foreach (layers, i, layer) {
        bytes += json_int_at(layer, "bytes");
        printf("%-30s %10s  %-19s", json_text_at(layer, "name"),
               units_size(json_int_at(layer, "bytes")).text,
               json_is_true(json_object_get(layer, "in_use"))
                   ? "in use"
                   : units_moment(json_int_at(layer, "used_ms")).text);
        cli_print_bytes("  ", json_object_get(layer, "what"), "\n");
    }
    printf("%s%zu layer%s, %s\n", verb, i, cli_plural((int64_t)i), units_size(bytes).text);
}

int lab_cache(struct cli *cli)
{
    static const struct option options[] = {{"cache", required_argument, NULL, 'C'},
                                            {"unused-for", required_argument, NULL, 'u'},
                                            {"all", no_argument, NULL, 'a'},
                                            {"json", no_argument, NULL, 'j'},
                                            CLI_HELP,
                                            {0}};
    struct error err;
    const char *path = NULL;
    int64_t idle_ms = INT64_C(30) * 24 * 3600 * 1000;
    bool as_json = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;) {
        path = option == 'C' ? optarg : path;
        idle_ms = option == 'a' ? 0 : idle_ms;
        as_json |= option == 'j';
        if (option == 'u' && units_parse_duration(optarg, &idle_ms, &err) < 0)
            return cli_usage(cli, "--unused-for: %s", err.text);
    }
    const char *verb = optind + 1 == cli->argc ? cli->argv[optind] : "";
    bool prunes = strcmp(verb, "prune") == 0;
    bool updates = strcmp(verb, "update") == 0;
    if (!prunes && !updates && strcmp(verb, "list") != 0)
        return cli_usage(cli, "say list, prune or update");
    AUTO(layer_cache) cache = layer_cache_open(path, &err);
    if (!cache || (updates && layer_cache_renew(cache, &err) < 0))
        return cli_fail(&err, EXIT_FAILURE);
    if (updates)
        return EXIT_SUCCESS;
    json_auto_t *layers =
        prunes ? layer_cache_prune(cache, idle_ms, &err) : layer_cache_list(cache, &err);
    if (!layers)
        return cli_fail(&err, EXIT_FAILURE);
    if (as_json)
        cli_print_json(layers);
    else
        print_layers(layers, prunes ? "removed " : "");
    return EXIT_SUCCESS;
}
