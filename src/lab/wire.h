/* The frames that pass between a command's caller, the keeper and a guest's agent, and the
 * buffered, non-blocking streams that carry them. Host and guest have one byte order.
 *
 * A sender has at most WIRE_WINDOW bytes of a command's data unacknowledged, so the keeper and the
 * agent can buffer all that they get, and one stalled command holds up no other. */
#pragma once

#include <poll.h>

#include "base/buffer.h"

enum { WIRE_CHUNK = 64 << 10, WIRE_WINDOW = 512 << 10, WIRE_LARGEST = 4 << 20 };

enum frame_type {
    /* To the keeper. */
    FRAME_ATTACH, /* a node's name; later frames go on to its agent */
    FRAME_ACT,    /* a byte with an enum action, and a node's name */
    FRAME_QUIT,
    /* To the agent. */
    FRAME_GREET,  /* a struct greeting, and the text of /etc/hosts */
    FRAME_START,  /* a struct start, the arguments and the environment, each with its NUL */
    FRAME_INPUT,  /* empty at the end */
    FRAME_RESIZE, /* a struct winsize */
    FRAME_ABORT,
    /* Both ways. */
    FRAME_ACK, /* a number of bytes */
    /* Back. */
    FRAME_OUTPUT,
    FRAME_ERRORS,
    FRAME_EXIT,    /* a number; the last frame */
    FRAME_FAILURE, /* a message; the last frame */
    FRAME_BEAT,    /* twice a second */
};

struct greeting {
    int64_t wall_ns;
    unsigned char seed[32];
};

struct start {
    uint32_t argument_count;
    uint32_t wants_terminal;
};

struct frame {
    uint32_t channel;
    uint32_t type;
    uint32_t length;
    const char *data; /* good until the next link_read() */
};

struct link {
    int fd;
    struct buffer in, out;
    size_t taken; /* of `in` */
};

void link_close(struct link *link);
#define AUTO_LINK __attribute__((cleanup(link_close))) struct link

struct pollfd link_poll(const struct link *link);
/* Each does what it can without waiting, and returns false once the stream has ended. */
bool link_read(struct link *link);
bool link_flush(struct link *link);

bool link_next(struct link *link, struct frame *frame);
void link_send(struct link *link, uint32_t channel, uint32_t type, const void *data, size_t length);
void link_send_number(struct link *link, uint32_t channel, uint32_t type, size_t number);
uint32_t frame_number(const struct frame *frame);

/* Removes a buffer's first bytes. */
void buffer_drop(struct buffer *buffer, size_t length);
