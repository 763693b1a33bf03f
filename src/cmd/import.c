#include "cmd/verb.h"
#include "hsm/adopt.h"
#include "hsm/enrol.h"

static const char help[] =
    "Usage: millrace import [OPTION...] [SOURCE [PATH]]\n"
    "Brings the plain files in SOURCE, a directory or s3://bucket/prefix, into the tree at PATH,\n"
    "and adopts them as their copies. The defaults are the archive itself and the tree's root.\n"
    "\n" VERB_RELEASED_HELP VERB_HELP;

int cmd_import(struct cli *cli)
{
    static const struct option options[] = {VERB_RELEASED, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli, .changes_tree = true};
    bool as_released = false;
    while (verb_option(&verb, help, options) != -1)
        as_released = true;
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
    bool has_failed =
        hsm_import(&verb.hsm, verb.paths.items[0], source, as_released, &totals, &err) < 0 ||
        hsm_enrol(&verb.hsm, &verb.paths, ENROL_ARCHIVED, &err) < 0;
    return verb_finish_saving(&verb, -has_failed, &err, "imported", &totals);
}
