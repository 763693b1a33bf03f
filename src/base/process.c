#include "base/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"

pid_t process_start(const char *const argv[], const int fds[3], bool detach, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    for (int i = 0; i < 3; i++) {
        if (fds[i] < 0)
            posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    }
#if __GLIBC_PREREQ(2, 34)
    /* Slurm and libraries have descriptors open that are not close-on-exec. */
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
#endif
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (detach ? POSIX_SPAWN_SETSID : 0));
    pid_t pid;
    int code = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = code;
    return code != 0 ? error_sys(err, "cannot run %s", argv[0]) : pid;
}

int process_wait(pid_t pid)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int open_pipe(int *reader, int *writer, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    *reader = ends[0];
    *writer = ends[1];
    return 0;
}

static int collect(struct pollfd pipes[2], struct buffer *sinks[2], int64_t timeout_ms,
                   struct error *err)
{
    int64_t deadline = clock_steady_ms() + timeout_ms;
    while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
        int ready = poll(pipes, 2, timeout_ms ? (int)MAX(deadline - clock_steady_ms(), 0) : -1);
        if (ready == 0)
            return error_set(err, ETIMEDOUT, "no answer in %s", units_duration(timeout_ms).text);
        if (ready < 0 && errno != EINTR)
            return error_sys(err, "cannot read its output");
        for (int i = 0; ready > 0 && i < 2; i++) {
            char chunk[4096];
            if (!pipes[i].revents)
                continue;
            ssize_t got = TEMP_FAILURE_RETRY(read(pipes[i].fd, chunk, sizeof(chunk)));
            if (got <= 0)
                pipes[i].fd = -1;
            else
                buffer_add(sinks[i], chunk, (size_t)got);
            if (buffer_check(sinks[i], err) < 0)
                return -1;
        }
    }
    return 0;
}

int process_run(const char *const argv[], int64_t timeout_ms, struct buffer *out,
                struct buffer *complaints, struct error *err)
{
    AUTO_FD int out_reader = -1;
    AUTO_FD int out_writer = -1;
    AUTO_FD int err_reader = -1;
    AUTO_FD int err_writer = -1;
    if (open_pipe(&out_reader, &out_writer, err) < 0 ||
        open_pipe(&err_reader, &err_writer, err) < 0)
        return -1;
    pid_t pid = process_start(argv, (int[]){-1, out_writer, err_writer}, false, err);
    if (pid < 0)
        return -1;
    close_fd(&out_writer);
    close_fd(&err_writer);

    struct pollfd pipes[] = {{out_reader, POLLIN, 0}, {err_reader, POLLIN, 0}};
    int result = collect(pipes, (struct buffer *[]){out, complaints}, timeout_ms, err);
    if (result < 0)
        kill(pid, SIGKILL);
    int status = process_wait(pid);
    if (result < 0)
        return error_wrap(err, "%s", argv[0]);
    return status < 0 ? error_sys(err, "cannot wait for %s", argv[0]) : status;
}

char *process_find_own(const char *name, const char *installed_dir, struct error *err)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *dir = self ? path_parent(self, err) : NULL;
    AUTO_FREE char *beside = dir ? path_join(dir, name, err) : NULL;
    if (beside && access(beside, F_OK) == 0)
        return TAKE(beside);
    return path_join(installed_dir, name, err);
}

/* The limit belongs to the whole process, and so does the memory of what it was. */
static struct rlimit *original_file_limit(void)
{
    static struct rlimit original;
    if (original.rlim_max == 0)
        getrlimit(RLIMIT_NOFILE, &original);
    return &original;
}

void process_prepare(void)
{
    signal(SIGCHLD, SIG_DFL);
    rlim_t most = original_file_limit()->rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    /* Beside another allocator, such as a sanitizer's, glibc's is set up by the first call of this,
     * and that crashes if two threads make it at once. */
    malloc_trim(0);
}

void process_restore_file_limit(void)
{
    setrlimit(RLIMIT_NOFILE, original_file_limit());
}
