#include "lab/holder.h"

#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/detach.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWPID)

enum { DYING_MS = 60000 };

static int open_file(const struct place *place, const char *name, struct error *err)
{
    AUTO_FREE char *file = text_format(err, "%s.pid", name);
    int fd = file ? openat(place->dir, file, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    return file && fd < 0 ? error_sys(err, "cannot open %s/%s", place->path, file) : fd;
}

static pid_t find(int file, const char *name, struct error *err)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(file, F_GETLK, &lock) < 0)
        return error_sys(err, "cannot look for %s", name);
    if (lock.l_type == F_UNLCK)
        return error_set(err, ESRCH, "%s is not running", name);
    if (lock.l_pid <= 0)
        return error_set(err, EPERM, "%s cannot be reached from this process namespace", name);
    return lock.l_pid;
}

static int open_process(const struct place *place, const char *name, pid_t *pid, struct error *err)
{
    AUTO_FD int file = open_file(place, name, err);
    if (file < 0 || (*pid = find(file, name, err)) < 0)
        return -1;
    AUTO_FD int process = (int)syscall(SYS_pidfd_open, *pid, 0);
    if (process < 0)
        return error_sys(err, "cannot reach %s", name);
    /* Had it ended meanwhile, the id could be another's. */
    return find(file, name, err) == *pid ? take_fd(&process)
                                         : error_set(err, ESRCH, "%s is not running", name);
}

int holder_open(const struct place *place, const char *name, struct error *err)
{
    pid_t pid;
    return open_process(place, name, &pid, err);
}

int holder_publish(const struct place *place, const char *name, struct error *err)
{
    AUTO_FD int file = open_file(place, name, err);
    pid_t pid = file < 0 ? -1 : find(file, name, err);
    if (pid < 0)
        return -1;
    if (ftruncate(file, 0) < 0 || dprintf(file, "%d\n", (int)pid) < 0)
        return error_sys(err, "cannot write %s.pid", name);
    return 0;
}

int holder_descend(struct error *err)
{
    pid_t child = fork();
    if (child > 0)
        _exit(0);
    return child < 0 ? error_sys(err, "cannot start a process") : 0;
}

static int run_mission(const struct mission *mission, int holder, struct error *err)
{
    umask(022);
    if (holder < 0)
        return mission->work(mission, err);
    if (setns(holder, NAMESPACES) < 0)
        return error_sys(err, "cannot enter the cluster's namespaces");
    close(holder);
    pid_t child = fork();
    if (child <= 0)
        return child < 0 ? error_sys(err, "cannot start a process") : mission->work(mission, err);
    /* A process namespace cannot end while it has a zombie, and this machine's init may be slow. */
    process_wait(child);
    return 0;
}

int holder_send(struct mission *mission, int holder, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    AUTO_FD int reader = ends[0];
    const int kept[] = {mission->answer = ends[1], mission->place->dir, holder};
    int side = detach(mission->place->dir, kept, COUNT_OF(kept), err);
    if (side == 0)
        _exit(run_mission(mission, holder, err) < 0 && write(ends[1], err, sizeof(*err)) > 0);
    close(ends[1]);
    AUTO_BUFFER answer = {0};
    if (side < 0 || file_read_fd(reader, 2 * sizeof(*err), &answer, err) < 0)
        return -1;
    if (answer.length < sizeof(*err))
        return 0;
    memcpy(err, answer.data, sizeof(*err));
    return -1;
}

int holder_become(const struct mission *mission, const char *name, struct error *err)
{
    struct flock lock = {.l_type = F_WRLCK};
    AUTO_FD int file = open_file(mission->place, name, err);
    if (file < 0)
        return -1;
    if (fcntl(file, F_SETLK, &lock) < 0)
        return error_sys(err, "%s is running already", name);
    prctl(PR_SET_NAME, "lab-holder");
    /* As process 1 it must collect orphans, which this does. */
    signal(SIGCHLD, SIG_IGN);
    close(mission->place->dir);
    close(mission->answer);
    for (;;)
        pause();
}

static int await_end(int process, struct error *err)
{
    struct pollfd ended = {.fd = process, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&ended, 1, DYING_MS)) == 1)
        return 0;
    return error_set(err, ETIMEDOUT, "a process does not end; it may be stuck in a file system");
}

static int open_uts(pid_t pid, struct stat *identity)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/ns/uts", (int)pid);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fstat(fd, identity) < 0 ? -1 : take_fd(&fd);
}

struct sweep {
    struct stat uts;
    struct buffer killed; /* a descriptor for each */
};

static int kill_member(void *context, const char *name, unsigned char type, struct error *err)
{
    struct sweep *sweep = context;
    struct stat uts;
    int64_t pid;
    if (!text_to_number(name, INT32_MAX, &pid))
        return 0;
    AUTO_FD int process = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
    AUTO_FD int namespace = process < 0 ? -1 : open_uts((pid_t)pid, &uts);
    if (namespace < 0 || uts.st_ino != sweep->uts.st_ino ||
        syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) < 0)
        return 0;
    buffer_add(&sweep->killed, &(int){take_fd(&process)}, sizeof(int));
    return buffer_check(&sweep->killed, err);
}

/* Returns how many it killed. All get the signal first, as one may wait for another's files. */
static int sweep_once(struct sweep *sweep, struct error *err)
{
    AUTO_FD int all = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result =
        all < 0 ? error_sys(err, "cannot read /proc") : dir_each(all, kill_member, sweep, err);
    size_t count = sweep->killed.length / sizeof(int);
    for (size_t i = 0; i < count; i++) {
        AUTO_FD int process = -1;
        memcpy(&process, sweep->killed.data + i * sizeof(int), sizeof(int));
        if (result == 0)
            result = await_end(process, err);
    }
    buffer_free(&sweep->killed);
    return result < 0 ? -1 : (int)count;
}

int holder_kill_all(const struct place *place, const char *name, struct error *err)
{
    struct sweep sweep = {0};
    pid_t pid;
    AUTO_FD int holder = open_process(place, name, &pid, err);
    if (holder < 0)
        return err->code == ESRCH ? 0 : -1;
    /* While it is open, no other namespace can get its number. */
    AUTO_FD int uts = open_uts(pid, &sweep.uts);
    int killed = syscall(SYS_pidfd_send_signal, holder, SIGKILL, NULL, 0) == 0 && uts >= 0;
    while (killed > 0)
        killed = sweep_once(&sweep, err);
    return killed < 0 ? -1 : await_end(holder, err);
}

static int set_environment(const char *const *settings, struct error *err)
{
    for (; settings && *settings; settings++)
        if (putenv((char *)*settings) != 0)
            return error_memory(err);
    return 0;
}

/* Waits for the command, and kills its process group if the caller goes first. */
static int accompany(pid_t command, int caller)
{
    struct pollfd ends[] = {{(int)syscall(SYS_pidfd_open, command, 0), POLLIN, 0},
                            {caller, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1)) < 0 || !ends[0].revents) {
        kill(-command, SIGKILL);
        kill(command, SIGKILL);
    }
    return process_wait(command);
}

static int run_inside(int holder, int caller, const struct command *command, struct error *err)
{
    struct stat unused;
    int outside = open_uts(getpid(), &unused);
    if (!command->wants_terminal)
        setsid();
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    umask(022);
    if (setns(holder, NAMESPACES) < 0)
        return error_sys(err, "cannot enter the node");
    pid_t pid = set_environment(command->environment, err) < 0
                    ? -1
                    : process_start(command->argv, command->fds, !command->wants_terminal, err);
    if (pid < 0)
        return -1;
    /* This process must outlive a kill of the node, to collect the command. */
    setns(outside, CLONE_NEWUTS);
    dup2(caller, STDIN_FILENO);
    syscall(SYS_close_range, STDIN_FILENO + 1, ~0U, 0);
    return accompany(pid, STDIN_FILENO);
}

int holder_run(int holder, const struct command *command, const char *const *environment,
               bool shares_files, struct error *err)
{
    AUTO_FD int caller = (int)syscall(SYS_pidfd_open, getpid(), 0);
    pid_t child = caller < 0 ? -1 : fork();
    if (child != 0)
        return child < 0 ? error_sys(err, "cannot start a process") : process_wait(child);
    if (!shares_files) {
        clearenv();
        /* The clock and the modules are the host's. */
        prctl(PR_CAPBSET_DROP, CAP_SYS_TIME);
        prctl(PR_CAPBSET_DROP, CAP_SYS_MODULE);
    }
    int status =
        set_environment(environment, err) < 0 ? -1 : run_inside(holder, caller, command, err);
    if (status < 0)
        dprintf(command->fds[2], "%s\n", err->text);
    _exit(status >= 0 ? status : err->code == ENOENT ? 127 : 126);
}
