#include "cache/skeleton.h"

#include <string.h>
#include <sys/mount.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "cache/pattern.h"

const char *skeleton_top(const struct config *config, const char *path)
{
    for (size_t i = 0; i < config->gateway.paths.count; i++) {
        const char *below = path_below(config->gateway.paths.items[i], path);
        if (below && path_is_plain(below))
            return config->gateway.paths.items[i];
    }
    return NULL;
}

static int make_directory(const char *top, const char *path, struct error *err)
{
    AUTO_FD int dir =
        dir_make_all(top, 0755, err) < 0 ? -1 : dir_open_canonical(top, O_RDONLY | O_DIRECTORY);
    AUTO_FREE char *parts = strdup(path_below(top, path));
    if (dir < 0 || !parts)
        return error_sys(err, "cannot make %s", top);
    if (!dir_is_local(dir))
        return error_set(err, EEXIST, "this node has %s mounted, so it needs no gateway", top);
    for (char *rest = *parts ? parts : NULL; rest;) {
        int next = dir_ensure(dir, strsep(&rest, "/"), 0755, err);
        close_fd(&dir);
        if ((dir = next) < 0)
            return error_wrap(err, "%s", path);
    }
    return take_fd(&dir);
}

int skeleton_make_parent(const char *top, const char *path, struct error *err)
{
    if (strcmp(top, path) == 0)
        return error_set(err, EISDIR, "%s is a directory", path);
    AUTO_FREE char *parent = path_parent(path, err);
    return parent ? make_directory(top, parent, err) : -1;
}

static int make_member(const char *top, const struct survey *survey, int data, const char *member,
                       struct error *err)
{
    struct entry copy;
    AUTO_FREE char *path = path_join(survey->root, member, err);
    if (!path)
        return -1;
    if (entry_stat_below(data, member, ENTRY_CACHED, &copy) < 0)
        return error_sys(err, "%s", path);
    AUTO_FD int dir = (S_ISDIR(copy.mode) ? make_directory : skeleton_make_parent)(top, path, err);
    return dir < 0 || (!S_ISDIR(copy.mode) && file_touch(dir, path_name(path), err) < 0) ? -1 : 0;
}

static int make_mount_points(const struct config *config, const struct job *job, size_t i,
                             struct error *err)
{
    struct survey *survey = &job->paths[i].survey;
    const char *top = skeleton_top(config, survey->root);
    struct entry made;
    if (!top)
        return error_set(err, EINVAL, "%s is not below this node's gateway paths", survey->root);
    AUTO_FD int root = make_directory(top, survey->root, err);
    if (root < 0)
        return -1;
    if (entry_stat(root, "", ENTRY_CACHED, &made) < 0)
        return error_sys(err, "%s", survey->root);
    survey->ino = (int64_t)made.ino;
    AUTO_FD int view = dir_open_below(job->dir, job_part("view", i).name, O_PATH);
    for (size_t j = 0; j < survey->members.count; j++)
        if (make_member(top, survey, view, survey->members.items[j], err) < 0)
            return -1;
    return 0;
}

/* The job may name its data through a symlink that only the shared file system has. */
static void make_alias(const struct config *config, const struct job_path *path)
{
    struct error ignored;
    const struct strings *members = &path->survey.members;
    const char *written = path->request.path;
    bool is_pattern = strchr(written, '*');
    AUTO_FREE char *base =
        strndup(written, is_pattern ? pattern_base_length(written) : strlen(written));
    AUTO_FREE char *alias = base ? path_absolute("/", base, &ignored) : NULL;
    AUTO_FREE char *target = path_join(
        path->survey.root, members->count == 1 && !is_pattern ? members->items[0] : "", &ignored);
    const char *top = alias && target ? skeleton_top(config, alias) : NULL;
    AUTO_FD int dir = top ? skeleton_make_parent(top, alias, &ignored) : -1;
    if (dir >= 0 && symlinkat(target, dir, path_name(alias)) < 0)
        return; /* The name is there already, mostly as the mount point itself. */
}

static int mount_tops(const struct strings *tops, unsigned long flags, struct error *err)
{
    for (size_t i = 0; i < tops->count; i++) {
        if (dir_make_all(tops->items[i], 0755, err) < 0)
            return -1;
        if (mount("millrace", tops->items[i], "tmpfs", flags | MS_NOSUID | MS_NODEV, "mode=755") <
            0)
            return error_sys(err, "cannot mount on %s", tops->items[i]);
    }
    return 0;
}

int skeleton_mount(const struct config *config, struct job *job, struct error *err)
{
    if (mount_tops(&config->gateway.paths, 0, err) < 0)
        return -1;
    for (size_t i = 0; i < job->path_count; i++)
        if (job->paths[i].placement == PLACED_LOCAL && make_mount_points(config, job, i, err) < 0)
            return -1;
    for (size_t i = 0; i < job->path_count; i++)
        if (job->paths[i].placement == PLACED_LOCAL)
            make_alias(config, &job->paths[i]);
    const char *top = job->work_dir ? skeleton_top(config, job->work_dir) : NULL;
    int work_dir = top ? make_directory(top, job->work_dir, err) : -1;
    close_fd(&work_dir);
    return mount_tops(&config->gateway.paths, MS_REMOUNT | MS_RDONLY, err);
}
