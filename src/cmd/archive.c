#include "cmd/queued.h"
#include "hsm/enrol.h"

static const char help[] =
    "Usage: millrace archive [OPTION...] [PATH...]\n"
    "Copies what is new or has changed at each PATH, or in the whole tree, to the archive.\n"
    "\n"
    "  --take-over       make the archive serve this tree, though it was made for "
    "another\n" VERB_NO_WAIT_HELP VERB_DIRECT_HELP CREW_HELP VERB_HELP;

int cmd_archive(struct cli *cli)
{
    static const struct option options[] = {{"take-over", no_argument, NULL, 't'},
                                            VERB_NO_WAIT,
                                            VERB_DIRECT,
                                            CREW_OPTIONS,
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    AUTO_CREW crew = {0};
    bool takes_over = false;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        crew_take_option(&crew, cli, option);
        takes_over = takes_over || option == 't';
    }
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    verb.is_direct = verb.is_direct || takes_over;
    if (status != 0 ||
        (status = queued_try(&verb, &crew, TICKET_ARCHIVE, URGENCY_ARCHIVE)) != VERB_GOES_ON ||
        (status = verb_begin(&verb, ARCHIVE_WRITE, takes_over)) != VERB_GOES_ON)
        return status;

    struct error err;
    struct save_totals totals = {0};
    AUTO(saving) saving = saving_begin(&verb.hsm, NULL, &totals, &err);
    if (!saving || !(verb.early_scan = early_scan_begin(&verb.hsm, &verb.paths, &err)))
        return cli_fail(&err, EXIT_FAILURE);
    for (size_t i = 0; i < verb.paths.count; i++)
        saving_add(saving, verb.paths.items[i]);
    bool has_failed = saving_finish(saving, &err) < 0 ||
                      hsm_enrol(&verb.hsm, &verb.paths, ENROL_ARCHIVED, &err) < 0;
    return verb_finish_saving(&verb, -has_failed, &err, "archived", &totals);
}
