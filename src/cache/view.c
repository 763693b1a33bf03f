#include "cache/view.h"

#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/stage.h"

static int write_proc(const char *path, const char *text)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

static int map_own_id(const char *path, unsigned id)
{
    char line[48];
    snprintf(line, sizeof(line), "%u %u 1", id, id);
    return write_proc(path, line);
}

int view_unshare(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWNS) < 0 &&
        (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
         write_proc("/proc/self/setgroups", "deny") < 0 ||
         map_own_id("/proc/self/uid_map", uid) < 0 || map_own_id("/proc/self/gid_map", gid) < 0))
        return error_sys(err, "cannot make a namespace");
    /* Slave, not private: the automounter's later mounts must still arrive. */
    if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
        return error_sys(err, "cannot change mounts in a namespace");
    return 0;
}

/* Runs `work`, whose result is an errno value, in a child process. */
static int in_child(int (*work)(const void *context), const void *context)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(work(context));
    int status = pid < 0 ? -1 : process_wait(pid);
    if (status > 0)
        errno = status;
    return status == 0 ? 0 : -1;
}

static int try_mounting(const void *path)
{
    struct error err;
    if (view_unshare(&err) < 0)
        return err.code;
    return mount(path, path, NULL, MS_BIND, NULL) < 0 ? errno : 0;
}

int view_probe(const struct cache *cache, struct error *err)
{
    if (in_child(try_mounting, cache->path) == 0)
        return 0;
    /* That is how the kernel says that the administrator allows none. */
    if (errno == ENOSPC || errno == EPERM || errno == EACCES)
        return error_set(err, EPERM, "user namespaces are forbidden here");
    return error_sys(err, "cannot make a user namespace");
}

static char *view_path(const struct cache *cache, const struct job *job, size_t i,
                       struct error *err)
{
    return text_format(err, "%s/jobs/%s/%s", cache->path, job->key, job_part("view", i).name);
}

static char *tree_path(const struct cache *cache, const struct job_path *path, const char *part,
                       struct error *err)
{
    return text_format(err, "%s/trees/%s/%s", cache->path, path->tree, part);
}

char *view_local_path(const struct cache *cache, const struct job_path *path, struct error *err)
{
    AUTO_FREE char *data = tree_path(cache, path, "data", err);
    return data ? path_join(data, job_path_sole_file(path), err) : NULL;
}

static unsigned long restrictions(const struct job_path *path)
{
    return MS_NOSUID | MS_NODEV | (path->survey.no_exec ? MS_NOEXEC : 0) |
           (path->request.mode == STAGE_RO ? MS_RDONLY : 0);
}

static int mount_copy(const char *data, const char *view, unsigned long flags, struct error *err)
{
    struct statvfs disk;
    if (statvfs(data, &disk) < 0 || mount(data, view, NULL, MS_BIND, NULL) < 0)
        return error_sys(err, "cannot mount its copy");
    /* A user namespace may not drop what the cache's own mount has. */
    flags |= disk.f_flag & ST_NOEXEC ? MS_NOEXEC : 0;
    if (mount(NULL, view, NULL, MS_REMOUNT | MS_BIND | flags, NULL) < 0) {
        error_sys(err, "cannot restrict its mount");
        umount2(view, MNT_DETACH);
        return -1;
    }
    return 0;
}

struct overlay {
    const struct user *user;
    const char *tree; /* as the source, by which the mount is known in a container */
    const char *view;
    const char *options;
    unsigned long flags;
};

/* An overlay reaches its lower layer with the ids of whoever mounted it. They must be the user's,
 * so that the file server goes on checking them, and so that root squashing is no obstacle. */
static int mount_overlay_as_user(const void *context)
{
    const struct overlay *overlay = context;
    struct error err;
    if (geteuid() != overlay->user->uid && user_borrow_ids(overlay->user, &err) < 0)
        return err.code;
    return mount(overlay->tree, overlay->view, "overlay", overlay->flags, overlay->options) < 0
               ? errno
               : 0;
}

static int mount_overlay(const struct cache *cache, const struct job_path *path,
                         struct actor *actor, const char *view, struct error *err)
{
    AUTO_FD int lower = survey_open_root(actor, &path->survey, err);
    AUTO_FREE char *tree = lower < 0 ? NULL : tree_path(cache, path, "", err);
    if (!tree)
        return -1;
    /* By descriptor, as a path could hold the commas and colons of the option string. */
    AUTO_FD int dir = open(tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *options = text_format(
        err, "lowerdir=%s,upperdir=%s/data,workdir=%s/work,userxattr,index=off,xino=off",
        path_of_fd(lower).text, path_of_fd(dir).text, path_of_fd(dir).text);
    if (!options)
        return -1;
    struct overlay overlay = {actor_user(actor), path->tree, view, options, restrictions(path)};
    if (in_child(mount_overlay_as_user, &overlay) < 0)
        return error_sys(err, "cannot mount an overlay on it, which takes Linux 5.11 or later");
    return 0;
}

static int build_one(const struct cache *cache, const struct job *job, size_t i,
                     struct actor *actor, struct error *err)
{
    const struct job_path *path = &job->paths[i];
    AUTO_FREE char *view = view_path(cache, job, i, err);
    AUTO_FREE char *data = view ? tree_path(cache, path, "data", err) : NULL;
    if (!data)
        return -1;
    umount2(view, MNT_DETACH);
    /* No permissions: that is how entering tells a bare mount point from a view. */
    if (io_mkdir(job->dir, job_part("view", i).name, 0) < 0 && errno != EEXIST)
        return error_sys(err, "cannot write to the cache");
    if (job_path_is_overlay(job, path))
        return mount_overlay(cache, path, actor, view, err);
    if (!path->attached)
        return mount_copy(data, view, restrictions(path), err);
    /* Lustre finds the copies itself. The view only refuses writes, which would void them all. */
    AUTO_FD int root = survey_open_root(actor, &path->survey, err);
    return root < 0 ? -1 : mount_copy(path_of_fd(root).text, view, restrictions(path), err);
}

void view_build(const struct cache *cache, struct job *job, struct actor *actor)
{
    struct error err;
    for (size_t i = 0; i < job->path_count; i++)
        if (job_path_has_view(&job->paths[i]) && build_one(cache, job, i, actor, &err) < 0)
            stage_give_up(job, &job->paths[i], err.text);
}

void view_remove(const struct cache *cache, const struct job *job)
{
    for (size_t i = 0; job->is_slurm && i < job->path_count; i++) {
        struct error ignored;
        AUTO_FREE char *view = view_path(cache, job, i, &ignored);
        if (view)
            umount2(view, MNT_DETACH | UMOUNT_NOFOLLOW);
    }
}

int view_open(const struct cache *cache, const struct job *job, size_t i, struct error *err)
{
    struct entry root;
    struct entry bare;
    AUTO_FREE char *view = view_path(cache, job, i, err);
    AUTO_FD int fd = view ? open(view, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &root) < 0 ||
        entry_stat(job->dir, "", ENTRY_CACHED, &bare) < 0)
        return error_sys(err, "cannot open its view");
    if (root.dev == bare.dev && (root.mode & 07777) == 0)
        return error_set(err, ENODEV, "its view is not mounted where Slurm can see it");
    return take_fd(&fd);
}
