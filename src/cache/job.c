#include "cache/job.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>

#include "base/amount.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/files.h"

#define RECORD_FILE "job.json"

static const char *const state_names[] = {
    "staging", "running", "writing-back", "write-back-failed", "lingering", "done", NULL};
static const char *const placement_names[] = {"pending", "local", "shared", NULL};
static const char *const purpose_names[] = {"run", "prefetch", "warm", "relay", NULL};
static const char *const mode_names[] = STAGE_MODE_NAMES;

static const struct field order_fields[] = {
    FIELD(job, key, TEXT),
    FIELD(job, id, TEXT),
    FIELD(job, uid, INT),
    FIELD(job, gid, INT),
    FIELD(job, restarts, INT),
    FIELD(job, is_slurm, BOOL),
    FIELD(job, is_batch, BOOL),
    FIELD(job, error_file, TEXT),
    FIELD(job, node_count, INT),
    FIELD(job, stage_timeout_ms, INT),
    FIELD_NAMED(job, purpose, purpose_names),
    FIELD(job, wish, TEXT),
    FIELD(job, bandwidth, INT),
    FIELD(job, is_relayed, BOOL),
    FIELD(job, work_dir, TEXT),
    FIELD(job, logs, STRINGS),
    {0},
};

static const struct field state_fields[] = {
    FIELD_NAMED(job, state, state_names),
    FIELD(job, boot_id, TEXT),
    FIELD(job, twin, TEXT),
    FIELD(job, failure, TEXT),
    FIELD(job, error, TEXT),
    FIELD(job, staging_warnings, INT),
    FIELD(job, is_abandoned, BOOL),
    FIELD(job, created_at, INT),
    FIELD(job, staged_at, INT),
    FIELD(job, ended_at, INT),
    FIELD(job, finished_at, INT),
    {0},
};

const struct field job_request_fields[] = {
    FIELD(request, path, TEXT),
    FIELD_NAMED(request, mode, mode_names),
    FIELD(request, create, BOOL),
    FIELD(request, recursive, BOOL),
    FIELD(request, strict, BOOL),
    FIELD(request, assume_unchanged, BOOL),
    FIELD(request, sync_every_ms, INT),
    FIELD(request, archive, BOOL),
    {0},
};

static const struct field path_fields[] = {
    FIELD_NAMED(job_path, placement, placement_names),
    FIELD(job_path, tree, TEXT),
    FIELD(job_path, attached, BOOL),
    FIELD(job_path, copied_files, INT),
    FIELD(job_path, copied_bytes, INT),
    FIELD(job_path, peer_files, INT),
    FIELD(job_path, peer_bytes, INT),
    FIELD(job_path, stage_ms, INT),
    FIELD(job_path, written_files, INT),
    FIELD(job_path, written_bytes, INT),
    FIELD(job_path, deleted_files, INT),
    FIELD(job_path, conflicts, INT),
    FIELD(job_path, written_back, BOOL),
    {0},
};

static const struct field peer_fields[] = {FIELD(job_path, peers, STRINGS), {0}};

static const struct field size_fields[] = {
    FIELD(survey, files, INT), FIELD(survey, bytes, INT), {0}};

struct job *job_new(struct error *err)
{
    struct job *job = malloc(sizeof(*job));
    if (job)
        *job = (struct job){.dir = -1, .lock = -1, .node_count = 1};
    else
        error_memory(err);
    return job;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++) {
        fields_free(job_request_fields, &job->paths[i].request);
        fields_free(path_fields, &job->paths[i]);
        fields_free(peer_fields, &job->paths[i]);
        survey_free(&job->paths[i].survey);
    }
    fields_free(order_fields, job);
    fields_free(state_fields, job);
    close_fd(&job->dir);
    close_fd(&job->lock);
    free(job->paths);
    free(job);
}

int job_add_path(struct job *job, const struct request *request, struct error *err)
{
    if (job->path_count == LIMIT_JOB_PATHS)
        return error_set(err, E2BIG, "a job may name at most %d paths", LIMIT_JOB_PATHS);
    struct job_path *grown = reallocarray(job->paths, job->path_count + 1, sizeof(*grown));
    if (!grown)
        return error_memory(err);
    job->paths = grown;
    struct job_path *path = &grown[job->path_count++];
    *path = (struct job_path){.request = *request};
    path->request.path = NULL;
    return text_replace(&path->request.path, request->path, err);
}

bool job_key_is_valid(const char *key)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    return key && *key && strlen(key) < 200 && strspn(key, allowed) == strlen(key);
}

const char *job_state_name(enum job_state state)
{
    return state_names[state];
}

bool job_path_is_lent(const struct job_path *path)
{
    return path->attached && path->request.mode != STAGE_RO;
}

const char *job_path_sole_file(const struct job_path *path)
{
    const struct strings *members = &path->survey.members;
    return members->count == 1 && !strchr(path->request.path, '*') ? members->items[0] : "";
}

bool job_path_has_view(const struct job_path *path)
{
    return path->placement == PLACED_LOCAL && !job_path_is_lent(path);
}

bool job_path_has_output(const struct job_path *path)
{
    return (path->placement == PLACED_LOCAL || path->attached) && path->request.mode != STAGE_RO;
}

bool job_has_output(const struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (job_path_has_output(&job->paths[i]) && !job->paths[i].written_back)
            return true;
    return job->logs.count > 0 && job->state != JOB_DONE;
}

bool job_path_is_overlay(const struct job *job, const struct job_path *path)
{
    /* Linux will not lay one on Lustre. */
    return path->request.mode == STAGE_OUT && !job->is_relayed && job->purpose != JOB_RELAYS &&
           path->survey.filesystem_type != LUSTRE_MAGIC;
}

int job_path_is_stuck(const struct cache *cache, const struct job_path *path, struct error *err)
{
    if (job_path_is_lent(path))
        return error_wrap(err, "%s was not written back, and the output is in this node's PCC",
                          path->request.path);
    return error_wrap(err, "%s was not written back, and the output is safe in %s/trees/%s/data",
                      path->request.path, cache->path, path->tree);
}

bool job_is_late(const struct job *job)
{
    return job->stage_timeout_ms > 0 && clock_wall_ms() >= job->created_at + job->stage_timeout_ms;
}

bool job_is_urgent(const struct job *job)
{
    return job->purpose != JOB_PREFETCHES || file_exists(job->dir, JOB_FLAG_HURRY);
}

void job_hurry(const struct cache *cache, const char *key)
{
    struct error ignored;
    AUTO_FD int dir = job_key_is_valid(key) ? dir_open(cache->jobs, key) : -1;
    if (dir >= 0)
        file_touch(dir, JOB_FLAG_HURRY, &ignored);
}

enum detail { ORDER, REPORT, RECORD };

static json_t *path_to_json(const struct job_path *path, enum detail detail)
{
    json_auto_t *object = fields_to_json(job_request_fields, &path->request);
    if (detail != ORDER &&
        (json_object_update_new(object, fields_to_json(path_fields, path)) < 0 ||
         (detail == REPORT
              ? json_object_update_new(object, fields_to_json(size_fields, &path->survey))
              : json_object_set_new(object, "survey",
                                    fields_to_json(survey_fields, &path->survey))) < 0))
        return NULL;
    if (detail == RECORD && json_object_update_new(object, fields_to_json(peer_fields, path)) < 0)
        return NULL;
    return TAKE(object);
}

static json_t *to_json(const struct job *job, enum detail detail)
{
    json_auto_t *object = fields_to_json(order_fields, job);
    json_auto_t *paths = json_array();
    for (size_t i = 0; i < job->path_count; i++)
        if (json_array_append_new(paths, path_to_json(&job->paths[i], detail)) < 0)
            return NULL;
    if ((detail != ORDER &&
         json_object_update_new(object, fields_to_json(state_fields, job)) < 0) ||
        json_object_set(object, "paths", paths) < 0)
        return NULL;
    return TAKE(object);
}

json_t *job_to_order(const struct job *job)
{
    return to_json(job, ORDER);
}

static int path_from_json(struct job *job, const json_t *object, enum detail detail,
                          struct error *err)
{
    if (job_add_path(job, &(struct request){0}, err) < 0)
        return -1;
    struct job_path *path = &job->paths[job->path_count - 1];
    if (fields_from_json(job_request_fields, object, &path->request, err) < 0)
        return -1;
    if (!path->request.path || *path->request.path != '/')
        return error_set(err, EINVAL, "each path must be absolute");
    path->request.sync_every_ms = amount_of(path->request.sync_every_ms);
    if (fields_from_json(peer_fields, object, path, err) < 0)
        return -1;
    if (detail == ORDER)
        return 0;
    if (fields_from_json(path_fields, object, path, err) < 0)
        return -1;
    return fields_from_json(survey_fields, json_object_get(object, "survey"), &path->survey, err);
}

static int from_json(struct job *job, const json_t *object, enum detail detail, struct error *err)
{
    job->uid = job->gid = -1;
    if (fields_from_json(order_fields, object, job, err) < 0 ||
        (detail != ORDER && fields_from_json(state_fields, object, job, err) < 0))
        return -1;
    if (!job_key_is_valid(job->key) || !job_key_is_valid(job->id) || job->uid < 0 || job->gid < 0 ||
        job->uid >= UINT32_MAX || job->gid >= UINT32_MAX)
        return error_set(err, EINVAL, "a job needs a key, an id, a uid and a gid");
    job->stage_timeout_ms = amount_of(job->stage_timeout_ms);
    if (job->wish && !job_key_is_valid(job->wish))
        return error_set(err, EINVAL, "a job's wish is malformed");
    const json_t *paths = json_object_get(object, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (path_from_json(job, json_array_get(paths, i), detail, err) < 0)
            return -1;
    return 0;
}

struct job *job_from_order(const json_t *order, struct error *err)
{
    AUTO(job) job = job_new(err);
    if (!job || from_json(job, order, ORDER, err) < 0)
        return NULL;
    job->waited_ms = amount_at(order, "waited_ms");
    return TAKE(job);
}

json_t *job_to_record(const struct job *job)
{
    return to_json(job, RECORD);
}

struct job *job_from_record(const json_t *record, struct error *err)
{
    AUTO(job) job = job_new(err);
    return !job || from_json(job, record, RECORD, err) < 0 ? NULL : TAKE(job);
}

int job_save(const struct job *job, struct error *err)
{
    /* After a power cut, a job without output has nothing to remember. */
    enum file_safety safety = job->logs.count > 0 ? FILE_DURABLE : FILE_ATOMIC;
    for (size_t i = 0; i < job->path_count; i++)
        if (job->paths[i].request.mode != STAGE_RO)
            safety = FILE_DURABLE;
    json_auto_t *record = to_json(job, RECORD);
    return json_write(job->dir, RECORD_FILE, record, safety, err);
}

static int make_current(const struct cache *cache, const struct job *job, struct error *err)
{
    AUTO_FREE char *target = text_format(err, "../jobs/%s", job->key);
    if (!target)
        return -1;
    io_unlink(cache->current, job->id, 0);
    return symlinkat(target, cache->current, job->id) < 0 ? error_sys(err, "cannot record the job")
                                                          : 0;
}

int job_create(const struct cache *cache, struct job *job, struct error *err)
{
    /* With this lock held, a directory without a record is known to be left by a crash. */
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0)
        return -1;
    if (file_exists(cache->history, job->key))
        return error_set(err, EEXIST, "job %s is over", job->id);
    job->created_at = clock_wall_ms() - job->waited_ms;
    if (io_mkdir(cache->jobs, job->key, 0700) < 0 ||
        (job->dir = dir_open(cache->jobs, job->key)) < 0)
        return error_sys(err, "cannot record the job in %s", cache->path);
    if ((job->lock = file_lock(job->dir, JOB_FILE_LOCK, LOCK_EX, err)) < 0 ||
        !(job->boot_id = tree_boot_id(err)) || job_save(job, err) < 0)
        return -1;
    return job->is_slurm && job->purpose == JOB_RUNS ? make_current(cache, job, err) : 0;
}

/* Not recursive: were a view still mounted here, that would remove data. */
static int remove_directory(const struct cache *cache, int dir, const char *key, struct error *err)
{
    for (int tries = 0; tries < 10; tries++) {
        AUTO_STRINGS names = {0};
        if (dir_list(dir, &names, err) < 0)
            return err->code == ENOENT ? 0 : -1;
        for (size_t i = 0; i < names.count; i++)
            if (io_unlink(dir, names.items[i], 0) < 0 && errno != ENOENT &&
                (errno != EISDIR || io_unlink(dir, names.items[i], AT_REMOVEDIR) < 0))
                return error_sys(err, "cannot remove %s/jobs/%s/%s", cache->path, key,
                                 names.items[i]);
        if (io_unlink(cache->jobs, key, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return 0;
        if (errno != ENOTEMPTY)
            break;
    }
    return error_sys(err, "cannot remove %s/jobs/%s", cache->path, key);
}

static bool has_no_record(const struct job *job)
{
    struct entry record;
    return entry_stat(job->dir, RECORD_FILE, ENTRY_CACHED, &record) < 0 ? errno == ENOENT
                                                                        : record.size == 0;
}

static int load(const struct cache *cache, const char *key, enum job_access access, struct job *job,
                struct error *err)
{
    if (!job_key_is_valid(key) || (job->dir = dir_open(cache->jobs, key)) < 0)
        return error_set(err, ENOENT, "this node has no job %s", key);
    if (access == JOB_OWN && has_no_record(job)) {
        AUTO_FD int lock = cache_lock(cache, err);
        if (lock < 0 || (has_no_record(job) && remove_directory(cache, job->dir, key, err) < 0))
            return -1;
    }
    if (access == JOB_OWN &&
        (job->lock = file_lock(job->dir, JOB_FILE_LOCK, LOCK_EX | LOCK_NB, err)) < 0)
        return -1;
    if (has_no_record(job))
        return error_set(err, ENOENT, "this node has no job %s", key);
    json_auto_t *record = json_read(job->dir, RECORD_FILE, err);
    return !record || from_json(job, record, RECORD, err) < 0 ? error_wrap(err, "job %s", key) : 0;
}

struct job *job_open(const struct cache *cache, const char *key, enum job_access access,
                     struct error *err)
{
    AUTO(job) job = job_new(err);
    return !job || load(cache, key, access, job, err) < 0 ? NULL : TAKE(job);
}

char *job_current_key(const struct cache *cache, const char *id, struct error *err)
{
    char key[NAME_MAX + 1] = "";
    ssize_t length = job_key_is_valid(id) ? readlinkat(cache->current, id, key, NAME_MAX) : -1;
    if (length < 0) {
        error_set(err, ENOENT, "this node has no job %s", id);
        return NULL;
    }
    return text_format(err, "%s", path_name(key));
}

bool job_predates_boot(const struct job *job)
{
    struct error ignored;
    AUTO_FREE char *boot_id = tree_boot_id(&ignored);
    return boot_id && job->boot_id && strcmp(boot_id, job->boot_id) != 0;
}

struct job_part job_part(const char *kind, size_t index)
{
    struct job_part part;
    snprintf(part.name, sizeof(part.name), "%s-%zu", kind, index);
    return part;
}

int job_open_warnings(const struct job *job, struct error *err)
{
    int fd = openat(job->dir, "warnings", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 ? error_sys(err, "cannot record warnings") : fd;
}

void job_warn(const struct job *job, const char *fmt, ...)
{
    char text[2 * LIMIT_ERROR_TEXT + LIMIT_PATH_BYTES];
    struct error ignored;
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    AUTO_FD int fd = job_open_warnings(job, &ignored);
    if (fd >= 0)
        io_write(fd, text, strlen(text) + 1);
}

int job_read_warnings(const struct job *job, struct strings *warnings, struct error *err)
{
    AUTO_BUFFER all = {0};
    /* The first so many will do. */
    if (file_read(job->dir, "warnings", 1 << 20, &all, err) < 0 && err->code != EFBIG)
        return err->code == ENOENT ? 0 : -1;
    for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1)
        if (all.data[at] && !strings_contain(warnings, all.data + at) &&
            strings_add(warnings, all.data + at, err) < 0)
            return -1;
    return 0;
}

void job_show_warnings(const struct job *job, const struct reporter *reporter, size_t *shown)
{
    AUTO_STRINGS warnings = {0};
    struct error ignored;
    job_read_warnings(job, &warnings, &ignored);
    while (*shown < warnings.count)
        report(reporter, "%s", warnings.items[(*shown)++]);
}

void job_mark_told(const struct job *job, size_t warnings)
{
    AUTO_BUFFER count = {0};
    struct error ignored;
    buffer_printf(&count, "%zu", warnings);
    file_replace(job->dir, JOB_FLAG_TOLD, &count, 0600, FILE_ATOMIC, &ignored);
}

json_t *job_report(const struct job *job, struct error *err)
{
    AUTO_STRINGS warnings = {0};
    if (job_read_warnings(job, &warnings, err) < 0)
        return NULL;
    json_auto_t *report = to_json(job, REPORT);
    if (json_object_set_new(report, "warnings", json_strings(&warnings)) < 0) {
        error_memory(err);
        return NULL;
    }
    const char *const internal[] = {"boot_id",    "is_slurm",
                                    "is_batch",   "stage_timeout_ms",
                                    "error_file", "staging_warnings",
                                    "wish",       "bandwidth",
                                    "work_dir",   "logs",
                                    "twin"};
    for (size_t i = 0; i < COUNT_OF(internal); i++)
        json_object_del(report, internal[i]);
    return TAKE(report);
}

int job_remove(const struct cache *cache, struct job *job, struct error *err)
{
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0)
        return -1;
    AUTO_FREE char *current = job_current_key(cache, job->id, err);
    if (current && strcmp(current, job->key) == 0)
        io_unlink(cache->current, job->id, 0);
    if (io_unlink(job->dir, RECORD_FILE, 0) < 0)
        return error_sys(err, "cannot remove the record of job %s", job->id);
    return remove_directory(cache, job->dir, job->key, err);
}
