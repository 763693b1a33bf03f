/* The control socket carries the user's credentials or none, then one new socket for each call that
 * runs beside the others. A request is the operation's name, a NUL and its bytes. A reply is an
 * errno value, then the result or the error's text. */
#include "base/actor.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/passing.h"
#include "base/pool.h"
#include "base/process.h"

enum { STOP_LOOK_MS = 250 };

struct actor {
    bool forbids_stops;
    int64_t deadline_ms; /* 0: none */
    struct user *user;
    pid_t pid; /* 0 when the caller acts for itself */
    int control;
    pthread_mutex_t lock;
    int idle[LIMIT_THREADS];
    size_t idle_count;
};

struct header {
    uint32_t length;
    int32_t code;
};

struct message {
    struct header header;
    struct buffer body;
    int fds[ACTOR_FDS];
    size_t fd_count;
};

_Static_assert((int)ACTOR_FDS <= PASSING_MOST_FDS, "a call's descriptors go in one message");

static void message_free(struct message *message)
{
    buffer_free(&message->body);
    while (message->fd_count > 0)
        close_fd(&message->fds[--message->fd_count]);
}

#define AUTO_MESSAGE __attribute__((cleanup(message_free))) struct message

static int send_message(int socket, int code, const void *body, size_t length, const int *fds,
                        size_t fd_count)
{
    struct header header = {(uint32_t)length, code};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)body, length}};
    ssize_t sent =
        passing_send(socket, (struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, fds, fd_count);
    if (sent < (ssize_t)sizeof(header))
        return -1;
    for (size_t done = (size_t)sent - sizeof(header); done < length; done += (size_t)sent) {
        sent = TEMP_FAILURE_RETRY(
            send(socket, (const char *)body + done, length - done, MSG_NOSIGNAL));
        if (sent < 0)
            return -1;
    }
    return 0;
}

static int receive_message(int socket, struct message *message)
{
    struct iovec part = {&message->header, sizeof(message->header)};
    message->fd_count = ACTOR_FDS;
    ssize_t got = passing_receive(socket, part, MSG_WAITALL, message->fds, &message->fd_count);
    size_t length = message->header.length;
    if (got != sizeof(message->header) || length > LIMIT_MESSAGE_BYTES ||
        !buffer_extend(&message->body, length))
        return -1;
    for (size_t done = 0; done < length; done += (size_t)got) {
        got = TEMP_FAILURE_RETRY(recv(socket, message->body.data + done, length - done, 0));
        if (got <= 0)
            return -1;
    }
    return 0;
}

void actor_call_free(struct actor_call *call)
{
    buffer_free(&call->request);
    buffer_free(&call->reply);
    close_fd(&call->reply_fd);
}

static struct actor *create(struct user *user, struct error *err)
{
    struct actor *actor = user ? calloc(1, sizeof(*actor)) : NULL;
    if (!actor) {
        if (user)
            error_memory(err);
        free(user);
        return NULL;
    }
    actor->user = user;
    actor->control = -1;
    pthread_mutex_init(&actor->lock, NULL);
    return actor;
}

struct actor *actor_self(struct error *err)
{
    return create(user_current(err), err);
}

static int open_sockets(int *ours, int *theirs, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a socket");
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

static int lost(const struct actor *actor, struct error *err)
{
    return error_set(err, EPIPE, "the process that acts for uid %u was stopped", actor->user->uid);
}

/* Takes `user`. */
static struct actor *start(const char *program, struct user *user, bool becomes_user,
                           struct error *err)
{
    AUTO(actor) actor = create(user, err);
    AUTO_FD int theirs = -1;
    if (!actor || open_sockets(&actor->control, &theirs, err) < 0)
        return NULL;
    /* It drops root after the exec: done before, the user could trace it in between. */
    pid_t pid = process_start((const char *[]){program, "act", NULL},
                              (int[]){theirs, -1, STDERR_FILENO}, false, err);
    if (pid < 0)
        return NULL;
    actor->pid = pid;
    size_t size = sizeof(*actor->user) + actor->user->group_count * sizeof(gid_t);
    if (send_message(actor->control, 0, actor->user, becomes_user ? size : 0, NULL, 0) < 0) {
        lost(actor, err);
        return NULL;
    }
    return TAKE(actor);
}

struct actor *actor_start(const char *program, uid_t uid, gid_t gid, struct error *err)
{
    return start(program, user_lookup(uid, gid, err), true, err);
}

struct actor *actor_start_apart(const char *program, struct error *err)
{
    return start(program, user_current(err), false, err);
}

void actor_interrupt(struct actor *actor)
{
    if (actor->pid > 0)
        kill(actor->pid, SIGKILL);
}

void actor_stop(struct actor *actor)
{
    actor_interrupt(actor);
    if (actor->pid > 0)
        process_wait(actor->pid);
    while (actor->idle_count > 0)
        close(actor->idle[--actor->idle_count]);
    close_fd(&actor->control);
    free(actor->user);
    free(actor);
}

const struct user *actor_user(const struct actor *actor)
{
    return actor->user;
}

static int take_channel(struct actor *actor, struct error *err)
{
    HOLD(&actor->lock);
    if (actor->idle_count > 0)
        return actor->idle[--actor->idle_count];
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (open_sockets(&ours, &theirs, err) < 0)
        return -1;
    if (send_message(actor->control, 0, NULL, 0, &theirs, 1) < 0)
        return lost(actor, err);
    return take_fd(&ours);
}

static void return_channel(struct actor *actor, int *channel)
{
    HOLD(&actor->lock);
    if (actor->idle_count < COUNT_OF(actor->idle))
        actor->idle[actor->idle_count++] = take_fd(channel);
}

void actor_forbid_stops(struct actor *actor)
{
    actor->forbids_stops = true;
}

void actor_limit(struct actor *actor, int64_t ms)
{
    actor->deadline_ms = clock_steady_ms() + ms;
}

/* With no limit, a slow file server is waited for however long it takes. */
static int await_reply(struct actor *actor, int channel, struct error *err)
{
    while ((actor->forbids_stops || actor->deadline_ms) &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){channel, POLLIN, 0}, 1, STOP_LOOK_MS)) == 0) {
        siginfo_t change = {0};
        bool is_late = actor->deadline_ms && clock_steady_ms() > actor->deadline_ms;
        if (is_late ||
            (actor->forbids_stops &&
             waitid(P_PID, (id_t)actor->pid, &change, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
             change.si_pid))
            actor_interrupt(actor);
        if (is_late)
            return error_set(err, ETIMEDOUT, "it takes too long");
    }
    return 0;
}

int actor_call(struct actor *actor, const struct actor_op *op, struct actor_call *call,
               struct error *err)
{
    if (buffer_check(&call->request, err) < 0)
        return -1;
    if (actor->pid == 0)
        return op->run(call, err) < 0 ? -1 : buffer_check(&call->reply, err);

    AUTO_BUFFER request = {0};
    buffer_add(&request, op->name, strlen(op->name) + 1);
    buffer_add(&request, call->request.data, call->request.length);
    AUTO_FD int channel = take_channel(actor, err);
    if (channel < 0 || buffer_check(&request, err) < 0)
        return -1;
    AUTO_MESSAGE reply = {0};
    if (send_message(channel, 0, request.data, request.length, call->fds, call->fd_count) < 0)
        return lost(actor, err);
    if (await_reply(actor, channel, err) < 0)
        return -1;
    if (receive_message(channel, &reply) < 0)
        return lost(actor, err);
    return_channel(actor, &channel);

    if (reply.header.code != 0)
        return error_set(err, reply.header.code, "%s", reply.body.data);
    call->reply = reply.body;
    reply.body = (struct buffer){0};
    if (reply.fd_count > 0)
        call->reply_fd = take_fd(&reply.fds[0]);
    return 0;
}

struct channel {
    int socket;
    const struct actor_op *const *ops;
};

static int dispatch(const struct actor_op *const *ops, const struct message *request,
                    struct actor_call *call, struct error *err)
{
    size_t skip = strlen(request->body.data) + 1;
    while (*ops && strcmp((*ops)->name, request->body.data) != 0)
        ops++;
    if (!*ops || skip > request->body.length)
        return error_set(err, ENOSYS, "millrace-worker does not know '%s'; is it another version?",
                         request->body.data);
    buffer_add(&call->request, request->body.data + skip, request->body.length - skip);
    memcpy(call->fds, request->fds, sizeof(call->fds));
    call->fd_count = request->fd_count;
    if (buffer_check(&call->request, err) < 0 || (*ops)->run(call, err) < 0)
        return -1;
    return buffer_check(&call->reply, err);
}

static int answer_one(const struct channel *channel)
{
    AUTO_MESSAGE request = {0};
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    struct error err;
    if (receive_message(channel->socket, &request) < 0)
        return -1;
    if (dispatch(channel->ops, &request, &call, &err) < 0)
        return send_message(channel->socket, err.code ? err.code : EIO, err.text, strlen(err.text),
                            NULL, 0);
    return send_message(channel->socket, 0, call.reply.data, call.reply.length, &call.reply_fd,
                        call.reply_fd >= 0);
}

static void *serve_channel(void *context)
{
    AUTO_FREE struct channel *channel = context;
    while (answer_one(channel) == 0)
        continue;
    close(channel->socket);
    return NULL;
}

static int become_named_user(int socket, struct error *err)
{
    AUTO_MESSAGE greeting = {0};
    int received = receive_message(socket, &greeting);
    if (received == 0 && greeting.body.length == 0)
        return 0;
    if (received < 0 || greeting.body.length < sizeof(struct user))
        return error_set(err, EPROTO, "this program is for millraced to start");
    const struct user *user = (const void *)greeting.body.data;
    if (user->group_count != (greeting.body.length - sizeof(*user)) / sizeof(gid_t))
        return error_set(err, EPROTO, "millraced sent malformed credentials");
    return user_become(user, err);
}

int actor_serve(int socket, const struct actor_op *const ops[], struct error *err)
{
    if (become_named_user(socket, err) < 0)
        return -1;
    for (;;) {
        AUTO_MESSAGE offer = {0};
        if (receive_message(socket, &offer) < 0 || offer.fd_count != 1)
            return 0;
        struct channel *channel = malloc(sizeof(*channel));
        if (!channel)
            return error_memory(err);
        *channel = (struct channel){take_fd(&offer.fds[0]), ops};
        pthread_t thread;
        errno = pthread_create(&thread, NULL, serve_channel, channel);
        if (errno != 0)
            return error_sys(err, "cannot start a thread");
        pthread_detach(thread);
    }
}
