#include "hsm/remove.h"

#include "cmd/queued.h"
#include "hsm/commit.h"

static const char help[] =
    "Usage: millrace remove [OPTION...] PATH...\n"
    "Removes the archive's copies of each PATH, in all their versions. The files stay.\n"
    "\n"
    "  --deleted         also those of files that were deleted below a PATH that "
    "exists\n" VERB_NO_WAIT_HELP VERB_DIRECT_HELP VERB_HELP;

int cmd_remove(struct cli *cli)
{
    static const struct option options[] = {
        {"deleted", no_argument, NULL, 'd'}, VERB_NO_WAIT, VERB_DIRECT, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli, .changes_tree = true};
    bool also_deleted = false;
    for (int option; (option = verb_option(&verb, help, options)) != -1;)
        also_deleted = also_deleted || option == 'd';
    if (optind == cli->argc)
        return cli_usage(cli, "remove takes at least one path");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    verb.is_direct = verb.is_direct || also_deleted;
    if (status != 0 ||
        (status = queued_try(&verb, &(struct crew){0}, TICKET_REMOVE, URGENCY_ARCHIVE)) !=
            VERB_GOES_ON ||
        (status = verb_begin(&verb, ARCHIVE_WRITE, false)) != VERB_GOES_ON)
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
