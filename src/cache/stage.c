#include "cache/stage.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "cache/attach.h"
#include "cache/escapes.h"
#include "cache/loan.h"
#include "cache/skeleton.h"
#include "cache/traffic.h"
#include "fs/lustre/files.h"

/* How often a source that loses files under our hands is listed again. */
enum { LISTING_ATTEMPTS = 3 };

void stage_give_up(struct job *job, struct job_path *path, const char *reason)
{
    struct error ignored;
    path->placement = PLACED_SHARED;
    bool is_remote = job->is_relayed || job->purpose == JOB_RELAYS;
    if (!path->request.strict)
        job_warn(job, "%s %s: %s", path->request.path,
                 is_remote ? "is missing on this node, which has no shared mount"
                           : "stays on the shared file system",
                 reason);
    else if (!job->failure)
        job->failure = text_format(&ignored, "%s cannot be staged, and --strict is set: %s",
                                   path->request.path, reason);
}

void stage_give_up_on_error(const struct stage *stage, struct job *job, struct job_path *path,
                            struct error *err)
{
    if (stage->mover->cancelled && job_is_late(job))
        error_set(err, ETIMEDOUT, "staging took longer than the site's limit of %s",
                  units_duration(job->stage_timeout_ms).text);
    else if (stage->mover->cancelled)
        error_set(err, ECANCELED,
                  job->purpose == JOB_PREFETCHES ? "the plan has changed"
                                                 : "the job ended while it was being staged");
    stage_give_up(job, path, err->text);
}

static bool is_whole_directory(const struct job_path *path)
{
    return path->survey.root && path->survey.members.count == 0;
}

/* Set-uid programs in the job trust these, so no user may choose what they see there. */
static bool is_system_path(const char *root)
{
    const char *const exactly[] = {"/", "/usr", "/var"};
    const char *const trees[] = {"/etc",    "/proc",    "/sys",       "/dev",       "/run",
                                 "/boot",   "/usr/lib", "/usr/etc",   "/usr/lib64", "/var/lib",
                                 "/var/db", "/var/log", "/var/spool", "/var/cache"};
    for (size_t i = 0; i < COUNT_OF(exactly); i++)
        if (strcmp(root, exactly[i]) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(trees); i++)
        if (path_below(trees[i], root))
            return true;
    return false;
}

static bool names_same_data(const struct survey *a, const struct survey *b)
{
    if (!a->root || strcmp(a->root, b->root) != 0 ||
        (a->members.count == 0) != (b->members.count == 0))
        return false;
    for (size_t i = 0; i < a->members.count; i++)
        if (strings_contain(&b->members, a->members.items[i]))
            return true;
    return a->members.count == 0;
}

static int screen(const struct stage *stage, const struct job *job, const struct job_path *path,
                  struct error *err)
{
    const struct survey *survey = &path->survey;
    if (path_below(stage->cache->path, survey->root) ||
        (is_whole_directory(path) && path_below(survey->root, stage->cache->path)))
        return error_set(err, EINVAL, "it overlaps the cache, %s", stage->cache->path);
    if (job->is_slurm && is_system_path(survey->root))
        return error_set(err, EPERM, "it belongs to the operating system");
    if (job->purpose == JOB_RELAYS && !skeleton_top(stage->cache->config, survey->root))
        return error_set(err, EPERM, "it is not below the paths that the site's gateway serves");
    if (path->request.mode == STAGE_RW && job->node_count > 1)
        return error_set(err, EINVAL, STAGE_RW_ON_SEVERAL_NODES);
    if (path->request.mode == STAGE_OUT && !is_whole_directory(path))
        return error_set(err, ENOTDIR, "--mode=out needs a directory");
    return 0;
}

/* Of two requests for the same data, the one that allows writing is the one that cannot hurt. */
static int screen_repeats(const struct job *job, const struct job_path *path, struct error *err)
{
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *other = &job->paths[i];
        if (other == path || other->placement == PLACED_SHARED ||
            !names_same_data(&other->survey, &path->survey))
            continue;
        bool writes = path->request.mode != STAGE_RO;
        bool other_writes = other->request.mode != STAGE_RO;
        /* Two read-only views of the same files agree. */
        if (other_writes && (!writes || other < path))
            return error_set(err, EEXIST, "it overlaps %s, which is staged in its place",
                             other->request.path);
    }
    return 0;
}

static int resolve(const struct stage *stage, struct job_path *path, struct error *err)
{
    /* Another node's survey holds here only if this node sees the same directory. */
    AUTO_FD int root =
        path->survey.digest ? survey_open_root(stage->actor, &path->survey, err) : -1;
    return root >= 0 ? 0 : survey_resolve(stage->actor, &path->request, &path->survey, err);
}

/* Directories inside this one that have a view of their own, or must show the shared files. */
static int find_hollows(const struct stage *stage, const struct job *job,
                        const struct job_path *path, struct strings *hollow, struct error *err)
{
    for (size_t i = 0; stage->can_mount && is_whole_directory(path) && i < job->path_count; i++) {
        const struct job_path *other = &job->paths[i];
        const char *below =
            is_whole_directory(other) ? path_below(path->survey.root, other->survey.root) : NULL;
        if (below && *below && strings_add(hollow, below, err) < 0)
            return -1;
    }
    return 0;
}

static int list_as_cached(const struct stage *stage, const struct job *job, struct job_path *path,
                          int listing, struct error *err)
{
    if (!path->request.assume_unchanged || path->request.mode != STAGE_RO || path->survey.digest ||
        !stage->can_mount || !is_whole_directory(path) || path->survey.hollow.count > 0)
        return 0;
    return dataset_assume_unchanged(stage->cache, stage->actor, &path->survey,
                                    job->node_count > 1 ? listing : -1, err);
}

static int list(const struct stage *stage, const struct job *job, size_t i, struct error *err)
{
    struct job_path *path = &job->paths[i];
    struct job_part draft = job_part("new-listing", i);
    strings_free(&path->survey.hollow);
    io_unlink(job->dir, draft.name, 0);
    AUTO_FD int listing = io_create(job->dir, draft.name, 0600);
    if (listing < 0)
        return error_sys(err, "cannot write to the cache");
    if (find_hollows(stage, job, path, &path->survey.hollow, err) < 0)
        return -1;
    int is_cached = list_as_cached(stage, job, path, listing, err);
    if (is_cached < 0 || (!is_cached && survey_list(stage->actor, &path->survey,
                                                    stage->mover->threads, listing, err) < 0))
        return -1;
    /* Only the job's other nodes would need that listing. */
    if (is_cached && job->node_count == 1)
        return 0;
    if (io_rename(job->dir, draft.name, job->dir, job_part("listing", i).name, 0) < 0)
        return error_sys(err, "cannot write to the cache");
    return 0;
}

static int screen_output(const struct stage *stage, const struct job *job, struct job_path *path,
                         struct error *err)
{
    const struct survey *survey = &path->survey;
    /* lfsccm's default mode is rw, also for data that the user can only read. */
    if (path->request.mode != STAGE_RO && !survey->root_writable && survey->writable == 0)
        path->request.mode = STAGE_RO;
    if (path->request.mode == STAGE_RO)
        return 0;
    /* Without an overlay, only a copy can show the job the files that are there. */
    if (!stage->can_mount)
        path->request.mode = STAGE_RW;
    if (!survey->root_writable)
        return error_set(err, EACCES, "you may not write to %s; use --mode=ro", survey->root);
    if (survey->trapped > 0)
        return error_set(err, EACCES,
                         "it has files that you may change in directories that you may not, so "
                         "they could not be written back");
    if (job_path_is_overlay(job, path) && survey->mounts > 0)
        return error_set(err, EXDEV, "another file system is mounted inside it");
    if (job_path_is_overlay(job, path) && geteuid() != 0 && survey->foreign > 0)
        return error_set(err, EOVERFLOW,
                         "without root, --out cannot change files of another user "
                         "or of a secondary group; use --rw");
    if (survey->members.count > 0)
        job_warn(job,
                 "%s: a file that is staged by itself can be changed, but not renamed, replaced or "
                 "removed; name its directory to allow that",
                 path->request.path);
    if (path->request.sync_every_ms > 0 && survey->members.count > 0) {
        path->request.sync_every_ms = 0;
        job_warn(job, "%s is written back only at the end: --sync-every needs a directory",
                 path->request.path);
    }
    return 0;
}

static enum tree_kind kind_for(const struct stage *stage, const struct job *job,
                               const struct job_path *path)
{
    if (path->request.mode == STAGE_RO)
        return stage->can_mount ? TREE_SEALED : TREE_UNWRITABLE;
    return job_path_is_overlay(job, path) ? TREE_UPPER : TREE_WORKING;
}

static void warn_of_gaps(const struct job *job, const struct job_path *path,
                         const struct tree *tree)
{
    if (tree->denied > 0)
        job_warn(
            job,
            "%s: you may not read %lld of its entries, or they are devices; those are not staged",
            path->request.path, (long long)tree->denied);
}

/* Returns 1 if the path is attached, and 0 if it is to be copied. */
static int try_pcc(const struct stage *stage, const struct dataset_order *order, struct error *err)
{
    const struct job *job = order->job;
    const struct job_path *path = order->path;
    bool reads = path->request.mode == STAGE_RO && job->purpose != JOB_RELAYS;
    /* Only a view can be written back while the job runs. */
    bool writes = path->request.mode == STAGE_RW && job->purpose == JOB_RUNS &&
                  job->node_count == 1 && stage->cache->config->pcc.native_rw &&
                  path->request.sync_every_ms == 0;
    if (path->survey.filesystem_type != LUSTRE_MAGIC || path->survey.files == 0 ||
        order->listing < 0 || !(reads || writes))
        return 0;
    if (stage->cache->config->lustre.observe_only)
        error_set(err, EPERM, "attaching changes layouts, and lustre { observe_only } is set");
    else if (path->survey.mounts > 0)
        error_set(err, EXDEV, "another file system is mounted inside it");
    else if ((reads ? attach_path : loan_path)(stage->cache, order, err) == 0)
        return 1;
    if (stage->mover->cancelled || err->code == ENOSPC)
        return -1;
    job_warn(job, "%s is staged without PCC: %s", path->request.path, err->text);
    return 0;
}

static int copy_in(const struct stage *stage, struct job *job, size_t i, struct error *err)
{
    struct job_path *path = &job->paths[i];
    if (screen_output(stage, job, path, err) < 0)
        return -1;
    AUTO_FD int listing = openat(job->dir, job_part("listing", i).name, O_RDONLY | O_CLOEXEC);
    if (listing < 0 && (errno != ENOENT || !path->request.assume_unchanged))
        return error_sys(err, "cannot open its listing");
    struct dataset_order order = {
        job, path, kind_for(stage, job, path), listing, stage->actor, stage->mover, NULL};
    int is_attached = try_pcc(stage, &order, err);
    AUTO(tree) tree = is_attached == 0 ? dataset_stage(stage->cache, &order, err) : NULL;
    if (is_attached <= 0 && !tree)
        return -1;
    if (tree)
        warn_of_gaps(job, path, tree);
    if (listing >= 0)
        escapes_warn(job, path, listing);
    return 0;
}

static int place(const struct stage *stage, struct job *job, size_t i, struct error *err)
{
    for (int tries = 1; copy_in(stage, job, i, err) < 0; tries++)
        if (err->code != ESTALE || tries == LISTING_ATTEMPTS || list(stage, job, i, err) < 0)
            return -1;
    return 0;
}

static int check(const struct stage *stage, struct job *job, size_t i, struct error *err)
{
    return resolve(stage, &job->paths[i], err) < 0 ? -1 : screen(stage, job, &job->paths[i], err);
}

static int survey(const struct stage *stage, struct job *job, size_t i, struct error *err)
{
    struct job_path *path = &job->paths[i];
    if (job->purpose == JOB_PREFETCHES && path->request.mode == STAGE_OUT) {
        path->placement = PLACED_SHARED;
        return 0;
    }
    if (screen_repeats(job, path, err) < 0) {
        /* Its data is local all the same, so this is no reason to fail or to uncover it. */
        job_warn(job, "%s: %s", path->request.path, err->text);
        path->placement = PLACED_SHARED;
        survey_free(&path->survey);
        return 0;
    }
    return path->survey.digest ? 0 : list(stage, job, i, err);
}

typedef int phase_function(const struct stage *stage, struct job *job, size_t i, struct error *err);

static void run_phase(const struct stage *stage, struct job *job, phase_function *phase)
{
    for (size_t i = 0; i < job->path_count && !job->failure; i++) {
        struct job_path *path = &job->paths[i];
        struct error err;
        int64_t start = clock_steady_ms();
        if (path->placement != PLACED_NOWHERE)
            continue;
        if (mover_check_cancelled(stage->mover, &err) < 0 || phase(stage, job, i, &err) < 0)
            stage_give_up_on_error(stage, job, path, &err);
        path->stage_ms += clock_steady_ms() - start;
    }
}

static int share_surveys(const struct job *job, struct error *err)
{
    json_auto_t *surveys = json_array();
    for (size_t i = 0; i < job->path_count; i++)
        if (json_array_append_new(surveys, fields_to_json(survey_fields, &job->paths[i].survey)) <
            0)
            return error_memory(err);
    return json_write(job->dir, JOB_FILE_SURVEYS, surveys, FILE_ATOMIC, err);
}

int stage_adopt_surveys(struct job *job, const json_t *surveys, struct error *err)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (fields_from_json(survey_fields, json_array_get(surveys, i), &job->paths[i].survey,
                             err) < 0)
            return -1;
    return 0;
}

int stage_job(const struct stage *stage, struct job *job, struct error *err)
{
    /* Every output directory exists before anything that might hold it is listed. */
    run_phase(stage, job, check);
    run_phase(stage, job, survey);
    if (job->node_count > 1 && share_surveys(job, err) < 0)
        return -1;
    run_phase(stage, job, place);
    job->staged_at = clock_wall_ms();
    traffic_count(stage->cache, job, TRAFFIC_STAGED);
    return 0;
}
