#include "cmd/rebirth.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

enum { LIST_BYTES = 1 << 20 };

static int close_on_exec(void *unused, const char *name, unsigned char type, struct error *err)
{
    int64_t fd;
    if (text_to_number(name, INT32_MAX, &fd) && fd > STDERR_FILENO)
        fcntl((int)fd, F_SETFD, FD_CLOEXEC);
    return 0;
}

/* Libraries leave their sockets open across exec. And the program's file may have been replaced. */
int rebirth_now(char *const argv[], struct error *err)
{
    AUTO_FD int fds = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fds >= 0)
        dir_each(fds, close_on_exec, NULL, err);
    execv("/proc/self/exe", argv);
    return error_sys(err, "cannot start again");
}

void rebirth_begin(struct rebirth *rebirth, const char *program)
{
    AUTO_BUFFER list = {0};
    struct error ignored;
    prctl(PR_SET_NAME, path_name(program));
    if (file_read(AT_FDCWD, "/proc/thread-self/children", LIST_BYTES, &list, &ignored) < 0)
        return;
    for (char *at = list.data; at && *at && *at != '\n'; at += strspn(at, " ")) {
        pid_t pid = (pid_t)strtol(at, &at, 10);
        if (pid <= 0)
            break;
        buffer_add(&rebirth->orphans, &pid, sizeof(pid));
    }
}

void rebirth_reap(struct rebirth *rebirth)
{
    pid_t *pids = (void *)rebirth->orphans.data;
    for (size_t i = 0; i < rebirth->orphans.length / sizeof(*pids); i++)
        if (pids[i] > 0 && waitpid(pids[i], NULL, WNOHANG) != 0)
            pids[i] = 0;
}

void rebirth_free(struct rebirth *rebirth)
{
    buffer_free(&rebirth->orphans);
}
