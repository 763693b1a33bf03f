#include "cache/survey.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/mounts.h"
#include "base/path.h"
#include "cache/pattern.h"
#include "cache/source.h"

enum { STALE_ATTEMPTS = 6, STALE_PAUSE_MS = 300 };

const struct field survey_fields[] = {
    FIELD(survey, root, TEXT),
    FIELD(survey, members, STRINGS),
    FIELD(survey, hollow, STRINGS),
    FIELD(survey, ino, INT),
    FIELD(survey, filesystem_type, INT),
    FIELD(survey, mount_point, TEXT),
    FIELD(survey, lists_attributes, BOOL),
    FIELD(survey, no_exec, BOOL),
    FIELD(survey, root_writable, BOOL),
    FIELD(survey, digest, TEXT),
    FIELD(survey, files, INT),
    FIELD(survey, bytes, INT),
    FIELD(survey, denied, INT),
    FIELD(survey, writable, INT),
    FIELD(survey, trapped, INT),
    FIELD(survey, foreign, INT),
    FIELD(survey, mounts, INT),
    FIELD(survey, escapes, INT),
    {0},
};

static const struct field resolve_fields[] = {
    FIELD(request, path, TEXT),
    FIELD(request, create, BOOL),
    FIELD(request, recursive, BOOL),
    {0},
};

void survey_free(struct survey *survey)
{
    fields_free(survey_fields, survey);
    *survey = (struct survey){0};
}

static int cannot_find(struct error *err)
{
    return errno == ENOENT ? error_set(err, ENOENT, "it does not exist")
                           : error_sys(err, "cannot open it");
}

static int resolve_pattern(const struct request *request, struct survey *survey, struct error *err)
{
    size_t split = path_base_length(request->path);
    const char *pattern = request->path + split;
    AUTO_FREE char *base = strndup(request->path, split);
    if (!base || !(survey->root = realpath(base, NULL)))
        return cannot_find(err);
    if (pattern_takes_all(pattern, request->recursive))
        return 0;
    AUTO_FD int dir = dir_open_canonical(survey->root, O_PATH | O_DIRECTORY);
    if (dir < 0)
        return cannot_find(err);
    return pattern_expand(dir, pattern, request->recursive ? PATTERN_RECURSIVE : 0,
                          &survey->members, err);
}

static int resolve_path(const struct request *request, struct survey *survey, struct error *err)
{
    struct stat found;
    if (stat(request->path, &found) < 0 && errno == ENOENT) {
        if (strchr(request->path, '*'))
            return resolve_pattern(request, survey, err);
        if (request->create && dir_make_all(request->path, 0777, err) < 0)
            return -1;
    }
    AUTO_FREE char *real = realpath(request->path, NULL);
    if (!real || stat(real, &found) < 0)
        return cannot_find(err);
    if (S_ISDIR(found.st_mode)) {
        survey->root = TAKE(real);
        return 0;
    }
    if (!S_ISREG(found.st_mode))
        return error_set(err, EINVAL, "it is neither a file nor a directory");
    if (!(survey->root = path_parent(real, err)))
        return -1;
    return strings_add(&survey->members, path_name(real), err);
}

static int describe_root(struct survey *survey, struct error *err)
{
    struct entry root;
    struct statvfs mount;
    AUTO_FD int fd = dir_open_canonical(survey->root, O_PATH | O_DIRECTORY);
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &root) < 0 || fstatvfs(fd, &mount) < 0 ||
        (survey->filesystem_type = dir_filesystem_type(fd)) < 0)
        return cannot_find(err);
    survey->ino = (int64_t)root.ino;
    /* FUSE leaves that to the file system, and cannot be asked. */
    survey->lists_attributes = mounts_type_is(fd, "fuse.glusterfs");
    survey->no_exec = mount.f_flag & ST_NOEXEC;
    survey->root_writable = access(survey->root, W_OK) == 0;
    if (survey->filesystem_type == PROC_SUPER_MAGIC || survey->filesystem_type == SYSFS_MAGIC)
        return error_set(err, EINVAL, "it holds the kernel's state, not files");
    return (survey->mount_point = mounts_point_of(survey->root, err)) ? 0 : -1;
}

static int run_resolve(struct actor_call *call, struct error *err)
{
    struct request request = {0};
    AUTO_SURVEY survey = {0};
    int result = fields_parse(&call->request, resolve_fields, &request, err);
    AUTO_FREE char *path = request.path;
    if (result < 0 || !path)
        return -1;
    /* For a moment, a client goes on knowing a directory that another has replaced. */
    for (int tries = 1; resolve_path(&request, &survey, err) < 0 || describe_root(&survey, err) < 0;
         tries++) {
        if (err->code != ESTALE || tries == STALE_ATTEMPTS)
            return -1;
        survey_free(&survey);
        clock_sleep_ms(STALE_PAUSE_MS);
    }
    fields_append(&call->reply, survey_fields, &survey);
    return 0;
}

const struct actor_op survey_op_resolve = {"resolve", run_resolve};

int survey_resolve(struct actor *actor, const struct request *request, struct survey *survey,
                   struct error *err)
{
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    survey_free(survey);
    fields_append(&call.request, resolve_fields, request);
    if (actor_call(actor, &survey_op_resolve, &call, err) < 0)
        return -1;
    return fields_parse(&call.reply, survey_fields, survey, err);
}

int survey_open_root(struct actor *actor, const struct survey *survey, struct error *err)
{
    struct entry root;
    AUTO_FD int fd = source_locate(actor, survey->root, err);
    if (fd < 0)
        return -1;
    if (entry_stat(fd, "", ENTRY_CACHED, &root) < 0)
        return error_sys(err, "cannot examine it");
    if (!S_ISDIR(root.mode) || (int64_t)root.ino != survey->ino)
        return error_set(err, ESTALE, "another directory has taken its place");
    return take_fd(&fd);
}
