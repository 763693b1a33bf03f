#include "cmd/staging.h"

#include "base/path.h"
#include "base/units.h"
#include "cmd/progress.h"
#include "hsm/claims.h"
#include "hsm/restore.h"
#include "slurm/lfsccm.h"

struct display {
    struct progress progress;
    bool is_quiet;
};

int staging_add_path(struct job *job, const char *path, struct request request, struct error *err)
{
    if (!*path)
        return error_set(err, EINVAL, "a path is empty");
    AUTO_FREE char *absolute = request.path = path_from_here(path, err);
    return absolute ? job_add_path(job, &request, err) : -1;
}

static void show_staged(void *context, const struct job *job)
{
    struct display *display = context;
    progress_stop(&display->progress);
    for (size_t i = 0; !display->is_quiet && i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        if (path->placement == PLACED_LOCAL && path->request.mode != STAGE_OUT)
            report(&cli_errors, "%s: %s %lld file%s (%s) in %s, copying %lld (%s)",
                   path->request.path, path->attached ? "attached" : "staged",
                   (long long)path->survey.files, cli_plural(path->survey.files),
                   units_size(path->survey.bytes).text, units_duration(path->stage_ms).text,
                   (long long)path->copied_files, units_size(path->copied_bytes).text);
    }
}

static void show_written(const struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        if (path->written_files + path->deleted_files > 0)
            report(&cli_errors, "%s: wrote back %lld file%s (%s), removed %lld", path->request.path,
                   (long long)path->written_files, cli_plural(path->written_files),
                   units_size(path->written_bytes).text, (long long)path->deleted_files);
    }
}

/* Only whoever owns the catalog can claim, so for others a refusal is no news. */
static void warn_of_claims(const struct error *err)
{
    if (err->code != EACCES && err->code != EPERM && err->code != EROFS)
        report(&cli_warnings, "policies will not know of this job: %s", err->text);
}

static void claim_paths(const struct config *config, const struct job *job,
                        struct claims_hold *hold)
{
    struct error err;
    json_auto_t *list = json_array();
    int result = 0;
    for (size_t i = 0; result == 0 && i < job->path_count; i++)
        result = claims_add(config, list, job->id, job->paths[i].request.path, &err);
    if (result < 0 || (json_array_size(list) > 0 && claims_hold(config, list, hold, &err) < 0))
        warn_of_claims(&err);
}

static void note_uses(const struct config *config, const struct job *job)
{
    struct error err;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        if (path->placement == PLACED_LOCAL && path->request.mode != STAGE_OUT &&
            path->survey.files > 0 && claims_note_use(config, path->request.path, &err) < 0)
            warn_of_claims(&err);
    }
}

static void restore_inputs(const struct config *config, const struct job *job)
{
    struct error err;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct request *request = &job->paths[i].request;
        if (request->mode != STAGE_OUT &&
            hsm_restore_for_job(config, request->path, cli_warnings, &err) < 0)
            cli_warning_line(NULL, err.text);
    }
}

static void warn_of_archiving(const struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (job->paths[i].request.archive)
            report(&cli_warnings,
                   "--archive is only for jobs under Slurm; afterwards, run millrace archive on %s",
                   job->paths[i].request.path);
}

int staging_run(const struct cli *cli, const struct staging_options *options, struct job *job,
                char *const argv[], int *status)
{
    struct error err;
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;
    AUTO(cache) cache = cache_open(config, &err);
    if (!cache)
        return cli_fail(&err, EXIT_FAILURE);
    if (lfsccm_complete(config, &err) < 0 && err.code != EACCES)
        cli_warning_line(NULL, err.text);
    struct mover mover = {
        .bandwidth = options->bandwidth ? options->bandwidth : config->cache.bandwidth,
        .threads = (int)(options->threads ? options->threads : config->cache.threads)};
    struct display display = {.is_quiet = options->is_quiet};
    struct run run = {cache, &mover, cli_warnings, show_staged, &display};
    __attribute__((cleanup(claims_let_go))) struct claims_hold hold = {0};
    claim_paths(config, job, &hold);
    restore_inputs(config, job);
    warn_of_archiving(job);
    if (!options->is_quiet)
        progress_start(&display.progress, &mover);
    int result = run_job(&run, job, argv, status, &err);
    progress_stop(&display.progress);
    if (argv)
        note_uses(config, job);
    if (!options->is_quiet)
        show_written(job);
    return result < 0 ? cli_fail(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}
