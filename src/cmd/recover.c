#include <string.h>

#include "base/path.h"
#include "cmd/setup.h"
#include "cmd/verb.h"
#include "hsm/names.h"
#include "hsm/undelete.h"

static const char help[] =
    "Usage: millrace recover --archive URL [OPTION...] DEST\n"
    "Rebuilds the tree in DEST from the archive alone. Unless another tree is configured, it also\n"
    "writes the configuration and fills the catalog. It overwrites nothing.\n"
    "\n" SETUP_HELP
    "  --as-of TIME      as it was archived then, such as '2026-01-31 14:05' or '3h ago'\n"
    "  --files-only      leave the configuration and the catalog alone\n" VERB_HELP;

/* Makes the recovered tree the managed one, unless that is another. */
static int settle_in(struct verb *verb, const struct setup *setup, const struct undelete *request,
                     struct error *err)
{
    struct hsm *hsm = &verb->hsm;
    const char *known = verb->config->filesystem.path;
    AUTO_FREE char *real = known ? realpath(known, NULL) : NULL;
    if (hsm_open_tree(hsm, request->to, err) < 0)
        return -1;
    if (known && (!real || strcmp(real, fs_path(hsm->fs)) != 0)) {
        report(&hsm->warnings, "the configuration and the catalog stay those of %s", known);
        return 0;
    }
    AUTO_FREE char *file = setup_write(verb->cli, setup, verb->config, fs_path(hsm->fs), err);
    bool is_whole =
        request->as_of == LATEST && hsm->failed == 0 && hsm->archive->position.lost == 0;
    if (!file || (is_whole && hsm_note_heir(hsm, err) < 0) ||
        strings_add(&verb->paths, "", err) < 0)
        return -1;
    hsm_update_catalog(hsm, &verb->paths);
    return 0;
}

int cmd_recover(struct cli *cli)
{
    static const struct option options[] = {SETUP_OPTIONS,
                                            {"as-of", required_argument, NULL, 'o'},
                                            {"files-only", no_argument, NULL, 'f'},
                                            VERB_OPTIONS};
    AUTO_SETUP setup = {0};
    AUTO_VERB verb = {.cli = cli};
    struct undelete request = {.path = "", .as_of = LATEST, .owns_top = true};
    bool settles = true;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        setup_option(cli, &setup, option);
        request.as_of = option == 'o' ? verb_moment(&verb, optarg) : request.as_of;
        settles = settles && option != 'f';
    }
    if (cli->argc - optind != 1 || !*cli->argv[optind])
        return cli_usage(cli, "recover takes one destination");
    if (!(verb.config = setup_config(cli)))
        return EXIT_USAGE;
    if (!setup.typed_url && !verb.config->archives)
        return cli_usage(cli, "recover needs --archive URL");
    struct error err;
    AUTO_FREE char *to = path_from_here(cli->argv[optind], &err);
    if (!(request.to = to) || setup_choose(&setup, verb.config, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    int status = setup.archive ? verb_open(&verb, setup.archive, ARCHIVE_READ)
                               : verb_open_chosen(&verb, ARCHIVE_READ);
    if (status != 0)
        return status;

    int result = hsm_undelete(&verb.hsm, &request, &err);
    if (result == 0 && settles)
        result = settle_in(&verb, &setup, &request, &err);
    const struct figure figures[] = {{"restored", request.restored},
                                     {"bytes_read", verb.hsm.mover.bytes_moved},
                                     {"present", request.present},
                                     {0}};
    return verb_finish(&verb, result, &err, figures);
}
