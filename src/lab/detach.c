#include "lab/detach.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

static int close_others(const int *kept, size_t count)
{
    struct error err;
    AUTO_STRINGS names = {0};
    int all = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    if (all < 0 || dir_list(all, &names, &err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        int64_t fd = 0;
        bool stays = !text_to_number(names.items[i], INT32_MAX, &fd);
        for (size_t j = 0; j < count; j++)
            stays |= kept[j] == fd;
        if (!stays)
            close((int)fd);
    }
    int null;
    while ((null = open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO)
        continue;
    return close(null);
}

int detach(int dir, const int *kept, size_t count, struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return error_sys(err, "cannot start a process");
    if (pid > 0)
        return process_wait(pid) == 0 ? 1 : error_set(err, ECHILD, "cannot start a daemon");
    if (setsid() < 0 || fchdir(dir) < 0 || close_others(kept, count) < 0 || (pid = fork()) < 0)
        _exit(1);
    if (pid > 0)
        _exit(0);
    sigset_t none;
    sigemptyset(&none);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

static struct sockaddr_un address_of(int dir, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", path_of_fd(dir).text, name);
    return address;
}

int local_listen(int dir, const char *name, struct error *err)
{
    struct sockaddr_un address = address_of(dir, name);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlinkat(dir, name, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_sys(err, "cannot listen at %s", name);
    return take_fd(&fd);
}

int local_connect(int dir, const char *name, struct error *err)
{
    struct sockaddr_un address = address_of(dir, name);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_sys(err, "cannot connect to %s", name);
    return take_fd(&fd);
}
