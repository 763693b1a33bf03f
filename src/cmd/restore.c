#include "hsm/restore.h"

#include "cmd/queued.h"

static const char help[] =
    "Usage: millrace restore [OPTION...] PATH...\n"
    "Brings back the data of each released file and stub at or below PATH.\n"
    "\n"
    "  --keep-written    keep as it is a file that was written to with no gate\n"
    "  --overwrite       give such a file its archived content\n"
    "  --urgent          for root: go first in the queue, as a blocked process "
    "does\n" VERB_NO_WAIT_HELP VERB_DIRECT_HELP CREW_HELP VERB_HELP;

static int restore(struct verb *verb, struct restore *request, struct error *err)
{
    struct hsm *hsm = &verb->hsm;
    request->skips_other_archives = verb->archive_id == 0;
    if (hsm_open_tree(hsm, verb->config->filesystem.path, err) < 0 ||
        hsm_restore(hsm, request, err) < 0 ||
        (verb->archive_id == 0 && hsm_restore_from_all(hsm, request, err) < 0))
        return -1;
    if (request->restored > 0)
        hsm_update_catalog(hsm, &verb->paths);
    return 0;
}

int cmd_restore(struct cli *cli)
{
    static const struct option options[] = {{"keep-written", no_argument, NULL, 'k'},
                                            {"overwrite", no_argument, NULL, 'o'},
                                            {"urgent", no_argument, NULL, 'u'},
                                            VERB_NO_WAIT,
                                            VERB_DIRECT,
                                            CREW_OPTIONS,
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli, .changes_tree = true};
    AUTO_CREW crew = {0};
    struct restore request = {.paths = &verb.paths};
    enum urgency urgency = URGENCY_RESTORE;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        enum restore_conflict conflict = option == 'k' ? CONFLICT_KEEP : CONFLICT_OVERWRITE;
        if (option == CREW_NODES || option == CREW_OPTION)
            crew_take_option(&crew, cli, option);
        else if (option == 'u')
            urgency = URGENCY_BLOCKED;
        else if (request.conflict != CONFLICT_FAIL && request.conflict != conflict)
            return cli_usage(cli, "choose one of --keep-written and --overwrite");
        else
            request.conflict = conflict;
    }
    if (optind == cli->argc)
        return cli_usage(cli, "restore takes at least one path");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    verb.is_direct = verb.is_direct || request.conflict != CONFLICT_FAIL;
    if (status != 0 ||
        (status = queued_try(&verb, &crew, TICKET_RESTORE, urgency)) != VERB_GOES_ON ||
        (status = verb_begin(&verb, ARCHIVE_READ, false)) != VERB_GOES_ON)
        return status;

    struct error err;
    int result = restore(&verb, &request, &err);
    return verb_finish_restoring(&verb, result, &err, request.restored, request.bytes);
}
