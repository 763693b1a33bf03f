#include "cache/command.h"

#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/process.h"
#include "base/text.h"
#include "cache/door.h"
#include "cache/enter.h"
#include "cache/view.h"

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static int export_paths(const struct command *command, bool can_mount, struct error *err)
{
    const struct job *job = command->job;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        bool is_elsewhere = !can_mount && path->placement == PLACED_LOCAL && !path->attached;
        AUTO_FREE char *name = text_format(err, "MILLRACE_PATH_%zu", i);
        AUTO_FREE char *local =
            is_elsewhere ? view_local_path(command->finish.cache, path, err) : NULL;
        if (!name || (is_elsewhere && !local) ||
            setenv(name, local ? local : path->request.path, 1) < 0)
            return error_memory(err);
    }
    return 0;
}

/* A working directory taken before the mounts would lead past them. */
static int return_to(const char *here, struct error *err)
{
    return here && chdir(here) < 0 ? error_sys(err, "cannot enter %s in the job's view", here) : 0;
}

static int move_in(const struct command *command, struct error *err)
{
    struct job *job = command->job;
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (view_unshare(err) < 0)
        return -1;
    view_build(command->finish.cache, job, command->finish.actor);
    if (job->failure)
        return error_set(err, EIO, "%s", job->failure);
    if (enter_views(command->finish.cache, job, command->finish.actor, &command->warnings, err) < 0)
        return -1;
    return return_to(here, err) < 0 && err->code != EACCES ? -1 : 0;
}

static bool has_views(const struct command *command)
{
    for (size_t i = 0; command->can_mount && i < command->job->path_count; i++)
        if (job_path_has_view(&command->job->paths[i]))
            return true;
    return false;
}

/* The command inherits this lock, which outlives us if we are killed. */
static int count_as_user(const struct job *job, struct error *err)
{
    AUTO_FD int users = file_lock(job->dir, JOB_FILE_USERS, LOCK_SH, err);
    if (users < 0)
        return -1;
    return fcntl(users, F_DUPFD, 100) < 0 ? error_sys(err, "cannot keep the job's lock") : 0;
}

int command_exec(char *const *argv, struct error *err)
{
    process_restore_file_limit();
    execvp(argv[0], argv);
    error_sys(err, "cannot run %s", argv[0]);
    return err->code == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
}

static int execute(const struct command *command, const sigset_t *mask)
{
    struct error err;
    sigprocmask(SIG_SETMASK, mask, NULL);
    int status = command_exec(command->argv, &err);
    report(&command->warnings, "%s", err.text);
    return status;
}

/* In the child. Returns only with the exit status of a failure. */
static int become_command(const struct command *command, int go, const sigset_t *mask)
{
    struct error err;
    char byte;
    if (count_as_user(command->job, &err) < 0 ||
        (has_views(command) && move_in(command, &err) < 0) ||
        export_paths(command, command->can_mount, &err) < 0) {
        report(&command->warnings, "%s", err.text);
        return EXIT_FAILURE;
    }
    if (send(go, "", 1, MSG_NOSIGNAL) != 1 || TEMP_FAILURE_RETRY(recv(go, &byte, 1, 0)) != 1)
        return EXIT_FAILURE;
    return execute(command, mask);
}

/* Returns whether any child is left. */
static bool reap(pid_t *child, int *status)
{
    int found;
    pid_t pid;
    while ((pid = waitpid(-1, &found, WNOHANG)) > 0) {
        if (pid == *child) {
            *status = found;
            *child = 0;
        }
    }
    return pid == 0;
}

/* What comes from the terminal has reached the command already, but for a hang-up, which goes to
 * the session's leader alone. */
static void pass_on(pid_t child, const siginfo_t *info)
{
    if (info->si_code != SI_KERNEL || (info->si_signo == SIGHUP && getsid(0) == getpid()))
        kill(child, info->si_signo);
}

static void supervise(const struct command *command, pid_t child, const sigset_t *signals,
                      int *status)
{
    bool told_to_stop = false;
    bool has_explained = false;
    while (reap(&child, status)) {
        if (!child && (!job_has_output(command->job) || told_to_stop || WIFSIGNALED(*status)))
            return;
        siginfo_t info;
        int number = sigtimedwait(signals, &info, &(struct timespec){1, 0});
        bool is_quiet = number < 0 && errno == EAGAIN;
        job_show_warnings(command->job, &command->warnings, command->shown);
        if (is_quiet && !child && !has_explained) {
            report(&command->warnings, "waiting for processes that the command left running; "
                                       "interrupt to write back now");
            has_explained = true;
        }
        if (number < 0 || number == SIGCHLD || number == SIGPIPE)
            continue;
        told_to_stop = told_to_stop || (number != SIGUSR1 && number != SIGUSR2);
        if (child)
            pass_on(child, &info);
    }
}

static void block_signals(sigset_t *signals, sigset_t *before)
{
    sigemptyset(signals);
    sigaddset(signals, SIGCHLD);
    sigaddset(signals, SIGPIPE);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(signals, passed_on[i]);
    sigprocmask(SIG_BLOCK, signals, before);
}

/* Waits for the child to be in its views. A job that cannot be entered is still worth running. */
static void admit_guests(const struct command *command, pid_t child, int go, struct door *door)
{
    struct error err;
    char byte;
    if (TEMP_FAILURE_RETRY(recv(go, &byte, 1, 0)) == 1 &&
        door_open(door, command->job, has_views(command) ? child : 0, command->can_mount, &err) < 0)
        report(&command->warnings, "millrace enter will not work for this job: %s", err.text);
}

int command_run(const struct command *command, int *status, struct error *err)
{
    sigset_t signals;
    sigset_t before;
    block_signals(&signals, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);

    int go[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, go) < 0)
        return error_sys(err, "cannot make a socket");
    AUTO_FD int ours = go[0];
    AUTO_FD int theirs = go[1];
    pid_t child = fork();
    if (child < 0)
        return error_sys(err, "cannot start the command");
    if (child == 0) {
        close_fd(&ours);
        _exit(become_command(command, theirs, &before));
    }
    close_fd(&theirs);
    AUTO(syncs) syncs = syncs_start(&command->finish, command->job, err);
    if (!syncs) {
        close_fd(&ours);
        process_wait(child);
        return -1;
    }
    AUTO_DOOR door = DOOR_INIT;
    admit_guests(command, child, ours, &door);
    send(ours, "", 1, MSG_NOSIGNAL);
    supervise(command, child, &signals, status);
    return 0;
}

static int move_in_as_guest(const struct command *command, struct error *err)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    bool can_mount = false;
    if (!here)
        return error_sys(err, "cannot find the working directory");
    if (count_as_user(command->job, err) < 0 || door_pass(command->job, &can_mount, err) < 0 ||
        return_to(here, err) < 0)
        return -1;
    return export_paths(command, can_mount, err);
}

int command_visit(const struct command *command, int *status, struct error *err)
{
    sigset_t signals;
    sigset_t before;
    block_signals(&signals, &before);
    pid_t child = fork();
    if (child < 0)
        return error_sys(err, "cannot start the command");
    if (child == 0) {
        if (move_in_as_guest(command, err) == 0)
            _exit(execute(command, &before));
        report(&command->warnings, "%s", err->text);
        _exit(EXIT_FAILURE);
    }
    while (reap(&child, status) && child) {
        siginfo_t info;
        int number = sigwaitinfo(&signals, &info);
        if (number > 0 && number != SIGCHLD && number != SIGPIPE)
            pass_on(child, &info);
    }
    return 0;
}
