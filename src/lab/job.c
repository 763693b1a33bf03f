#include "lab/job.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "lab/wire.h"

enum { LONGEST_LINE = 1500 };

static sigset_t interrupts(void)
{
    sigset_t set;
    struct sigaction on_hangup;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    return set;
}

void interrupts_hold(void)
{
    sigset_t set = interrupts();
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void interrupts_release(void)
{
    sigset_t set = interrupts();
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

int interrupts_check(struct error *err)
{
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
        sigismember(&pending, SIGHUP))
        return error_set(err, EINTR, "interrupted");
    return 0;
}

void journal_time(const struct journal *journal, const char *name, int64_t start_ms)
{
    double before = json_number_value(json_object_get(journal->timings, name));
    json_object_set_new(journal->timings, name,
                        json_real(before + (double)(clock_steady_ms() - start_ms) / 1000));
}

/* In memory that the child shares, for the sake of `error`. */
struct child {
    pid_t pid;
    bool has_ended;
    struct link output;
    struct buffer tail;
    struct error error;
};

/* timeout(1) and ninja give their children process groups of their own. This runs in a signal
 * handler too, so it only makes system calls and reads numbers. */
/* NOLINTBEGIN(bugprone-signal-handler) */
static void kill_session(pid_t leader)
{
    _Alignas(struct dirent64) char entries[4096];
    AUTO_FD int all = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (ssize_t got; all >= 0 && (got = getdents64(all, entries, sizeof(entries))) > 0;) {
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int64_t pid;
            at += entry->d_reclen;
            if (!text_to_number(entry->d_name, INT32_MAX, &pid) || getsid((pid_t)pid) != leader)
                continue;
            pid_t group = getpgid((pid_t)pid);
            if (group > 1 && group != leader)
                kill(-group, SIGKILL);
        }
    }
    kill(-leader, SIGKILL);
}
/* NOLINTEND(bugprone-signal-handler) */

static void end_session(int number)
{
    kill_session(getpid());
}

static void become_job(const struct job *job, struct child *child, int output, pid_t parent)
{
    struct error err;
    sigset_t none;
    sigemptyset(&none);
    setsid();
    signal(SIGUSR1, end_session);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGUSR1) < 0 || getppid() != parent)
        _exit(1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    process_restore_file_limit();
    int status = job->run(job->context, &err);
    if (status < 0)
        child->error = err;
    _exit(status < 0 ? 1 : status);
}

static int start_child(const struct job *job, struct child *child, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    AUTO_FD int output = ends[1];
    child->output.fd = ends[0];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become_job(job, child, output, parent);
    child->pid = pid;
    return pid < 0 ? error_sys(err, "cannot start a process") : 0;
}

static void take_lines(const struct job *job, struct child *child, const struct journal *journal)
{
    struct link *output = &child->output;
    if (output->fd >= 0 && !link_read(output))
        close_fd(&output->fd);
    for (size_t left; (left = output->in.length - output->taken) > 0;) {
        const char *line = output->in.data + output->taken;
        size_t most = left < LONGEST_LINE ? left : LONGEST_LINE;
        const char *end = memchr(line, '\n', most);
        if (!end && left < LONGEST_LINE && !child->has_ended)
            return;
        int length = (int)(end ? (size_t)(end - line) : most);
        output->taken += (size_t)length + (end != NULL);
        if (journal->log >= 0)
            dprintf(journal->log, "%s: %.*s\n", job->label, length, line);
        if (journal->echo)
            report(journal->echo, "%s: %.*s", job->label, length, line);
        buffer_printf(&child->tail, "\n%.*s", length, line);
        if (child->tail.length > 8 * LONGEST_LINE)
            buffer_drop(&child->tail, 4 * LONGEST_LINE);
    }
}

static void blame(struct batch *batch, size_t i, const struct child *child)
{
    const char *tail = buffer_text(&child->tail);
    if (strlen(tail) >= sizeof(batch->tail)) {
        tail += strlen(tail) - sizeof(batch->tail) + 1;
        tail = strchr(tail, '\n') ?: tail;
    }
    snprintf(batch->tail, sizeof(batch->tail), "%s", tail);
    batch->culprit = batch->jobs[i].label;
}

static int end_child(const struct job *job, struct child *child, const struct journal *journal)
{
    /* Until it is collected, no other process can have its id. */
    kill(child->pid, SIGKILL);
    kill(-child->pid, SIGKILL);
    kill_session(child->pid);
    int status = process_wait(child->pid);
    child->has_ended = true;
    take_lines(job, child, journal);
    return status;
}

/* Returns how many still run. */
static int tend(struct batch *batch, struct child *children, const struct journal *journal,
                struct error *err)
{
    struct pollfd fds[LIMIT_LAB_NODES];
    int running = 0;
    bool is_ending = false;
    for (size_t i = 0; i < batch->count; i++) {
        fds[i] = (struct pollfd){children[i].has_ended ? -1 : children[i].output.fd, POLLIN, 0};
        is_ending |= !children[i].has_ended && fds[i].fd < 0;
    }
    poll(fds, batch->count, is_ending ? 1 : 40);
    for (size_t i = 0; i < batch->count; i++) {
        struct child *child = &children[i];
        siginfo_t info = {0};
        if (child->has_ended)
            continue;
        take_lines(&batch->jobs[i], child, journal);
        waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT);
        running += info.si_pid == 0;
        int status = info.si_pid ? end_child(&batch->jobs[i], child, journal) : 0;
        if (status == 0)
            continue;
        blame(batch, i, child);
        if (*child->error.text)
            return error_set(err, child->error.code, "%s", child->error.text);
        batch->status = status;
        return error_set(err, ECHILD, "exit status %d on %s", status, batch->culprit);
    }
    return running;
}

static int supervise(struct batch *batch, struct child *children, const struct journal *journal,
                     struct error *err)
{
    int64_t deadline = clock_steady_ms() + batch->timeout_ms;
    for (size_t i = 0; i < batch->count; i++)
        if (start_child(&batch->jobs[i], &children[i], err) < 0)
            return -1;
    for (;;) {
        int running = tend(batch, children, journal, err);
        if (batch->check && batch->check(batch->context, err) < 0) {
            batch->status = 0;
            return -1;
        }
        if (running <= 0)
            return running;
        if (!batch->is_patient && interrupts_check(err) < 0)
            return -1;
        for (size_t i = 0; batch->timeout_ms && i < batch->count; i++) {
            if (children[i].has_ended || clock_steady_ms() < deadline)
                continue;
            blame(batch, i, &children[i]);
            return error_set(err, ETIMEDOUT, "no end on %s after %s", batch->culprit,
                             units_duration(batch->timeout_ms).text);
        }
    }
}

int batch_run(struct batch *batch, const struct journal *journal, struct error *err)
{
    if (batch->count == 0)
        return 0;
    size_t size = batch->count * sizeof(struct child);
    struct child *children =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (children == MAP_FAILED)
        return error_memory(err);
    for (size_t i = 0; i < batch->count; i++)
        children[i].output.fd = -1;
    int result = supervise(batch, children, journal, err);
    for (size_t i = 0; i < batch->count; i++) {
        if (children[i].pid > 0 && !children[i].has_ended)
            end_child(&batch->jobs[i], &children[i], journal);
        link_close(&children[i].output);
        buffer_free(&children[i].tail);
    }
    munmap(children, size);
    return result;
}

int batch_explain(const struct batch *batch, const struct journal *journal, struct error *err)
{
    size_t length = strlen(err->text);
    if (!journal->echo)
        snprintf(err->text + length, sizeof(err->text) - length, "%s", batch->tail);
    return -1;
}
