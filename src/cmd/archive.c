#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace archive [OPTION...] [PATH...]\n"
    "Copies what is new or has changed at each PATH, or in the whole tree, to the archive.\n"
    "\n"
    "  --take-over       make the archive serve this tree, though it was made for another\n"
    "  --no-wait         go on in the background\n" VERB_HELP;

int cmd_archive(struct cli *cli)
{
    static const struct option options[] = {
        {"take-over", no_argument, NULL, 't'}, {"no-wait", no_argument, NULL, 'n'}, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    bool takes_over = false;
    bool waits = true;
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        takes_over = takes_over || option == 't';
        waits = waits && option != 'n';
    }
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status == 0 && !waits)
        return verb_detach(&verb);
    if (status != 0 || (status = verb_open_to_write(&verb, takes_over)) != 0)
        return status;

    struct error err;
    struct save_totals totals = {0};
    AUTO(saving) saving = saving_begin(&verb.hsm, NULL, &totals, &err);
    if (!saving || (verb.paths.count == 0 && strings_add(&verb.paths, "", &err) < 0) ||
        !(verb.early_scan = early_scan_begin(&verb.hsm, &verb.paths, &err)))
        return cli_fail(&err, EXIT_FAILURE);
    for (size_t i = 0; i < verb.paths.count; i++)
        saving_add(saving, verb.paths.items[i]);
    return verb_finish_saving(&verb, saving_finish(saving, &err), &err, "archived", &totals);
}
