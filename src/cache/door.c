#include "cache/door.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/text.h"

#define LOCK_FILE "door"
#define SIGN_FILE "door.json"

struct sign {
    int64_t pid;
    int64_t fd;
    int64_t namespace; /* its inode number, or 0 */
    bool can_mount;
};

static const struct field sign_fields[] = {
    FIELD(sign, pid, INT),
    FIELD(sign, fd, INT),
    FIELD(sign, namespace, INT),
    FIELD(sign, can_mount, BOOL),
    {0},
};

void door_close(struct door *door)
{
    close_fd(&door->lock);
    close_fd(&door->namespace);
}

int door_open(struct door *door, const struct job *job, pid_t inside, bool can_mount,
              struct error *err)
{
    struct stat found = {0};
    AUTO_FREE char *path = text_format(err, "/proc/%d/ns/mnt", (int)inside);
    if (!path)
        return -1;
    if (inside && ((door->namespace = open(path, O_RDONLY | O_CLOEXEC)) < 0 ||
                   fstat(door->namespace, &found) < 0))
        return error_sys(err, "cannot open %s", path);
    struct sign sign = {getpid(), door->namespace, (int64_t)found.st_ino, can_mount};
    json_auto_t *text = fields_to_json(sign_fields, &sign);
    if (json_write(job->dir, SIGN_FILE, text, FILE_ATOMIC, err) < 0)
        return -1;
    return (door->lock = file_lock(job->dir, LOCK_FILE, LOCK_EX, err)) < 0 ? -1 : 0;
}

/* A shared lock, so that two guests do not take each other for the host. */
bool door_is_open(const struct job *job)
{
    AUTO_FD int fd = openat(job->dir, LOCK_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

static bool is_namespace(const char *path, int64_t ino)
{
    struct stat found;
    return stat(path, &found) == 0 && (int64_t)found.st_ino == ino;
}

static int join(int mounts, struct error *err)
{
    struct stat owner;
    AUTO_FD int users = ioctl(mounts, NS_GET_USERNS);
    if (users < 0 || fstat(users, &owner) < 0 ||
        (!is_namespace("/proc/self/ns/user", (int64_t)owner.st_ino) &&
         setns(users, CLONE_NEWUSER) < 0) ||
        setns(mounts, CLONE_NEWNS) < 0)
        return error_sys(err, "cannot join the job's namespace");
    return 0;
}

static int has_closed(const struct job *job, struct error *err)
{
    return error_set(err, ESRCH, "job %s has ended", job->id);
}

int door_pass(const struct job *job, bool *can_mount, struct error *err)
{
    struct sign sign = {0};
    if (!door_is_open(job))
        return has_closed(job, err);
    json_auto_t *text = json_read(job->dir, SIGN_FILE, err);
    if (!text || fields_from_json(sign_fields, text, &sign, err) < 0)
        return -1;
    *can_mount = sign.can_mount;
    if (!sign.namespace || is_namespace("/proc/self/ns/mnt", sign.namespace))
        return 0;
    AUTO_FREE char *path = text_format(err, "/proc/%d/fd/%d", (int)sign.pid, (int)sign.fd);
    AUTO_FD int mounts =
        path && is_namespace(path, sign.namespace) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    /* Once it is closed, those numbers may mean something else. */
    if (!door_is_open(job))
        return has_closed(job, err);
    if (mounts < 0)
        return error_set(err, EACCES,
                         "job %s cannot be reached from here; enter it from outside any container "
                         "or other job, and with the group that started it",
                         job->id);
    return join(mounts, err);
}
