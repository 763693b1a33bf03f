#include "hsm/remove.h"

#include "cmd/verb.h"
#include "hsm/commit.h"

static const char help[] =
    "Usage: millrace remove [OPTION...] PATH...\n"
    "Removes the archive's copies of each PATH, in all their versions. The files stay.\n"
    "\n"
    "  --deleted         also those of files that were deleted below a PATH that exists\n"
    "  --no-wait         go on in the background\n" VERB_HELP;

int cmd_remove(struct cli *cli)
{
    static const struct option options[] = {
        {"deleted", no_argument, NULL, 'd'}, {"no-wait", no_argument, NULL, 'n'}, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    bool also_deleted = false;
    bool waits = true;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        also_deleted = also_deleted || option == 'd';
        waits = waits && option != 'n';
    }
    if (optind == cli->argc)
        return cli_usage(cli, "remove takes at least one path");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status == 0 && !waits)
        return verb_detach(&verb);
    if (status != 0 || (status = verb_open_to_write(&verb, false)) != 0)
        return status;

    struct error err;
    _Atomic int64_t removed = 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < verb.paths.count; i++)
        result = hsm_remove(&verb.hsm, verb.paths.items[i], also_deleted, &removed, &err);
    if (result == 0 && (result = commit_now(verb.hsm.archive, &err)) == 0)
        hsm_update_catalog(&verb.hsm, &verb.paths);
    return verb_finish(&verb, result, &err, (struct figure[]){{"removed", removed}, {0}});
}
