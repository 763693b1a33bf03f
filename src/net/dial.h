/* Opens a line to another node's daemon, by an HTTP request that asks for an upgrade. */
#pragma once

#include "net/client.h"
#include "net/line.h"

/* What a dialler puts in its request, and what the server answers. */
#define DIAL_PROTOCOL "millrace-line/1"
#define DIAL_ACCEPTED "HTTP/1.1 101 "

/* Only root on the other node can learn the line's key. */
struct line *dial(const struct endpoint *endpoint, const char *target,
                  const struct line_options *options, struct error *err);
