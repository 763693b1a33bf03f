/* Listening sockets. */
#pragma once

#include "base/error.h"

int listen_tcp(const char *address, int port, struct error *err);

/* Any user may connect. Refuses a directory in which another user could replace the socket, and a
 * socket that a server still answers on. */
int listen_unix(const char *path, struct error *err);
