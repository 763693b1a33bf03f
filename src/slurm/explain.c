#include "slurm/explain.h"

#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/user.h"
#include "cache/pattern.h"

/* Inside a job, its environment tells the rest. */
static char *expand(const char *path, const char *work_dir, bool *is_complete, struct error *err)
{
    AUTO_FREE char *user = user_name(getuid(), err);
    AUTO_FREE char *home = user_home(getuid(), err);
    struct symbols symbols = {
        .work_dir = work_dir,
        .home = home,
        .user = user,
        .job_id = getenv("SLURM_JOB_ID"),
        .job_name = getenv("SLURM_JOB_NAME"),
        .array_job_id = getenv("SLURM_ARRAY_JOB_ID"),
        .array_task_id = getenv("SLURM_ARRAY_TASK_ID"),
    };
    return user && home ? directives_expand(path, &symbols, is_complete, err) : NULL;
}

int explain_paths(const struct directives *directives, const char *work_dir, struct strings *paths,
                  struct error *err)
{
    for (size_t i = 0; i < directives->count; i++) {
        bool is_complete;
        AUTO_FREE char *path =
            expand(directives->items[i].request.path, work_dir, &is_complete, err);
        if (!path || strings_add(paths, path, err) < 0)
            return -1;
    }
    return 0;
}

static int inspect_pattern(const char *path, bool recursive, struct error *err)
{
    AUTO_STRINGS matches = {0};
    size_t split = path_base_length(path);
    AUTO_FREE char *base = strndup(path, split);
    AUTO_FD int dir = base ? open(base, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0)
        return errno == ENOENT ? error_set(err, ENOENT, "its directory does not exist")
                               : error_sys(err, "its directory cannot be opened");
    /* A search of the whole tree is too slow for a submission. */
    return recursive ? 0 : pattern_expand(dir, path + split, PATTERN_STUBS, &matches, err);
}

static int inspect_missing_output(const char *path, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path, err);
    if (!parent)
        return -1;
    if (access(parent, W_OK) == 0)
        return 0;
    return errno == ENOENT ? inspect_missing_output(parent, err)
                           : error_sys(err, "it cannot be made in %s", parent);
}

static int inspect(const struct request *request, const char *path, struct error *err)
{
    struct stat found;
    if (stat(path, &found) < 0) {
        if (errno != ENOENT)
            return error_sys(err, "it cannot be opened");
        if (strchr(path, '*'))
            return inspect_pattern(path, request->recursive, err);
        if (request->create)
            return inspect_missing_output(path, err);
        return error_set(err, ENOENT, "it does not exist%s",
                         request->mode == STAGE_RO || strchr(path, '$')
                             ? ""
                             : "; with --mode=rw it would be made");
    }
    if (access(path, R_OK) < 0)
        return error_sys(err, "it cannot be read");
    if (request->mode == STAGE_OUT && !S_ISDIR(found.st_mode))
        return error_set(err, ENOTDIR, "--mode=out needs a directory");
    return 0;
}

int explain_obstacles(const char *name, const struct directives *directives, const char *work_dir,
                      struct strings *warnings, struct error *err)
{
    for (size_t i = 0; i < directives->count; i++) {
        const struct directive *item = &directives->items[i];
        bool is_complete;
        AUTO_FREE char *path = expand(item->request.path, work_dir, &is_complete, err);
        if (!path)
            return -1;
        if (is_complete && inspect(&item->request, path, err) < 0 &&
            strings_addf(warnings, err, "%s:%d: %s cannot be staged as things stand: %s", name,
                         item->line, path, err->text) < 0)
            return -1;
    }
    return 0;
}
