#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "cmd/setup.h"
#include "cmd/verb.h"
#include "hsm/commit.h"
#include "hsm/enrol.h"
#include "hsm/hollow.h"
#include "hsm/names.h"
#include "hsm/undelete.h"

static const char help[] =
    "Usage: millrace recover --archive URL [OPTION...] DEST\n"
    "Rebuilds the tree in DEST from the archive alone. Unless another tree is configured, it also\n"
    "writes the configuration and fills the catalog. It overwrites nothing.\n"
    "\n" SETUP_HELP
    "  --as-of TIME      as it was archived then, such as '2026-01-31 14:05' or '3h ago'\n"
    "  --files-only      leave the configuration and the catalog alone\n" VERB_RELEASED_HELP
        VERB_HELP;

static bool has_other_tree(const struct config *config, const char *path)
{
    const char *known = config->filesystem.path;
    AUTO_FREE char *real = known ? realpath(known, NULL) : NULL;
    AUTO_FREE char *own = realpath(path, NULL);
    return known && (!real || !own || strcmp(real, own) != 0);
}

/* Makes the recovered tree the managed one, unless that is another. */
static int settle_in(struct verb *verb, const struct setup *setup, const struct undelete *request,
                     struct error *err)
{
    struct hsm *hsm = &verb->hsm;
    if (hsm_open_tree(hsm, request->to, err) < 0)
        return -1;
    if (has_other_tree(verb->config, request->to)) {
        report(&hsm->warnings, "the configuration and the catalog stay those of %s",
               verb->config->filesystem.path);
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

static int prepare_released(const struct verb *verb, const char *path, struct error *err)
{
    if (dir_make_all(path, 0777, err) < 0)
        return -1;
    if (has_other_tree(verb->config, path))
        return error_set(err, EINVAL, "released files must be in the configured tree, which is %s",
                         verb->config->filesystem.path);
    AUTO(fs) fs = fs_open(path, err);
    return fs ? hollow_prepare(&verb->hsm, fs_root(fs), err) : -1;
}

/* Released files depend on the archive, so the tree that it served may expire nothing more. */
static int recover(struct verb *verb, const struct setup *setup, struct undelete *request,
                   struct error *err)
{
    struct hsm *hsm = &verb->hsm;
    if ((request->as_released && prepare_released(verb, request->to, err) < 0) ||
        hsm_undelete(hsm, request, err) < 0 || (setup && settle_in(verb, setup, request, err) < 0))
        return -1;
    return request->as_released &&
                   (hsm_claim_tree(hsm, true, err) < 0 || commit_now(hsm->archive, err) < 0)
               ? -1
               : 0;
}

int cmd_recover(struct cli *cli)
{
    static const struct option options[] = {SETUP_OPTIONS,
                                            {"as-of", required_argument, NULL, 'o'},
                                            {"files-only", no_argument, NULL, 'f'},
                                            VERB_RELEASED,
                                            VERB_OPTIONS};
    AUTO_SETUP setup = {0};
    AUTO_VERB verb = {.cli = cli};
    struct undelete request = {.path = "", .as_of = LATEST, .owns_top = true};
    bool settles = true;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        setup_option(cli, &setup, option);
        request.as_of = option == 'o' ? verb_moment(&verb, optarg) : request.as_of;
        settles = settles && option != 'f';
        request.as_released = request.as_released || option == 'R';
    }
    if (cli->argc - optind != 1 || !*cli->argv[optind])
        return cli_usage(cli, "recover takes one destination");
    if (request.as_released && !settles)
        return cli_usage(cli, "released files need their configuration; leave out --files-only");
    if (!(verb.config = setup_config(cli)))
        return EXIT_USAGE;
    if (!setup.typed_url && !verb.config->archives)
        return cli_usage(cli, "recover needs --archive URL");
    struct error err;
    AUTO_FREE char *to = path_from_here(cli->argv[optind], &err);
    if (!(request.to = to) || setup_choose(&setup, verb.config, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    const char *root = verb.config->filesystem.path;
    AUTO_FREE char *inside = root ? fs_locate(root, to, &err) : NULL;
    if (inside && enrol_require_acting(verb.config, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    enum archive_access access = request.as_released ? ARCHIVE_WRITE : ARCHIVE_READ;
    int status =
        setup.archive ? verb_open(&verb, setup.archive, access) : verb_open_chosen(&verb, access);
    if (status != 0)
        return status;

    int result = recover(&verb, settles ? &setup : NULL, &request, &err);
    return verb_finish_undeleting(&verb, result, &err, &request);
}
