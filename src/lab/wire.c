#include "lab/wire.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

void buffer_drop(struct buffer *buffer, size_t length)
{
    if (length == 0)
        return;
    memmove(buffer->data, buffer->data + length, buffer->length - length);
    buffer_truncate(buffer, buffer->length - length);
}

void link_close(struct link *link)
{
    close_fd(&link->fd);
    buffer_free(&link->in);
    buffer_free(&link->out);
    *link = (struct link){.fd = -1};
}

struct pollfd link_poll(const struct link *link)
{
    return (struct pollfd){link->fd, link->out.length ? POLLIN | POLLOUT : POLLIN, 0};
}

bool link_read(struct link *link)
{
    buffer_drop(&link->in, link->taken);
    link->taken = 0;
    /* A peer that never finishes a frame has gone wrong. */
    if (link->in.length > WIRE_LARGEST)
        return false;
    for (size_t total = 0; total < WIRE_WINDOW;) {
        char chunk[WIRE_CHUNK];
        ssize_t got = TEMP_FAILURE_RETRY(read(link->fd, chunk, sizeof(chunk)));
        if (got <= 0)
            return total > 0 || (got < 0 && errno == EAGAIN);
        buffer_add(&link->in, chunk, (size_t)got);
        total += (size_t)got;
    }
    return !link->in.failed;
}

bool link_flush(struct link *link)
{
    size_t done = 0;
    ssize_t sent = 0;
    while (sent >= 0 && done < link->out.length) {
        sent = send(link->fd, link->out.data + done, link->out.length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno == ENOTSOCK)
            sent = write(link->fd, link->out.data + done, link->out.length - done);
        done += sent > 0 ? (size_t)sent : 0;
    }
    bool is_open = sent >= 0 || errno == EAGAIN || errno == EINTR;
    buffer_drop(&link->out, is_open ? done : link->out.length);
    return is_open && !link->out.failed;
}

bool link_next(struct link *link, struct frame *frame)
{
    uint32_t head[3];
    size_t left = link->in.length - link->taken;
    if (left < sizeof(head))
        return false;
    const char *at = link->in.data + link->taken;
    memcpy(head, at, sizeof(head));
    if (left - sizeof(head) < head[2])
        return false;
    *frame = (struct frame){head[0], head[1], head[2], at + sizeof(head)};
    link->taken += sizeof(head) + head[2];
    return true;
}

void link_send(struct link *link, uint32_t channel, uint32_t type, const void *data, size_t length)
{
    uint32_t head[] = {channel, type, (uint32_t)length};
    buffer_add(&link->out, head, sizeof(head));
    if (length)
        buffer_add(&link->out, data, length);
}

void link_send_number(struct link *link, uint32_t channel, uint32_t type, size_t number)
{
    link_send(link, channel, type, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

uint32_t frame_number(const struct frame *frame)
{
    uint32_t number = 0;
    if (frame->length == sizeof(number))
        memcpy(&number, frame->data, sizeof(number));
    return number;
}
