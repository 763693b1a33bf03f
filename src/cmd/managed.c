#include "cmd/managed.h"

#include "base/text.h"
#include "cmd/accounts.h"
#include "hsm/hsm.h"

void managed_close(struct managed *managed)
{
    cleanup_catalog(&managed->catalog);
    cleanup_fs(&managed->fs);
    cleanup_config(&managed->config);
    *managed = (struct managed){0};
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
    if (access != CATALOG_READ && !(managed->fs = fs_open(config->filesystem.path, &err)))
        return cli_fail(&err, EXIT_FAILURE);
    if (!(managed->catalog = catalog_open(&config->catalog, access, &err)))
        return cli_fail(&err, EXIT_FAILURE);
    if (managed->fs && (catalog_exclude_self(managed->catalog, managed->fs, &err) < 0 ||
                        hsm_exclude_own(config, managed->fs, &err) < 0))
        return cli_fail(&err, EXIT_USAGE);
    return 0;
}

int managed_open_to_answer(const struct cli *cli, struct managed *managed,
                           struct catalog_freshness *freshness)
{
    struct error err;
    int status = managed_open(cli, CATALOG_READ, managed);
    if (status != 0)
        return status;
    if (catalog_freshness(managed->catalog, freshness, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (freshness->scanned_at == 0)
        report(&cli_warnings, "no scan has covered the whole file system yet; run millrace scan");
    else if (freshness->failures > 0)
        report(&cli_warnings, "the last scan could not read %lld path%s, so this may be incomplete",
               (long long)freshness->failures, cli_plural(freshness->failures));
    return 0;
}

void managed_extend_path(struct buffer *out, const char *below)
{
    buffer_add(out, "/", *below && out->length > 0 && out->data[out->length - 1] != '/');
    buffer_add_text(out, below);
}

void managed_filter_option(const struct cli *cli, int option, struct catalog_filter *filter)
{
    struct error err;
    struct catalog_range *range = option == 'U'   ? &filter->uid
                                  : option == 'G' ? &filter->gid
                                  : option == 'S' ? &filter->state
                                                  : NULL;
    int64_t number;
    if (option == 'L')
        filter->pool = optarg;
    if (option == 'P' || option == 'O') {
        if (!text_to_number(optarg, UINT32_MAX, &number))
            exit(cli_usage(cli, "'%s' is not a number", optarg));
        *(option == 'P' ? &filter->project : &filter->ost) =
            (struct catalog_number){true, (uint32_t)number};
    }
    if (!range)
        return;
    int64_t value = option == 'S' ? cli_choice(optarg, catalog_state_names, &err)
                                  : account_find(option == 'G', optarg, &err);
    if (value < 0)
        exit(cli_usage(cli, "%s", err.text));
    *range = (struct catalog_range){value, value};
}

static const struct {
    char letter;
    const char *name;
} types[16] = {
    [S_IFREG >> 12] = {'f', "file"},    [S_IFDIR >> 12] = {'d', "directory"},
    [S_IFLNK >> 12] = {'l', "symlink"}, [S_IFIFO >> 12] = {'p', "fifo"},
    [S_IFSOCK >> 12] = {'s', "socket"}, [S_IFCHR >> 12] = {'c', "char"},
    [S_IFBLK >> 12] = {'b', "block"},
};

char managed_type_letter(uint64_t mode)
{
    if (!types[mode >> 12 & 15].name)
        return 'U';
    return types[mode >> 12 & 15].letter;
}

const char *managed_type_name(uint64_t mode)
{
    const char *name = types[mode >> 12 & 15].name;
    return name ? name : "unknown";
}
