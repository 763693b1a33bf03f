#include "base/path.h"
#include "cmd/verb.h"
#include "hsm/adopt.h"
#include "hsm/enrol.h"

static const char help[] =
    "Usage: millrace link [OPTION...] FILE [COPY]\n"
    "Compares FILE with COPY, a plain file or s3://bucket/key, and adopts that as its copy.\n"
    "For a directory, it does so for each file below it. On Lustre the files become releasable;\n"
    "there, with no COPY, it uses the copies that millrace has already made.\n"
    "\n"
    "  --by-fid          COPY is an archive of lhsmtool_posix or of robinhood's backup "
    "mode\n" VERB_HELP;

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
    while (verb_option(&verb, help, options) != -1)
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
