#include "lab/machine.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"

enum { BOOT_MS = 300000, LONGEST_LINE = 4096, STREAMS = MACHINE_FD_END - MACHINE_FD_CONSOLE };

static void become_qemu(const struct machine *machine, int theirs[STREAMS], pid_t keeper)
{
    char **argv = machine->has_run ? machine->later_command.items : machine->first_command.items;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper)
        _exit(126);
    dup2(machine->log, STDERR_FILENO);
    for (int i = 0; i < STREAMS; i++)
        theirs[i] = fcntl(theirs[i], F_DUPFD_CLOEXEC, MACHINE_FD_END);
    for (int i = 0; i < STREAMS; i++)
        dup2(theirs[i], MACHINE_FD_CONSOLE + i);
    execvp(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(127);
}

int machine_start(struct machine *machine, struct link *network, struct error *err)
{
    AUTO_FREE char *fault = text_format(err, "%s.fault", machine->name);
    AUTO_FREE char *log = text_format(err, "%s.console", machine->name);
    if (!fault || !log)
        return -1;
    unlink(fault);
    if ((machine->log = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644)) < 0)
        return error_sys(err, "cannot write %s", log);

    struct link *ours[STREAMS] = {&machine->console, &machine->agent, network};
    int theirs[STREAMS];
    int made = 0;
    for (int ends[2]; made < STREAMS; made++) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
            break;
        link_close(ours[made]);
        ours[made]->fd = ends[0];
        theirs[made] = ends[1];
    }
    pid_t keeper = getpid();
    pid_t pid = made == STREAMS ? fork() : -1;
    if (pid == 0)
        become_qemu(machine, theirs, keeper);
    while (made > 0)
        close_fd(&theirs[--made]);
    if (pid < 0)
        return error_sys(err, "cannot start QEMU");
    machine->pid = pid;
    machine->has_run = true;
    machine->silent_until_ms = clock_steady_ms() + BOOT_MS;
    return 0;
}

void machine_kill(struct machine *machine)
{
    if (machine->pid > 0) {
        kill(machine->pid, SIGKILL);
        process_wait(machine->pid);
        machine_read_console(machine);
    }
    machine->pid = 0;
    link_close(&machine->console);
    link_close(&machine->agent);
    close_fd(&machine->log);
}

void machine_fault(struct machine *machine, const char *fmt, ...)
{
    struct error err;
    char text[LIMIT_ERROR_TEXT];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    AUTO_BUFFER content = {0};
    AUTO_FREE char *name = text_format(&err, "%s.fault", machine->name);
    buffer_add_text(&content, text);
    if (name && !file_exists(AT_FDCWD, name))
        file_replace(AT_FDCWD, name, &content, 0644, FILE_ATOMIC, &err);
}

static void judge_line(struct machine *machine, const char *line, size_t length)
{
    static const char *const signs[][2] = {
        {"Kernel panic - ", "had a kernel panic"},
        {") LBUG", "hit an LBUG"},
        {"kernel BUG at ", "hit a kernel bug"},
        {" [#1]", "had a kernel oops"},
        {"blocked for more than ", "has a task that hangs"},
        {"millrace-lab-agent: ", "cannot boot"},
    };
    while (length > 0 && line[length - 1] == '\r')
        length--;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(line, length, signs[i][0], strlen(signs[i][0])))
            machine_fault(machine, "%s: %.*s", signs[i][1], (int)length, line);
}

bool machine_read_console(struct machine *machine)
{
    struct link *console = &machine->console;
    size_t logged = console->in.length - console->taken;
    bool is_open = link_read(console);
    if (console->in.length == logged)
        return is_open;
    io_write(machine->log, console->in.data + logged, console->in.length - logged);
    for (;;) {
        const char *line = console->in.data + console->taken;
        size_t left = console->in.length - console->taken;
        const char *end = memchr(line, '\n', left);
        if (!end && left < LONGEST_LINE)
            return is_open;
        judge_line(machine, line, end ? (size_t)(end - line) : left);
        console->taken += end ? (size_t)(end - line) + 1 : left;
    }
}
