#include "hsm/release.h"

#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace release [OPTION...] PATH...\n"
    "Frees the blocks of each archived file at or below PATH. Opening it brings them back.\n"
    "\n"
    "  --stubs           where there is no gate, leave symlinks that fail when they are read\n"
    "  --verify          read each copy back first\n" VERB_NO_WAIT_HELP VERB_HELP;

int cmd_release(struct cli *cli)
{
    static const struct option options[] = {{"stubs", no_argument, NULL, 's'},
                                            {"verify", no_argument, NULL, 'v'},
                                            VERB_NO_WAIT,
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli, .changes_tree = true};
    struct release request = {.paths = &verb.paths};
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        request.allows_stubs = request.allows_stubs || option == 's';
        request.verifies = request.verifies || option == 'v';
    }
    if (optind == cli->argc)
        return cli_usage(cli, "release takes at least one path");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status != 0 || (status = verb_begin(&verb, ARCHIVE_WRITE, false)) != VERB_GOES_ON)
        return status;

    struct error err;
    int result = hsm_release(&verb.hsm, &request, &err);
    if (result == 0)
        hsm_update_catalog(&verb.hsm, &verb.paths);
    const struct figure figures[] = {{"released", request.released},
                                     {"bytes_freed", request.bytes},
                                     {"already_released", request.already},
                                     {0}};
    return verb_finish(&verb, result, &err, figures);
}
