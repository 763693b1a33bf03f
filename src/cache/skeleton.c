#include "cache/skeleton.h"

#include <string.h>
#include <sys/mount.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"

/* Those on the node's own disk are there for all its users, who may not list them. */
enum { LASTING_MODE = 0711, PRIVATE_MODE = 0755 };

const char *skeleton_top(const struct config *config, const char *path)
{
    for (size_t i = 0; i < config->gateway.paths.count; i++) {
        const char *below = path_below(config->gateway.paths.items[i], path);
        if (below && path_is_plain(below))
            return config->gateway.paths.items[i];
    }
    return NULL;
}

static int make_directory(const char *top, const char *path, mode_t mode, struct error *err)
{
    AUTO_FD int dir =
        dir_make_all(top, 0755, err) < 0 ? -1 : dir_open_canonical(top, O_RDONLY | O_DIRECTORY);
    AUTO_FREE char *parts = strdup(path_below(top, path));
    if (dir < 0 || !parts)
        return error_sys(err, "cannot make %s", top);
    if (!dir_is_local(dir))
        return error_set(err, EEXIST, "this node has %s mounted, so it needs no gateway", top);
    for (char *rest = *parts ? parts : NULL; rest;) {
        int next = dir_ensure(dir, strsep(&rest, "/"), mode, err);
        close_fd(&dir);
        if ((dir = next) < 0)
            return error_wrap(err, "%s", path);
    }
    return take_fd(&dir);
}

static int make_parent(const char *top, const char *path, mode_t mode, struct error *err)
{
    if (strcmp(top, path) == 0)
        return error_set(err, EISDIR, "%s is a directory", path);
    AUTO_FREE char *parent = path_parent(path, err);
    return parent ? make_directory(top, parent, mode, err) : -1;
}

int skeleton_make_parent(const char *top, const char *path, struct error *err)
{
    return make_parent(top, path, LASTING_MODE, err);
}

void skeleton_add(const struct config *config, const char *path)
{
    const char *top = skeleton_top(config, path);
    int dir = top ? make_directory(top, path, LASTING_MODE, &(struct error){0}) : -1;
    close_fd(&dir);
}

static int prune(void *parent, const char *name, unsigned char type, struct error *err)
{
    struct stat found;
    AUTO_FD int dir = dir_open(*(int *)parent, name);
    if (dir < 0 || fstat(dir, &found) < 0 || found.st_uid != 0 ||
        (found.st_mode & 07777) != LASTING_MODE || !dir_is_local(dir))
        return 0;
    dir_each(dir, prune, &dir, err);
    io_unlink(*(int *)parent, name, AT_REMOVEDIR);
    return 0;
}

void skeleton_prune(const struct config *config)
{
    for (size_t i = 0; i < config->gateway.paths.count; i++) {
        AUTO_FD int top =
            dir_open_canonical(config->gateway.paths.items[i], O_RDONLY | O_DIRECTORY);
        if (top >= 0 && dir_is_local(top))
            dir_each(top, prune, &top, &(struct error){0});
    }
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
    AUTO_FD int dir =
        (S_ISDIR(copy.mode) ? make_directory : make_parent)(top, path, PRIVATE_MODE, err);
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
    AUTO_FD int root = make_directory(top, survey->root, PRIVATE_MODE, err);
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

/* A path as the job names it, up to any pattern. */
static char *alias_of(const struct job_path *path)
{
    const char *written = path->request.path;
    AUTO_FREE char *base =
        strndup(written, strchr(written, '*') ? path_base_length(written) : strlen(written));
    return base && path->placement == PLACED_LOCAL ? path_absolute("/", base, &(struct error){0})
                                                   : NULL;
}

static void make_alias(const struct config *config, const struct job_path *path, const char *alias)
{
    struct error ignored;
    AUTO_FREE char *target = path_join(path->survey.root, job_path_sole_file(path), &ignored);
    const char *top = target ? skeleton_top(config, alias) : NULL;
    AUTO_FD int dir = top ? make_parent(top, alias, PRIVATE_MODE, &ignored) : -1;
    if (dir >= 0 && symlinkat(target, dir, path_name(alias)) < 0)
        return; /* The name is there already, mostly as the mount point itself. */
}

/* The job may name its data through a symlink that only the shared file system has. Short names
 * come first, or a longer one would make a directory of such a symlink. */
static void make_aliases(const struct config *config, const struct job *job)
{
    for (int depth = 0, deepest = 0; depth <= deepest; depth++) {
        for (size_t i = 0; i < job->path_count; i++) {
            AUTO_FREE char *alias = alias_of(&job->paths[i]);
            int own = alias ? path_depth(alias) : -1;
            deepest = own > deepest ? own : deepest;
            if (own == depth)
                make_alias(config, &job->paths[i], alias);
        }
    }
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
    make_aliases(config, job);
    const char *top = job->work_dir ? skeleton_top(config, job->work_dir) : NULL;
    int work_dir = top ? make_directory(top, job->work_dir, PRIVATE_MODE, err) : -1;
    close_fd(&work_dir);
    return mount_tops(&config->gateway.paths, MS_REMOUNT | MS_RDONLY, err);
}
