/* Passes descriptors over a Unix socket. Both calls return -1 and set errno. */
#pragma once

#include <sys/socket.h>

enum { PASSING_MOST_FDS = 4 };

/* sendmsg(), with `count` descriptors, which may be none. */
ssize_t passing_send(int socket, struct msghdr message, const int fds[], size_t count);

/* recvmsg(), with *count descriptors at most. Sets *count to the number that came, which the caller
 * closes even after a failure. Fails with EPROTO if bytes or descriptors were cut off. */
ssize_t passing_receive(int socket, struct iovec bytes, int flags, int fds[], size_t *count);
