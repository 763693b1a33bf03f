#include "hsm/release.h"

#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace release [OPTION...] PATH...\n"
    "Frees the blocks of each archived file at or below PATH. Opening it brings them back.\n"
    "\n"
    "  --stubs           where there is no gate, leave symlinks that fail when they are read\n"
    "  --verify          read each copy back first\n"
    "  --no-wait         go on in the background\n" VERB_HELP;

int cmd_release(struct cli *cli)
{
    static const struct option options[] = {{"stubs", no_argument, NULL, 's'},
                                            {"verify", no_argument, NULL, 'v'},
                                            {"no-wait", no_argument, NULL, 'n'},
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    struct release request = {.paths = &verb.paths};
    bool waits = true;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        request.allows_stubs = request.allows_stubs || option == 's';
        request.verifies = request.verifies || option == 'v';
        waits = waits && option != 'n';
    }
    if (optind == cli->argc)
        return cli_usage(cli, "release takes at least one path");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status == 0 && !waits)
        return verb_detach(&verb);
    if (status != 0 || (status = verb_open_to_write(&verb, false)) != 0)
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
