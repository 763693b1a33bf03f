/* The second holder of the fanotify group: a keeper, or systemd's store of descriptors. */
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/passing.h"
#include "base/text.h"
#include "gate/gate.h"

enum { FIRST_STORED_FD = 3 };

/* Returns 0, and in the keeper 1. */
static int fork_keeper(struct gate *gate, struct error *err)
{
    int ends[2];
    close_fd(&gate->partner);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot start a keeper");
    pid_t pid = fork();
    gate->partner = ends[pid == 0];
    close_fd(&ends[pid != 0]);
    if (pid < 0)
        close_fd(&gate->partner);
    if (pid != 0)
        return pid < 0 ? error_sys(err, "cannot start a keeper") : 0;
    /* Under another name, so that whoever kills the gate by name leaves it. */
    char byte;
    prctl(PR_SET_NAME, "millrace-keeper");
    while (read(gate->partner, &byte, 1) < 0 && errno == EINTR)
        continue;
    prctl(PR_SET_NAME, "millrace-gate");
    return 1;
}

int gate_keep(struct gate *gate, struct error *err)
{
    int result;
    while ((result = fork_keeper(gate, err)) > 0 && !gate_has_ended(gate))
        continue;
    return result < 0 ? -1 : 0;
}

bool gate_is_service(void)
{
    return getenv("NOTIFY_SOCKET");
}

/* sd_notify(3), with a descriptor unless `fd` is -1. */
int gate_notify(const char *state, int fd, struct error *err)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    if (!name || strlen(name) >= sizeof(to.sun_path))
        return error_set(err, EINVAL, "NOTIFY_SOCKET names no socket");
    memcpy(to.sun_path, name, strlen(name));
    if (*name == '@')
        *to.sun_path = '\0';
    struct msghdr out = {.msg_name = &to,
                         .msg_namelen =
                             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)),
                         .msg_iov = &(struct iovec){(void *)state, strlen(state)},
                         .msg_iovlen = 1};
    AUTO_FD int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0 || passing_send(sender, out, &fd, fd >= 0) < 0)
        return error_sys(err, "cannot reach systemd at %s", name);
    return 0;
}

/* What the store has by these names is stale, and goes first. */
int gate_store(const struct gate *gate, struct error *err)
{
    if (gate_notify("FDSTOREREMOVE=1\nFDNAME=group", -1, err) < 0 ||
        gate_notify("FDSTOREREMOVE=1\nFDNAME=watch", -1, err) < 0 ||
        gate_notify("FDSTORE=1\nFDPOLL=0\nFDNAME=watch", gate->watch, err) < 0)
        return -1;
    return gate_notify("FDSTORE=1\nFDPOLL=0\nFDNAME=group", gate->pass.group, err);
}

void gate_recall(struct gate *gate)
{
    const char *pid = getenv("LISTEN_PID");
    const char *names = getenv("LISTEN_FDNAMES");
    int64_t number;
    if (!pid || !names || !text_to_number(pid, INT32_MAX, &number) || number != getpid())
        return;
    for (int fd = FIRST_STORED_FD; *names; fd++, names += strspn(names, ":")) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        if (text_starts_with(names, "group"))
            gate->pass.group = fd;
        if (text_starts_with(names, "watch"))
            gate->watch = fd;
        names += strcspn(names, ":");
    }
}
