#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "cmd/setup.h"
#include "hsm/archive.h"

static const char help[] =
    "Usage: millrace init [FS_PATH] [--archive URL [--set NAME=VALUE]...]\n"
    "Writes the configuration for the tree at FS_PATH, and makes the archive if it is not there.\n"
    "Without --archive, it makes those that are configured.\n"
    "\n" SETUP_HELP;

static int check_root(const struct config *config, const struct setup *setup, const char *root,
                      struct error *err)
{
    struct stat found;
    if (stat(root, &found) < 0 || !S_ISDIR(found.st_mode))
        return error_set(err, ENOTDIR, "%s is not a directory", root);
    AUTO_FREE char *known =
        config->filesystem.path ? realpath(config->filesystem.path, NULL) : NULL;
    if (config->filesystem.path && (!known || strcmp(known, root) != 0))
        return error_set(err, EEXIST,
                         "%s is for the tree at %s; change it there, or use -c or MILLRACE_HOME",
                         config->file, config->filesystem.path);
    AUTO_FREE char *place =
        setup->archive && *setup->archive->url == '/' ? realpath(setup->archive->url, NULL) : NULL;
    if (place && path_below(place, root))
        return error_set(err, EINVAL, "the tree must not be within its archive");
    return 0;
}

static int make_archive(const struct archive_config *archive, const char *root, struct error *err)
{
    int is_new = archive_create(archive, err);
    if (is_new >= 0)
        text_print_line(stdout, is_new ? "Made the archive " : "Found the archive ", archive->url);
    if (is_new >= 0 && path_below(root, archive->url))
        cli_warning_line(NULL, "the archive is within the tree, and would be lost with it");
    if (is_new > 0 && archive->offline && !archive->index_url)
        cli_warning_line(NULL, "every command reads the manifests; set index_url, unless the "
                               "gateway keeps them on disk");
    return is_new;
}

int cmd_init(struct cli *cli)
{
    static const struct option options[] = {SETUP_OPTIONS, CLI_HELP, {0}};
    AUTO_SETUP setup = {0};
    cli->help = help;
    for (int option; (option = cli_option(cli, ":h", options)) != -1;)
        setup_option(cli, &setup, option);
    AUTO(config) config = setup_config(cli);
    if (!config)
        return EXIT_USAGE;
    const char *typed = optind < cli->argc ? cli->argv[optind] : config->filesystem.path;
    if (!typed || cli->argc - optind > 1)
        return cli_usage(cli, "init takes the path of one file system");

    struct error err;
    AUTO_FREE char *root = realpath(typed, NULL);
    if (!root)
        return cli_usage(cli, "%s: %s", typed, strerror(errno));
    if (setup_choose(&setup, config, &err) < 0 || check_root(config, &setup, root, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    const struct archive_config *archive = setup.archive ? setup.archive : config->archives;
    for (; archive; archive = setup.archive ? NULL : archive->next)
        if (make_archive(archive, root, &err) < 0)
            return cli_fail_by_code(&err);
    AUTO_FREE char *file = setup_write(cli, &setup, config, root, &err);
    if (!file)
        return cli_fail_by_code(&err);
    text_print_line(stdout, "The configuration is ", file);
    return EXIT_SUCCESS;
}
