#include "catalog/scan.h"

#include "base/clock.h"
#include "base/dir.h"
#include "base/units.h"
#include "cmd/managed.h"
#include "cmd/progress.h"

static const char help[] =
    "Usage: millrace scan [OPTION...] [PATH...]\n"
    "Brings the catalog up to date with the file system, or with each PATH in it.\n"
    "\n"
    "  --new-root   accept a root that is not the directory which was scanned before\n"
    "  --threads N  use N threads, not what suits the file system\n"
    "  --json       print the totals as JSON\n"
    "  -q, --quiet  print only errors\n";

static void print_totals(const struct scan_totals *totals, int64_t ms, bool as_json)
{
    if (as_json) {
        json_auto_t *report =
            json_pack("{sIsIsIsIsIsIsIsf}", "seen", (json_int_t)totals->seen, "added",
                      (json_int_t)totals->added, "changed", (json_int_t)totals->changed, "moved",
                      (json_int_t)totals->moved, "removed", (json_int_t)totals->removed, "failed",
                      (json_int_t)totals->failed, "mounts", (json_int_t)totals->mounts, "seconds",
                      (double)ms / 1000);
        cli_print_json(report);
        return;
    }
    printf("%lld seen: %lld added, %lld changed, %lld moved, %lld removed, %lld failed, in %s\n",
           (long long)totals->seen, (long long)totals->added, (long long)totals->changed,
           (long long)totals->moved, (long long)totals->removed, (long long)totals->failed,
           units_duration(ms).text);
}

/* Returns 0 for a path that is neither on the file system nor in the catalog: a slip. */
static int is_known(const struct managed *managed, const char *path, struct error *err)
{
    AUTO_FD int fd = dir_open_below(fs_root(managed->fs), path, O_PATH);
    return fd >= 0 || !dir_is_absent(errno) ? 1
                                            : catalog_at(managed->catalog, path, NULL, NULL, err);
}

static int read_paths(const struct cli *cli, const struct managed *managed, struct strings *paths,
                      struct error *err)
{
    for (int i = optind; i < cli->argc; i++) {
        AUTO_FREE char *path = fs_locate(fs_path(managed->fs), cli->argv[i], err);
        int known = path ? is_known(managed, path, err) : -1;
        if (known == 0)
            return error_set(err, ENOENT, "%s does not exist", cli->argv[i]);
        if (known < 0 || strings_add(paths, path, err) < 0)
            return -1;
    }
    strings_sort(paths);
    return paths->count == 0 ? strings_add(paths, "", err) : 0;
}

static void warn_if_remote(const char *file, const struct reporter *warnings)
{
    AUTO_FD int fd = open(file, O_PATH | O_CLOEXEC);
    if (warnings->report && fd >= 0 && !dir_is_local(fd))
        report(warnings,
               "%s is not on a local disk, so only one machine may use it; "
               "catalog { file } names another place",
               file);
}

int cmd_scan(struct cli *cli)
{
    static const struct option options[] = {{"new-root", no_argument, NULL, 'n'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            CLI_HELP,
                                            {0}};
    struct scan_options scan = {.problems = cli_errors};
    bool as_json = false;
    bool is_quiet = false;
    cli->help = help;
    for (int option; (option = cli_option(cli, ":qh", options)) != -1;) {
        if (option == 't')
            scan.threads = (int)cli_count(cli, "--threads", optarg, LIMIT_THREADS);
        scan.accepts_new_root = scan.accepts_new_root || option == 'n';
        as_json = as_json || option == 'j';
        is_quiet = is_quiet || option == 'q';
    }
    scan.warnings.report = is_quiet ? NULL : cli_warning_line;

    AUTO_MANAGED managed = {0};
    AUTO_STRINGS paths = {0};
    struct error err;
    int status = managed_open(cli, CATALOG_WRITE, &managed);
    if (status != 0)
        return status;
    if (read_paths(cli, &managed, &paths, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (!managed.config->catalog.postgres)
        warn_if_remote(managed.config->catalog.file, &scan.warnings);

    struct scan_totals totals = {0};
    struct progress progress = {0};
    int64_t start_ms = clock_steady_ms();
    if (!is_quiet)
        progress_start_count(&progress, &totals.seen);
    int result = catalog_scan(managed.catalog, managed.fs, &paths, &scan, &totals, &err);
    progress_stop(&progress);
    if (result < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (as_json || !is_quiet)
        print_totals(&totals, clock_steady_ms() - start_ms, as_json);
    return totals.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
