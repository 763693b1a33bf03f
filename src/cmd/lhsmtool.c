/* lhsmtool_millrace: a copytool that takes the place of Lustre's lhsmtool_posix. */
#include "cmd/lhsmtool.h"

#include <inttypes.h>

#include "base/dir.h"
#include "base/log.h"
#include "base/process.h"
#include "copytool/plain_chores.h"
#include "copytool/plain_store.h"

static const char help[] =
    "Usage: lhsmtool_millrace [OPTION]... MOUNT\n"
    "       lhsmtool_millrace [OPTION]... --import SOURCE DESTINATION MOUNT\n"
    "       lhsmtool_millrace [OPTION]... --rebind {OLD_FID NEW_FID | LIST} MOUNT\n"
    "       lhsmtool_millrace [OPTION]... --max-sequence MOUNT\n"
    "       lhsmtool_millrace [OPTION]... --archive-upgrade=FORMAT\n"
    "Serves Lustre's HSM from a directory, as lhsmtool_posix does, with checksums.\n"
    "\n"
    "  -p, --hsm-root DIR         the archive\n"
    "  -A, --archive ID           serve this archive id; may be repeated; 0 or none: all\n"
    "  -F, --archive-format FORMAT  write v1 (the default) or v2; both are read\n"
    "  -C, --config FILE          read archive_path and archive_format from this YAML\n"
    "  -b, --bandwidth RATE       limit each copy to this many MiB a second\n"
    "  -c, --chunk-size SIZE      read and write this many MiB at a time (1)\n"
    "  -u, --update-interval SECONDS  report progress this often (30)\n"
    "  -f, --event-fifo FILE      write events there, as lines of JSON\n"
    "  -P, --pid-file FILE        lock it, and write the process id there\n"
    "      --daemon               go into the background once registered\n"
    "      --no-attr              do not give copies the files' owners, modes and times\n"
    "      --no-xattr             nor their extended attributes\n"
    "      --no-shadow            do not keep symlinks to the copies in shadow/\n"
    "      --dry-run              change nothing; requests fail\n"
    "      --abort-on-error       stop at the first failure\n"
    "  -q, --quiet                log only failures\n"
    "  -v, --verbose              also log when each action begins\n";

const char *log_prefix(void)
{
    return CLI_PROGRAM ": ";
}

static int import(const struct lhsmtool *tool, struct plain_chore *chore, struct error *err)
{
    const int *ids = (const int *)(void *)tool->archive_ids.data;
    AUTO(lustre) lustre = lustre_open(tool->operands[2], err);
    return lustre ? plain_import(chore, lustre, ids ? (uint32_t)ids[0] : 0, tool->operands[0],
                                 tool->operands[1], err)
                  : -1;
}

static int do_chore(const struct lhsmtool *tool, struct plain_chore *chore, struct error *err)
{
    uint64_t sequence;
    if (tool->mode == LHSMTOOL_IMPORT)
        return import(tool, chore, err);
    if (tool->mode == LHSMTOOL_UPGRADE)
        return plain_convert(chore, err);
    if (tool->mode == LHSMTOOL_REBIND)
        return tool->operand_count == 2
                   ? plain_rebind_list(chore, tool->operands[0], err)
                   : plain_rebind(chore, tool->operands[0], tool->operands[1], err);
    if (plain_max_sequence(chore, &sequence, err) < 0)
        return -1;
    printf("max_sequence: %#" PRIx64 "\n", sequence);
    return fflush(stdout) != 0 ? error_sys(err, "cannot write the output") : 0;
}

static int run(struct lhsmtool *tool)
{
    struct error err;
    /* While it is open, the archive cannot be unmounted from under a copy. */
    AUTO_FD int root = dir_refuse_planted(tool->archive.root, &err) < 0
                           ? -1
                           : plain_open_root(tool->archive.root, &err);
    struct plain_chore chore = {
        &tool->archive,
        root,
        tool->aborts_on_error,
        .done = {tool->verbosity < 0 ? report_nothing : cli_error_line, NULL},
        .failed = cli_errors,
    };
    if (root < 0 || (tool->mode == LHSMTOOL_SERVE ? lhsmtool_serve(tool, &err)
                                                  : do_chore(tool, &chore, &err)) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return chore.failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct cli cli = {.name = "", .help = help, .argc = argc, .argv = argv};
    struct lhsmtool tool = {0};
    process_prepare();
    int status = lhsmtool_parse(&cli, &tool) ?: run(&tool);
    buffer_free(&tool.archive_ids);
    free(tool.configured_root);
    return status;
}
