#include "hsm/expire.h"

#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace expire [OPTION...]\n"
    "Drops versions that were deleted or replaced longer ago than the archive keeps them,\n"
    "compacts sparse packs, and deletes those whose grace period has passed.\n"
    "\n"
    "  --recall          read offline packs, whatever the archive's recall_budget\n" VERB_HELP;

int cmd_expire(struct cli *cli)
{
    static const struct option options[] = {{"recall", no_argument, NULL, 'r'}, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    bool recalls = false;
    while (verb_option(&verb, help, options) != -1)
        recalls = true;
    if (optind < cli->argc)
        return cli_usage(cli, "expire takes no path; millrace remove does");
    int status = verb_configure(&verb, NULL, 0);
    if (status != 0 || (status = verb_open_to_write(&verb, false)) != 0)
        return status;

    struct error err;
    struct expire_totals totals = {0};
    int result = hsm_expire(&verb.hsm, recalls, &totals, &err);
    const struct figure figures[] = {{"expired", totals.expired},
                                     {"moved", totals.moved},
                                     {"packs_deleted", totals.deleted_packs},
                                     {"bytes_freed", totals.deleted_bytes},
                                     {0}};
    return verb_finish(&verb, result, &err, figures);
}
