/* `import` and `link`. */
#include "hsm/adopt.h"

#include "base/path.h"
#include "cmd/verb.h"

static const char import_help[] =
    "Usage: millrace import [OPTION...] [SOURCE [PATH]]\n"
    "Brings the plain files in SOURCE, a directory or s3://bucket/prefix, into the tree at PATH,\n"
    "and adopts them as their copies. The defaults are the archive itself and the tree's root.\n"
    "\n" VERB_HELP;

static const char link_help[] =
    "Usage: millrace link [OPTION...] FILE COPY\n"
    "Compares FILE with COPY, a plain file or s3://bucket/key, and adopts that as its copy.\n"
    "For a directory, it does so for each file below it.\n"
    "\n" VERB_HELP;

static const struct option options[] = {VERB_OPTIONS};

int cmd_import(struct cli *cli)
{
    AUTO_VERB verb = {.cli = cli};
    verb_option(&verb, import_help, options);
    int count = cli->argc - optind;
    if (count > 2)
        return cli_usage(cli, "import takes a source, and a path in the tree");
    int status = verb_configure(&verb, cli->argv + cli->argc - 1, count == 2);
    if (status != 0 || (status = verb_open_to_write(&verb, false)) != 0)
        return status;

    struct error err;
    struct save_totals totals = {0};
    AUTO_FREE char *source =
        verb_url(count > 0 ? cli->argv[optind] : verb.hsm.archive->config->url, &err);
    if (!source || (count < 2 && strings_add(&verb.paths, "", &err) < 0))
        return cli_fail(&err, EXIT_USAGE);
    int result = hsm_import(&verb.hsm, verb.paths.items[0], source, &totals, &err);
    return verb_finish_saving(&verb, result, &err, "imported", &totals);
}

int cmd_link(struct cli *cli)
{
    AUTO_VERB verb = {.cli = cli};
    verb_option(&verb, link_help, options);
    if (cli->argc - optind != 2)
        return cli_usage(cli, "link takes a file and its copy");
    int status = verb_configure(&verb, cli->argv + optind, 1);
    if (status != 0 || (status = verb_open_to_write(&verb, false)) != 0)
        return status;

    struct error err;
    struct save_totals totals = {0};
    const char *typed = cli->argv[optind + 1];
    AUTO_FREE char *copy = verb_url(typed, &err);
    if (copy && *copy == '/' && *typed != '/' && access(copy, F_OK) < 0) {
        free(copy);
        copy = path_join(store_url(verb.hsm.archive->packs), typed, &err);
    }
    if (!copy)
        return cli_fail(&err, EXIT_USAGE);
    int result = hsm_link(&verb.hsm, verb.paths.items[0], copy, &totals, &err);
    return verb_finish_saving(&verb, result, &err, "linked", &totals);
}
