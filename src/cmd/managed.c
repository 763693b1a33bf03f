#include "cmd/managed.h"

void managed_close(struct managed *managed)
{
    cleanup_catalog(&managed->catalog);
    cleanup_fs(&managed->fs);
    cleanup_config(&managed->config);
    *managed = (struct managed){0};
}

static int exclude_archives(const struct archive_config *archive, struct fs *fs, struct error *err)
{
    for (; archive; archive = archive->next) {
        const char *urls[] = {archive->url, archive->index_url};
        for (size_t i = 0; i < COUNT_OF(urls); i++)
            if (urls[i] && *urls[i] == '/' && fs_exclude(fs, urls[i], err) < 0)
                return -1;
    }
    return 0;
}

int managed_open(const struct cli *cli, enum catalog_access access, struct managed *managed)
{
    struct error err;
    const struct config *config = managed->config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;
    if (!config->filesystem.path) {
        cli_error_line(NULL, "no file system is configured; run millrace init FS_PATH");
        return EXIT_USAGE;
    }
    if (access == CATALOG_WRITE && !(managed->fs = fs_open(config->filesystem.path, &err)))
        return cli_fail(&err, EXIT_FAILURE);
    if (!(managed->catalog = catalog_open(config->catalog.file, access, &err)))
        return cli_fail(&err, EXIT_FAILURE);
    if (managed->fs && (catalog_exclude_self(managed->catalog, managed->fs, &err) < 0 ||
                        exclude_archives(config->archives, managed->fs, &err) < 0))
        return cli_fail(&err, EXIT_USAGE);
    return 0;
}
