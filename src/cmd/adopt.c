/* `import` and `link`. */
#include "hsm/adopt.h"

#include "base/path.h"
#include "cmd/verb.h"
#include "hsm/enrol.h"

static const char import_help[] =
    "Usage: millrace import [OPTION...] [SOURCE [PATH]]\n"
    "Brings the plain files in SOURCE, a directory or s3://bucket/prefix, into the tree at PATH,\n"
    "and adopts them as their copies. The defaults are the archive itself and the tree's root.\n"
    "\n" VERB_RELEASED_HELP VERB_HELP;

static const char link_help[] =
    "Usage: millrace link [OPTION...] FILE [COPY]\n"
    "Compares FILE with COPY, a plain file or s3://bucket/key, and adopts that as its copy.\n"
    "For a directory, it does so for each file below it. On Lustre the files become releasable;\n"
    "there, with no COPY, it uses the copies that millrace has already made.\n"
    "\n"
    "  --by-fid          COPY is an archive of lhsmtool_posix or of robinhood's backup "
    "mode\n" VERB_HELP;

int cmd_import(struct cli *cli)
{
    static const struct option options[] = {VERB_RELEASED, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli, .changes_tree = true};
    bool as_released = false;
    while (verb_option(&verb, import_help, options) != -1)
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

static int link_to_own(struct verb *verb)
{
    struct error err;
    if (!enrol_applies(&verb->hsm))
        return cli_usage(verb->cli, "link takes a file and its copy, except on Lustre with "
                                    "lustre { hsm = yes }");
    int64_t count = hsm_enrol(&verb->hsm, &verb->paths, ENROL_ASKED, &err);
    return verb_finish_saving(verb, count < 0 ? -1 : 0, &err, "linked",
                              &(struct save_totals){.copied = count});
}

int cmd_link(struct cli *cli)
{
    static const struct option options[] = {{"by-fid", no_argument, NULL, 'f'}, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli, .changes_tree = true};
    bool is_by_fid = false;
    while (verb_option(&verb, link_help, options) != -1)
        is_by_fid = true;
    int count = cli->argc - optind;
    if (count != 2 && (count != 1 || is_by_fid))
        return cli_usage(cli, "link takes a file and its copy");
    int status = verb_configure(&verb, cli->argv + optind, 1);
    if (status != 0 || (status = verb_open_to_write(&verb, false)) != 0)
        return status;
    if (count == 1)
        return link_to_own(&verb);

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
    bool has_failed = (is_by_fid ? hsm_link_by_fid : hsm_link)(&verb.hsm, verb.paths.items[0], copy,
                                                               &totals, &err) < 0 ||
                      hsm_enrol(&verb.hsm, &verb.paths, ENROL_LINKED, &err) < 0;
    return verb_finish_saving(&verb, -has_failed, &err, "linked", &totals);
}
