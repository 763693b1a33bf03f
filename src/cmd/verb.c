#include "cmd/verb.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "hsm/enrol.h"
#include "hsm/moment.h"

void verb_free(struct verb *verb)
{
    progress_stop(&verb->progress);
    cleanup_early_scan(&verb->early_scan);
    hsm_close(&verb->hsm);
    strings_free(&verb->paths);
    cleanup_config(&verb->config);
}

int verb_option(struct verb *verb, const char *help, const struct option *options)
{
    struct cli *cli = verb->cli;
    cli->help = help;
    for (;;) {
        int option = cli_option(cli, ":qh", options);
        if (option == 'A')
            verb->archive_id = cli_count(cli, "--archive-id", optarg, INT32_MAX);
        else if (option == 'B')
            verb->hsm.mover.bandwidth = cli_size(cli, "--bandwidth", optarg);
        else if (option == 'T')
            verb->hsm.mover.threads = (int)cli_count(cli, "--threads", optarg, LIMIT_THREADS);
        else if (option == 'J')
            verb->as_json = true;
        else if (option == 'q')
            verb->is_quiet = true;
        else if (option == 'N')
            verb->goes_on_alone = true;
        else if (option == 'D')
            verb->is_direct = true;
        else
            return option;
    }
}

/* Sorts them, and keeps none that is within another. */
static void drop_nested(struct strings *paths)
{
    strings_sort(paths);
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        char *path = TAKE(paths->items[i]);
        bool is_nested = false;
        for (size_t length = 0; !is_nested && path[length]; length++) {
            if (length > 0 && path[length] != '/')
                continue;
            char after = path[length];
            path[length] = '\0';
            is_nested = strings_contain_sorted(&(struct strings){paths->items, kept}, path);
            path[length] = after;
        }
        if (is_nested)
            free(path);
        else
            paths->items[kept++] = path;
    }
    paths->count = kept;
}

int verb_configure(struct verb *verb, char *const operands[], int count)
{
    struct error err;
    if (!(verb->config = cli_config(verb->cli)))
        return EXIT_USAGE;
    const char *root = verb->config->filesystem.path;
    if (!root) {
        cli_error_line(NULL,
                       "no file system is configured; run millrace init FS_PATH --archive URL");
        return EXIT_USAGE;
    }
    if (verb->changes_tree && enrol_require_acting(verb->config, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (!archive_config_find(verb->config->archives, verb->archive_id, &err))
        return cli_fail(&err, EXIT_USAGE);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = fs_locate(root, operands[i], &err);
        if (!path || strings_add(&verb->paths, path, &err) < 0)
            return cli_fail_by_code(&err);
    }
    drop_nested(&verb->paths);
    return 0;
}

bool verb_is_guest(const struct verb *verb)
{
    struct stat file;
    return geteuid() != 0 && verb->config->file && stat(verb->config->file, &file) == 0 &&
           file.st_uid != geteuid();
}

int verb_explain_opening(const struct verb *verb, struct error *err)
{
    struct error cause = *err;
    if (cause.code != EACCES || !verb_is_guest(verb))
        return -1;
    return error_set(err, EACCES,
                     "%s; this is for the archive's owner, but others can archive, restore and "
                     "remove their own files through the manager",
                     cause.text);
}

int verb_open(struct verb *verb, const struct archive_config *which, enum archive_access access)
{
    struct error err;
    verb->start_ms = clock_steady_ms();
    verb->hsm.config = verb->config;
    verb->hsm.problems.report = cli_error_line;
    verb->hsm.warnings.report = cli_warning_line;
    verb->hsm.notices.report = verb->is_quiet ? NULL : cli_warning_line;
    if (hsm_open(&verb->hsm, which, access, &err) < 0) {
        verb_explain_opening(verb, &err);
        return cli_fail_by_code(&err);
    }
    if (!verb->is_quiet)
        progress_start(&verb->progress, &verb->hsm.mover);
    return 0;
}

int verb_open_chosen(struct verb *verb, enum archive_access access)
{
    struct error err;
    const struct archive_config *which =
        archive_config_find(verb->config->archives, verb->archive_id, &err);
    return which ? verb_open(verb, which, access) : cli_fail(&err, EXIT_USAGE);
}

int verb_open_to_write(struct verb *verb, bool takes_over)
{
    struct error err;
    int status = verb_open_chosen(verb, ARCHIVE_WRITE);
    if (status != 0)
        return status;
    if (hsm_open_tree(&verb->hsm, verb->config->filesystem.path, &err) < 0 ||
        hsm_claim_tree(&verb->hsm, takes_over, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return 0;
}

static void print_figure(struct figure figure, bool is_first)
{
    bool is_size = strstr(figure.name, "bytes");
    fputs(is_first ? "" : ", ", stdout);
    if (is_size)
        printf("%s ", units_size(figure.value).text);
    else
        printf("%lld ", (long long)figure.value);
    for (const char *at = figure.name + (is_size ? strlen("bytes_") : 0); *at; at++)
        putchar(*at == '_' ? ' ' : *at);
}

int verb_finish(struct verb *verb, int result, const struct error *err,
                const struct figure figures[])
{
    progress_stop(&verb->progress);
    if (result < 0)
        return cli_fail(err, EXIT_FAILURE);
    int64_t failed = verb->hsm.failed;
    int64_t ms = clock_steady_ms() - verb->start_ms;
    if (verb->as_json) {
        json_auto_t *totals = json_object();
        for (size_t i = 0; figures[i].name; i++)
            json_object_set_new(totals, figures[i].name, json_integer(figures[i].value));
        json_object_set_new(totals, "failed", json_integer(failed));
        json_object_set_new(totals, "seconds", json_real((double)ms / 1000));
        cli_print_json(totals);
    } else if (!verb->is_quiet) {
        for (size_t i = 0; figures[i].name; i++)
            print_figure(figures[i], i == 0);
        printf(", %lld failed, in %s\n", (long long)failed, units_duration(ms).text);
    }
    const struct archive *archive = verb->hsm.archive;
    return failed > 0 || (archive && archive->position.lost > 0) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int verb_finish_saving(struct verb *verb, int result, const struct error *err, const char *copied,
                       const struct save_totals *totals)
{
    if (result >= 0 && verb->early_scan)
        early_scan_finish(verb->early_scan);
    else if (result >= 0 && verb->hsm.archive)
        hsm_update_catalog(&verb->hsm, &verb->paths);
    const struct figure figures[] = {
        {copied, totals->copied},     {"bytes_copied", verb->hsm.mover.bytes_moved},
        {"updated", totals->updated}, {"unchanged", totals->unchanged},
        {"deleted", totals->deleted}, {0}};
    return verb_finish(verb, result, err, figures);
}

int verb_finish_restoring(struct verb *verb, int result, const struct error *err, int64_t files,
                          int64_t bytes)
{
    return verb_finish(verb, result, err,
                       (struct figure[]){{"restored", files}, {"bytes_restored", bytes}, {0}});
}

int verb_finish_undeleting(struct verb *verb, int result, const struct error *err,
                           const struct undelete *request)
{
    const struct figure figures[] = {{"restored", request->restored},
                                     {"bytes_read", verb->hsm.mover.bytes_moved},
                                     {"present", request->present},
                                     {0}};
    return verb_finish(verb, result, err, figures);
}

static int start_again(const struct verb *verb, const char *log, struct error *err)
{
    const struct cli *cli = verb->cli;
    AUTO_STRINGS words = {0};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *dir = path_parent(log, err);
    if (!self)
        return error_sys(err, "cannot find this program");
    if (!dir || dir_make_all(dir, 0700, err) < 0 || strings_add(&words, self, err) < 0 ||
        (cli->config_file && strings_addf(&words, err, "--config=%s", cli->config_file) < 0))
        return -1;
    for (int i = 0; i < cli->argc; i++) {
        bool is_no_wait =
            i < optind && strlen(cli->argv[i]) > 2 && text_starts_with("--no-wait", cli->argv[i]);
        if (!is_no_wait && strings_add(&words, cli->argv[i], err) < 0)
            return -1;
    }
    AUTO_FD int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "cannot open %s", log);
    return process_start((const char *const *)words.items, (int[]){-1, fd, fd}, true, err);
}

static int detach(struct verb *verb)
{
    struct error err;
    AUTO_FREE char *log = text_format(&err, "%s" HSM_DIR_ENDING "/log", verb->config->catalog.file);
    int pid = log ? start_again(verb, log, &err) : -1;
    if (pid < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (!verb->is_quiet)
        fprintf(stderr, "millrace: process %d goes on with it, and reports to %s\n", pid, log);
    return EXIT_SUCCESS;
}

int verb_begin(struct verb *verb, enum archive_access access, bool takes_over)
{
    if (verb->goes_on_alone)
        return detach(verb);
    int status = access == ARCHIVE_WRITE ? verb_open_to_write(verb, takes_over)
                                         : verb_open_chosen(verb, access);
    return status != 0 ? status : VERB_GOES_ON;
}

char *verb_url(const char *typed, struct error *err)
{
    if (!*typed) {
        error_set(err, EINVAL, "a URL is empty");
        return NULL;
    }
    bool has_scheme = strstr(typed, "://") || text_starts_with(typed, "command:");
    return has_scheme ? text_format(err, "%s", typed) : path_from_here(typed, err);
}

int64_t verb_moment(const struct verb *verb, const char *text)
{
    struct error err;
    int64_t moment = moment_parse(text, clock_wall_ns(), &err);
    if (moment < 0)
        exit(cli_usage(verb->cli, "--as-of: %s", err.text));
    return moment;
}
