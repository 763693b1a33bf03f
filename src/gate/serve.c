/* The gate's loop: it parks each access, and has one mover for each file deal with it. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "gate/gate.h"

enum {
    /* Further accesses wait in the kernel. With the movers' sockets, they stay below MOST_FDS. */
    MOST_WAITERS = 3000,
    MOST_FDS = 4096,
    EVENT_BYTES = 4096,
    EVENTS_AT_ONCE = EVENT_BYTES / sizeof(struct fanotify_event_metadata),
    ATTEMPTS = 3,
    LINGER_MS = 20, /* of the private mount, after its last use */
    ERRNO_SHIFT = 24,
};

struct waiter {
    int fd;
    ino_t inode;
    int attempts;
};

struct mover {
    pid_t pid; /* 0: not running */
    int socket;
    bool is_busy;
    ino_t inode; /* that it has yet to answer for, or 0 */
};

struct server {
    struct gate *gate;
    struct mover movers[LIMIT_GATE_MOVERS];
    struct waiter waiters[MOST_WAITERS];
    size_t waiter_count;
};

static void complain(const char *text)
{
    text_print_line(stderr, "millrace-gate: ", text);
}

static bool answer(const struct gate *gate, int fd, bool allows)
{
    uint32_t why = gate->pass.terms.events & GATE_PRE_ACCESS ? (uint32_t)EIO << ERRNO_SHIFT : 0;
    struct fanotify_response response = {fd, allows ? FAN_ALLOW : FAN_DENY | why};
    return write(gate->pass.group, &response, sizeof(response)) > 0;
}

/* What a dead gate had read is not delivered again, and is known only by its descriptor's number.
 * An answer that was meant for a new access would let such a one pass. */
static void deny_orphans(const struct gate *gate)
{
    for (int fd = 0; fd < MOST_FDS; fd++)
        while (answer(gate, fd, false))
            continue;
}

/* Answers all that wait for this file. After a mover's death, it only counts the attempt. */
static void settle(struct server *server, ino_t inode, int verdict)
{
    size_t kept = 0;
    for (size_t i = 0; i < server->waiter_count; i++) {
        struct waiter waiter = server->waiters[i];
        if (waiter.inode != inode || (!verdict && ++waiter.attempts < ATTEMPTS)) {
            server->waiters[kept++] = waiter;
            continue;
        }
        answer(server->gate, waiter.fd, verdict == GATE_ALLOW);
        close(waiter.fd);
    }
    server->waiter_count = kept;
}

static int start_mover(const struct gate *gate, struct mover *mover, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot start a mover");
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];
    const char *const argv[] = {gate->worker, "restore", NULL};
    pid_t pid = process_start(argv, (int[]){theirs, -1, STDERR_FILENO}, false, err);
    if (pid < 0)
        return -1;
    *mover = (struct mover){pid, .socket = take_fd(&ours)};
    return 0;
}

static void hear_mover(struct server *server, struct mover *mover)
{
    char said;
    bool lives = read(mover->socket, &said, 1) == 1;
    if (mover->inode)
        settle(server, mover->inode, lives ? said & ~GATE_BUSY : 0);
    mover->inode = 0;
    mover->is_busy = lives && (said & GATE_BUSY);
    if (lives)
        return;
    complain("a mover has died");
    close_fd(&mover->socket);
    mover->pid = 0;
}

static int hand_over(struct server *server, struct mover *mover, const struct waiter *waiter,
                     struct error *err)
{
    struct gate *gate = server->gate;
    if (gate_open_private_mount(gate, err) < 0 ||
        (!mover->pid && start_mover(gate, mover, err) < 0))
        return -1;
    gate->pass.file = waiter->fd;
    int sent = gate_pass_send(mover->socket, &gate->pass);
    gate->pass.file = -1;
    /* One that has just died is noticed like any other. */
    if (sent < 0 && errno != EPIPE && errno != ECONNRESET)
        return error_sys(err, "cannot reach a mover");
    mover->is_busy = true;
    mover->inode = waiter->inode;
    return 0;
}

static void dispatch(struct server *server)
{
    for (size_t i = 0; i < server->waiter_count;) {
        struct mover *idle = NULL;
        bool is_served = false;
        struct error err;
        for (int j = server->gate->most_movers - 1; j >= 0; j--) {
            idle = server->movers[j].is_busy ? idle : &server->movers[j];
            is_served = is_served || server->movers[j].inode == server->waiters[i].inode;
        }
        if (!idle)
            return;
        if (is_served || hand_over(server, idle, &server->waiters[i], &err) == 0) {
            i++;
            continue;
        }
        complain(err.text);
        settle(server, server->waiters[i].inode, GATE_DENY);
    }
}

static void park(struct server *server, const struct fanotify_event_metadata *event)
{
    struct stat file;
    /* A mover that needs a released file, such as its credentials, would wait for itself. */
    bool is_mover = false;
    for (int i = 0; i < server->gate->most_movers; i++)
        is_mover = is_mover || (event->pid && event->pid == server->movers[i].pid);
    if (!is_mover && fstat(event->fd, &file) == 0) {
        server->waiters[server->waiter_count++] = (struct waiter){event->fd, .inode = file.st_ino};
        return;
    }
    answer(server->gate, event->fd, false);
    close(event->fd);
}

static void read_events(struct server *server)
{
    _Alignas(struct fanotify_event_metadata) char bytes[EVENT_BYTES];
    ssize_t length = read(server->gate->pass.group, bytes, sizeof(bytes));
    for (const struct fanotify_event_metadata *event = (void *)bytes; FAN_EVENT_OK(event, length);
         event = FAN_EVENT_NEXT(event, length))
        if (event->fd >= 0)
            park(server, event);
}

static void greet(struct gate *gate)
{
    struct ucred peer;
    struct error err;
    AUTO_FD int client = accept4(gate->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0 || gate_has_ended(gate) ||
        getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        peer.uid != 0)
        return;
    if (gate_open_private_mount(gate, &err) < 0)
        complain(err.text);
    else
        gate_pass_send(client, &gate->pass);
}

static void drop_all(struct server *server)
{
    while (server->waiter_count > 0)
        settle(server, server->waiters[0].inode, GATE_DENY);
    for (int i = 0; i < server->gate->most_movers; i++) {
        if (server->movers[i].pid)
            close(server->movers[i].socket);
        server->movers[i] = (struct mover){.socket = -1};
    }
    close_fd(&server->gate->pass.mount);
}

/* Returns when the file system has gone, or the keeper, which must then be replaced. */
static void serve(struct server *server)
{
    enum { WATCH, PARTNER, LISTENER, GROUP, MOVERS };
    struct gate *gate = server->gate;
    for (;;) {
        bool has_room = server->waiter_count + EVENTS_AT_ONCE <= MOST_WAITERS;
        struct pollfd polled[MOVERS + LIMIT_GATE_MOVERS] = {
            [WATCH] = {gate->watch, POLLIN, 0},
            [PARTNER] = {gate->partner, POLLIN, 0},
            [LISTENER] = {gate->listener, POLLIN, 0},
            [GROUP] = {has_room ? gate->pass.group : -1, POLLIN, 0}};
        for (int i = 0; i < gate->most_movers; i++)
            polled[MOVERS + i] = (struct pollfd){server->movers[i].socket, POLLIN, 0};
        if (poll(polled, MOVERS + (nfds_t)gate->most_movers,
                 gate->pass.mount < 0 ? -1 : LINGER_MS) == 0)
            close_fd(&gate->pass.mount);
        if (polled[WATCH].revents || polled[PARTNER].revents)
            return;
        for (int i = 0; i < gate->most_movers; i++)
            if (polled[MOVERS + i].revents)
                hear_mover(server, &server->movers[i]);
        if (polled[GROUP].revents)
            read_events(server);
        if (polled[LISTENER].revents)
            greet(gate);
        dispatch(server);
    }
}

int gate_serve(struct gate *gate, struct error *err)
{
    AUTO_FREE struct server *server = calloc(1, sizeof(*server));
    if (!server)
        return error_memory(err);
    server->gate = gate;
    signal(SIGCHLD, SIG_IGN);
    drop_all(server);
    while (!gate_has_ended(gate)) {
        deny_orphans(gate);
        /* So that the first reader need not wait for a program to start. */
        if (start_mover(gate, server->movers, err) < 0)
            complain(err->text);
        serve(server);
        drop_all(server);
        if (!gate_has_ended(gate) && gate_keep(gate, err) < 0)
            complain(err->text);
    }
    return 0;
}
