#include "base/passing.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

union control {
    char bytes[CMSG_SPACE(PASSING_MOST_FDS * sizeof(int))];
    struct cmsghdr header;
};

ssize_t passing_send(int socket, struct msghdr message, const int fds[], size_t count)
{
    union control control = {{0}};
    if (count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        control.header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t passing_receive(int socket, struct iovec bytes, int flags, int fds[], size_t *count)
{
    union control control;
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(*count * sizeof(int))};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    *count = 0;
    if (got <= 0)
        return got;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS) {
        *count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, CMSG_DATA(&control.header), *count * sizeof(int));
    }
    if (!(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return got;
    errno = EPROTO;
    return -1;
}
