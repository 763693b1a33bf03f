/* A task keeps its slot until its process is collected and its pipes have ended. After its last
 * frame, what the daemons that it left still write is dropped, so that they get no SIGPIPE. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <utmp.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "lab/guest.h"

struct task {
    uint32_t channel; /* 0 once nobody listens */
    pid_t pid;        /* 0 once collected */
    int fds[3];
    bool is_terminal;
    bool input_ended;
    struct buffer input;
    size_t unacknowledged;
};

struct agent {
    struct link port;
    struct task *tasks;
    size_t count;
};

static void become_command(const struct frame *frame, const struct start *start)
{
    char **argv = calloc(start->argument_count + 1, sizeof(*argv));
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("HOME", "/root", 1);
    uint32_t count = 0;
    for (char *at = (char *)frame->data + sizeof(*start); argv && at < frame->data + frame->length;
         at += strlen(at) + 1) {
        if (count < start->argument_count)
            argv[count++] = at;
        else
            putenv(at);
    }
    if (count == 0)
        _exit(126);
    execvp(argv[0], argv);
    int code = errno;
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}

static int open_streams(struct task *task, int theirs[3])
{
    if (task->is_terminal) {
        if (openpty(&task->fds[0], &theirs[0], NULL, NULL, NULL) < 0)
            return -1;
        fcntl(task->fds[0], F_SETFD, FD_CLOEXEC);
        task->fds[1] = fcntl(task->fds[0], F_DUPFD_CLOEXEC, 3);
        return fcntl(task->fds[0], F_SETFL, O_NONBLOCK);
    }
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        theirs[i] = ends[i != 0];
        task->fds[i] = ends[i == 0];
        fcntl(task->fds[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

static int start_task(struct agent *agent, const struct frame *frame, struct error *err)
{
    struct start start;
    struct task *more = reallocarray(agent->tasks, agent->count + 1, sizeof(*more));
    if (!more)
        return error_memory(err);
    agent->tasks = more;
    if (frame->length < sizeof(start))
        return error_set(err, EPROTO, "the command is cut short");
    memcpy(&start, frame->data, sizeof(start));
    struct task *task = &more[agent->count++];
    *task = (struct task){.fds = {-1, -1, -1}, .is_terminal = start.wants_terminal};
    int theirs[3] = {-1, -1, -1};
    pid_t pid = open_streams(task, theirs) < 0 ? -1 : fork();
    if (pid == 0) {
        if (task->is_terminal)
            login_tty(theirs[0]);
        else
            setsid();
        for (int i = 0; !task->is_terminal && i < 3; i++)
            dup2(theirs[i], i);
        become_command(frame, &start);
    }
    for (int i = 0; i < 3; i++)
        close_fd(&theirs[i]);
    if (pid < 0)
        return error_sys(err, "cannot start the command");
    task->pid = pid;
    task->channel = frame->channel;
    return 0;
}

static void steer(struct task *task, const struct frame *frame)
{
    if (frame->type == FRAME_INPUT) {
        buffer_add(&task->input, frame->data, frame->length);
        task->input_ended |= frame->length == 0;
    } else if (frame->type == FRAME_ACK) {
        task->unacknowledged -= frame_number(frame);
    } else if (frame->type == FRAME_RESIZE && frame->length == sizeof(struct winsize)) {
        ioctl(task->fds[0], TIOCSWINSZ, frame->data);
    } else if (frame->type == FRAME_ABORT) {
        kill(-task->pid, SIGKILL);
        kill(task->pid, SIGKILL);
        task->channel = 0;
    }
}

static void obey(struct agent *agent, const struct frame *frame)
{
    struct error err;
    int result = 0;
    if (frame->type == FRAME_START) {
        result = start_task(agent, frame, &err);
    } else if (frame->type == FRAME_GREET) {
        if ((result = guest_greet(frame, &err)) == 0)
            link_send_number(&agent->port, frame->channel, FRAME_EXIT, 0);
    } else {
        for (size_t i = 0; i < agent->count; i++)
            if (agent->tasks[i].channel == frame->channel)
                steer(&agent->tasks[i], frame);
    }
    if (result < 0)
        link_send(&agent->port, frame->channel, FRAME_FAILURE, err.text, strlen(err.text));
}

static size_t pass_output(struct agent *agent, struct task *task, int stream)
{
    char chunk[WIRE_CHUNK];
    ssize_t got = read(task->fds[stream], chunk, sizeof(chunk));
    if (got == 0 || (got < 0 && errno != EAGAIN))
        close_fd(&task->fds[stream]);
    if (got <= 0 || !task->channel)
        return 0;
    link_send(&agent->port, task->channel, stream == 1 ? FRAME_OUTPUT : FRAME_ERRORS, chunk,
              (size_t)got);
    task->unacknowledged += (size_t)got;
    return (size_t)got;
}

static void pass_input(struct agent *agent, struct task *task)
{
    ssize_t put =
        task->input.length ? write(task->fds[0], task->input.data, task->input.length) : 0;
    if (put < 0 && errno != EAGAIN)
        close_fd(&task->fds[0]);
    if (put > 0 && task->channel)
        link_send_number(&agent->port, task->channel, FRAME_ACK, (size_t)put);
    buffer_drop(&task->input, put > 0 ? (size_t)put : 0);
    if (!task->channel || (task->input_ended && task->input.length == 0))
        close_fd(&task->fds[0]);
}

static void finish(struct agent *agent, struct task *task, int status)
{
    /* A pipe holds at most a megabyte. Any more is from something that the command left. */
    for (int stream = 1; stream <= 2; stream++)
        for (size_t total = 0, got = 1; got && total < 1 << 20; total += got)
            got = pass_output(agent, task, stream);
    if (task->channel)
        link_send_number(
            &agent->port, task->channel, FRAME_EXIT,
            (size_t)(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
    task->channel = 0;
    task->pid = 0;
}

static void collect(struct agent *agent, int signals)
{
    struct signalfd_siginfo info;
    int status;
    if (read(signals, &info, sizeof(info)) < 0)
        return;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < agent->count; i++)
            if (agent->tasks[i].pid == pid)
                finish(agent, &agent->tasks[i], status);
}

static bool may_send(const struct task *task)
{
    return !task->channel || task->unacknowledged < WIRE_WINDOW;
}

static void tend_tasks(struct agent *agent)
{
    for (size_t i = agent->count; i-- > 0;) {
        struct task *task = &agent->tasks[i];
        pass_input(agent, task);
        for (int stream = 1; stream <= 2; stream++)
            if (task->fds[stream] >= 0 && may_send(task))
                pass_output(agent, task, stream);
        if (task->pid || task->fds[1] >= 0 || task->fds[2] >= 0)
            continue;
        buffer_free(&task->input);
        *task = agent->tasks[--agent->count];
    }
}

static int await_work(const struct agent *agent, int signals, struct error *err)
{
    AUTO_FREE struct pollfd *fds = calloc(2 + 3 * agent->count, sizeof(*fds));
    nfds_t count = 0;
    if (!fds)
        return error_memory(err);
    fds[count++] = link_poll(&agent->port);
    fds[count++] = (struct pollfd){signals, POLLIN, 0};
    for (const struct task *task = agent->tasks; task < agent->tasks + agent->count; task++)
        for (int i = 0; i < 3; i++)
            if (task->fds[i] >= 0 && (i ? may_send(task) : task->input.length > 0))
                fds[count++] = (struct pollfd){task->fds[i], i ? POLLIN : POLLOUT, 0};
    poll(fds, count, 500);
    /* The port hangs up for as long as the host has not opened its end. */
    if (fds[0].revents & POLLHUP)
        clock_sleep_ms(5);
    return 0;
}

int agent_serve(int port, struct error *err)
{
    struct agent agent = {.port = {.fd = port}};
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGPIPE, SIG_IGN);
    int signals = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return error_sys(err, "cannot watch for children");
    for (int64_t beat = 0; await_work(&agent, signals, err) == 0;) {
        link_read(&agent.port);
        for (struct frame frame; link_next(&agent.port, &frame);)
            obey(&agent, &frame);
        collect(&agent, signals);
        tend_tasks(&agent);
        if (clock_steady_ms() >= beat) {
            link_send(&agent.port, 0, FRAME_BEAT, NULL, 0);
            beat = clock_steady_ms() + 500;
        }
        link_flush(&agent.port);
    }
    return -1;
}
