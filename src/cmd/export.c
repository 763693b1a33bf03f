#include "copytool/export.h"

#include <string.h>

#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace export [OPTION...] --to DIR [PATH...]\n"
    "Writes the archive's copies of the files on Lustre, or of those at and below each PATH, to\n"
    "DIR as lhsmtool_posix keeps them. It can then restore them without millrace.\n"
    "\n"
    "  --to DIR          what lhsmtool_posix will have as --hsm-root\n"
    "  --format FORMAT   v2, the default, or v1 for Lustre 2.14\n" VERB_HELP;

static int read_format(const struct cli *cli, const char *text)
{
    if (strcmp(text, "v1") != 0 && strcmp(text, "v2") != 0)
        exit(cli_usage(cli, "--format: '%s' is not a format; use v1 or v2", text));
    return text[1] - '0';
}

int cmd_export(struct cli *cli)
{
    static const struct option options[] = {{"to", required_argument, NULL, 't'},
                                            {"format", required_argument, NULL, 'f'},
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    struct export request = {&verb.paths, .format = 2};
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        if (option == 't')
            request.to = optarg;
        else
            request.format = read_format(cli, optarg);
    }
    if (!request.to || !*request.to)
        return cli_usage(cli, "name the directory to write with --to");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status != 0 || (status = verb_open_chosen(&verb, ARCHIVE_READ)) != 0)
        return status;

    struct error err;
    if ((verb.paths.count == 0 && strings_add(&verb.paths, "", &err) < 0) ||
        hsm_open_tree(&verb.hsm, verb.config->filesystem.path, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    int result = hsm_export(&verb.hsm, &request, &err);
    const struct figure figures[] = {{"exported", request.written},
                                     {"bytes_exported", verb.hsm.mover.bytes_moved},
                                     {"unchanged", request.unchanged},
                                     {"skipped", request.skipped},
                                     {0}};
    return verb_finish(&verb, result, &err, figures);
}
