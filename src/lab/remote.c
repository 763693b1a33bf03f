#include "lab/remote.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <termios.h>

#include "base/clock.h"
#include "base/io.h"
#include "lab/detach.h"
#include "lab/keeper.h"

struct call {
    struct link link;
    const char *node;
    int fds[3];
    size_t unacknowledged;
    bool is_terminal;
    struct termios saved;
    struct winsize size;
};

static void call_end(struct call *call)
{
    if (call->is_terminal)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &call->saved);
    link_close(&call->link);
}

#define CALL(name, node_name)                                           \
    __attribute__((cleanup(call_end))) struct call name = (struct call) \
    {                                                                   \
        .link.fd = -1, .node = (node_name), .fds = { -1, -1, -1 }       \
    }

static int call_begin(struct call *call, const struct place *place, bool attach, struct error *err)
{
    if ((call->link.fd = local_connect(place->dir, KEEPER_SOCKET, err)) < 0)
        return error_wrap(err, "the cluster in %s is not running", place->path);
    fcntl(call->link.fd, F_SETFL, O_NONBLOCK);
    if (attach)
        link_send(&call->link, 0, FRAME_ATTACH, call->node, strlen(call->node));
    return 0;
}

static void send_input(struct call *call)
{
    char chunk[WIRE_CHUNK];
    ssize_t got = read(call->fds[0], chunk, sizeof(chunk));
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    size_t length = got > 0 ? (size_t)got : 0;
    link_send(&call->link, 0, FRAME_INPUT, chunk, length);
    call->unacknowledged += length;
    if (length == 0)
        call->fds[0] = -1;
}

static void send_size(struct call *call)
{
    struct winsize size;
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0 ||
        (size.ws_row == call->size.ws_row && size.ws_col == call->size.ws_col))
        return;
    call->size = size;
    link_send(&call->link, 0, FRAME_RESIZE, &size, sizeof(size));
}

/* Carries data both ways until the last frame, and returns its number. */
static int call_finish(struct call *call, struct error *err)
{
    for (bool is_open = true; is_open;) {
        if (call->is_terminal)
            send_size(call);
        link_flush(&call->link);
        struct pollfd fds[] = {link_poll(&call->link),
                               {call->unacknowledged < WIRE_WINDOW ? call->fds[0] : -1, POLLIN, 0}};
        poll(fds, COUNT_OF(fds), call->is_terminal ? 200 : -1);
        if (fds[1].revents)
            send_input(call);
        is_open = link_read(&call->link);
        for (struct frame frame; link_next(&call->link, &frame);) {
            if (frame.type == FRAME_EXIT)
                return (int)(frame_number(&frame) & 255);
            if (frame.type == FRAME_FAILURE)
                return error_set(err, EHOSTDOWN, "%s %.*s", call->node, (int)frame.length,
                                 frame.data);
            if (frame.type == FRAME_ACK) {
                call->unacknowledged -= frame_number(&frame);
                continue;
            }
            int fd = call->fds[frame.type == FRAME_OUTPUT ? 1 : 2];
            if (fd >= 0 && io_write(fd, frame.data, frame.length) < 0)
                return error_sys(err, "cannot write the output of %s", call->node);
            link_send_number(&call->link, 0, FRAME_ACK, frame.length);
        }
    }
    return error_set(err, ECONNRESET, "the cluster has gone down");
}

int remote_exec(const struct place *place, const char *node, const struct command *command,
                struct error *err)
{
    CALL(call, node);
    AUTO_BUFFER request = {0};
    struct start start = {.wants_terminal = command->wants_terminal};
    while (command->argv[start.argument_count])
        start.argument_count++;
    buffer_add(&request, &start, sizeof(start));
    const char *const *lists[] = {command->argv, command->environment};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const char *const *text = lists[i]; text && *text; text++)
            buffer_add(&request, *text, strlen(*text) + 1);
    if (buffer_check(&request, err) < 0 || call_begin(&call, place, true, err) < 0)
        return -1;
    link_send(&call.link, 0, FRAME_START, request.data, request.length);
    memcpy(call.fds, command->fds, sizeof(call.fds));
    if (call.fds[0] < 0)
        link_send(&call.link, 0, FRAME_INPUT, NULL, 0);
    if (command->wants_terminal && tcgetattr(STDIN_FILENO, &call.saved) == 0) {
        struct termios raw = call.saved;
        cfmakeraw(&raw);
        call.is_terminal = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    }
    return call_finish(&call, err);
}

static int ask(const struct place *place, const char *node, enum frame_type type,
               const struct buffer *request, struct error *err)
{
    CALL(call, node);
    if (buffer_check(request, err) < 0 || call_begin(&call, place, type == FRAME_GREET, err) < 0)
        return -1;
    link_send(&call.link, 0, type, request->data, request->length);
    return call_finish(&call, err);
}

int remote_act(const struct place *place, const char *node, enum action action, struct error *err)
{
    AUTO_BUFFER request = {0};
    buffer_add(&request, &(char){(char)action}, 1);
    buffer_add_text(&request, node);
    return ask(place, node, FRAME_ACT, &request, err);
}

int remote_greet(const struct place *place, const char *node, const char *hosts, struct error *err)
{
    /* The first greeting waits for the boot, and its time is stale by then. */
    for (int round = 0; round < 2; round++) {
        struct greeting greeting = {.wall_ns = clock_wall_ns()};
        AUTO_BUFFER request = {0};
        if (getrandom(greeting.seed, sizeof(greeting.seed), 0) < 0)
            return error_sys(err, "cannot get random bytes");
        buffer_add(&request, &greeting, sizeof(greeting));
        buffer_add_text(&request, round == 0 ? hosts : "");
        if (ask(place, node, FRAME_GREET, &request, err) < 0)
            return -1;
    }
    return 0;
}

int remote_quit(const struct place *place, struct error *err)
{
    ask(place, "the keeper", FRAME_QUIT, &(struct buffer){0}, err);
    return err->code == ECONNRESET || err->code == ENOENT || err->code == ECONNREFUSED ? 0 : -1;
}
