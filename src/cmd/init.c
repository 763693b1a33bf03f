#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cmd/cli.h"

static const char help[] = "Usage: millrace init FS_PATH [--archive URL]\n"
                           "Writes the configuration for the tree at FS_PATH.\n"
                           "\n"
                           "  --archive URL  a directory, or s3://bucket/prefix\n";

static void add_setting(struct buffer *text, const char *name, const char *value)
{
    buffer_printf(text, "    %s = \"", name);
    for (; *value; value++)
        buffer_printf(text, strchr("\"\\", *value) ? "\\%c" : "%c", *value);
    buffer_add_text(text, "\";\n");
}

static int write_config(const char *file, const char *root, const char *url, struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO_FREE char *parent = path_parent(file, err);
    if (!parent || dir_make_all(parent, 0755, err) < 0)
        return -1;
    if (file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, err) < 0 && err->code != ENOENT)
        return -1;
    buffer_add_text(&text, "\nfilesystem {\n");
    add_setting(&text, "path", root);
    if (url) {
        buffer_add_text(&text, "}\narchive {\n");
        add_setting(&text, "url", url);
    }
    buffer_add_text(&text, "}\n");
    AUTO_FD int dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? error_sys(err, "%s", parent)
                   : file_replace(dir, path_name(file), &text, 0644, FILE_DURABLE, err);
}

int cmd_init(struct cli *cli)
{
    static const struct option options[] = {
        {"archive", required_argument, NULL, 'a'}, CLI_HELP, {0}};
    const char *given = NULL;
    cli->help = help;
    while (cli_option(cli, ":h", options) != -1)
        given = optarg;
    if (cli->argc - optind != 1)
        return cli_usage(cli, "init takes the path of one file system");

    struct error err;
    AUTO_FREE char *root = realpath(cli->argv[optind], NULL);
    if (!root)
        return cli_usage(cli, "%s: %s", cli->argv[optind], strerror(errno));
    AUTO_FREE char *file =
        cli->config_file ? path_from_here(cli->config_file, &err) : config_own_file(&err);
    AUTO_FREE char *url = !given                 ? NULL
                          : strstr(given, "://") ? text_format(&err, "%s", given)
                                                 : path_from_here(given, &err);
    if (!file || (given && !url) || write_config(file, root, url, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}
