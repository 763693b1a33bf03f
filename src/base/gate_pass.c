#include "base/gate_pass.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "base/passing.h"

enum { PASS_FDS = 3, PATIENCE_SECONDS = 60 };

void gate_pass_close(struct gate_pass *pass)
{
    close_fd(&pass->file);
    close_fd(&pass->mount);
    close_fd(&pass->group);
}

int gate_pass_send(int socket, const struct gate_pass *pass)
{
    const int fds[PASS_FDS] = {pass->group, pass->mount, pass->file};
    struct iovec terms = {(void *)&pass->terms, sizeof(pass->terms)};
    struct msghdr out = {.msg_iov = &terms, .msg_iovlen = 1};
    return passing_send(socket, out, fds, PASS_FDS - (pass->file < 0)) < 0 ? -1 : 0;
}

int gate_pass_receive(int socket, struct gate_pass *pass)
{
    int fds[PASS_FDS] = {-1, -1, -1};
    struct iovec terms = {&pass->terms, sizeof(pass->terms)};
    ssize_t got = passing_receive(socket, terms, 0, fds, &(size_t){PASS_FDS});
    pass->group = fds[0];
    pass->mount = fds[1];
    pass->file = fds[2];
    if (got == sizeof(pass->terms) && pass->mount >= 0)
        return 0;
    errno = got < 0 ? errno : got == 0 ? EPIPE : EPROTO;
    gate_pass_close(pass);
    return -1;
}

struct sockaddr_un gate_place(dev_t device, const char *ending)
{
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    snprintf(place.sun_path, sizeof(place.sun_path), GATE_DIR "/%u:%u.%s", major(device),
             minor(device), ending);
    return place;
}

int gate_pass_request(dev_t device, struct gate_pass *pass, struct error *err)
{
    struct sockaddr_un place = gate_place(device, "socket");
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
        connect(fd, (struct sockaddr *)&place, sizeof(place)) == 0 &&
        gate_pass_receive(fd, pass) == 0)
        return 0;
    if (errno == ENOENT || errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE)
        return error_set(err, ENOTCONN, "no gate serves it");
    return error_sys(err, "cannot ask its gate at %s", place.sun_path);
}
