#include "hsm/verify.h"

#include <string.h>

#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace verify [OPTION...] [PATH...]\n"
    "Reads the archive back, or the copies of each PATH. Names each damaged file, and archives it\n"
    "again if the original is intact.\n"
    "\n"
    "  --fraction F      read only a random share, such as 0.1 or 10%\n"
    "  --recall          read offline packs, whatever the archive's recall_budget\n"
    "  --accept-loss     go on without manifests that are lost for good\n" VERB_HELP;

static int64_t read_share(const struct cli *cli, const char *text)
{
    char *end;
    double share = strtod(text, &end);
    share /= strcmp(end, "%") == 0 ? 100 : 1;
    if ((*end && strcmp(end, "%") != 0) || !(share > 0 && share <= 1))
        exit(cli_usage(cli, "--fraction: '%s' is not a share such as 0.1 or 10%%", text));
    int64_t parts = (int64_t)(share * VERIFY_ALL * 2 + 1) / 2;
    return parts > 0 ? parts : 1;
}

int cmd_verify(struct cli *cli)
{
    static const struct option options[] = {{"fraction", required_argument, NULL, 'f'},
                                            {"recall", no_argument, NULL, 'r'},
                                            {"accept-loss", no_argument, NULL, 'l'},
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    struct verify request = {.paths = &verb.paths, .share = VERIFY_ALL};
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        if (option == 'f')
            request.share = read_share(cli, optarg);
        request.recalls = request.recalls || option == 'r';
        request.accepts_loss = request.accepts_loss || option == 'l';
    }
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status != 0 || (status = verb_open_chosen(&verb, ARCHIVE_REPAIR)) != 0)
        return status;

    struct error err;
    int result = hsm_verify(&verb.hsm, &request, &err);
    if (result == 0 && request.has_claimed_tree &&
        (verb.paths.count > 0 || (result = strings_add(&verb.paths, "", &err)) == 0))
        hsm_update_catalog(&verb.hsm, &verb.paths);
    const struct figure figures[] = {{"versions", request.wanted},
                                     {"read", request.read},
                                     {"damaged", request.damaged},
                                     {"repaired", request.repaired},
                                     {0}};
    return verb_finish(&verb, result, &err, figures);
}
