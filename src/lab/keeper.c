#include "lab/keeper.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/units.h"
#include "lab/detach.h"
#include "lab/ether.h"

struct caller {
    struct link link;
    uint32_t channel;
    struct machine *machine; /* that it waits for */
};

struct keeper {
    int listener;
    struct machine *machines;
    struct ether ether;
    int64_t hang_ms;
    struct caller callers[LIMIT_LAB_COMMANDS];
    size_t caller_count;
    uint32_t last_channel;
    bool is_done;
};

static void refuse(struct caller *caller, const char *why)
{
    link_send(&caller->link, 0, FRAME_FAILURE, why, strlen(why));
    caller->machine = NULL;
}

static void dismiss_callers(struct keeper *keeper, const struct machine *machine, const char *why)
{
    for (size_t i = 0; i < keeper->caller_count; i++)
        if (keeper->callers[i].machine == machine)
            refuse(&keeper->callers[i], why);
}

static void stop(struct keeper *keeper, struct machine *machine, const char *why)
{
    machine_kill(machine);
    link_close(&keeper->ether.ports[machine - keeper->machines]);
    dismiss_callers(keeper, machine, why);
}

static struct machine *find_machine(struct keeper *keeper, const char *name, size_t length)
{
    for (size_t i = 0; i < keeper->ether.count; i++)
        if (strlen(keeper->machines[i].name) == length &&
            memcmp(keeper->machines[i].name, name, length) == 0)
            return &keeper->machines[i];
    return NULL;
}

static int act(struct keeper *keeper, const struct frame *frame, struct error *err)
{
    struct machine *machine =
        frame->length ? find_machine(keeper, frame->data + 1, frame->length - 1) : NULL;
    if (!machine)
        return error_set(err, ENOENT, "is not in this cluster");
    size_t port = (size_t)(machine - keeper->machines);
    enum action action = (enum action)frame->data[0];
    if (action == ACTION_CUT || action == ACTION_JOIN) {
        keeper->ether.is_cut[port] = action == ACTION_CUT;
        return 0;
    }
    stop(keeper, machine, "was killed");
    return action == ACTION_RESTART ? machine_start(machine, &keeper->ether.ports[port], err) : 0;
}

static void obey(struct keeper *keeper, struct caller *caller, const struct frame *frame)
{
    struct error err;
    if (frame->type == FRAME_QUIT) {
        keeper->is_done = true;
    } else if (frame->type == FRAME_ACT) {
        if (act(keeper, frame, &err) < 0)
            refuse(caller, err.text);
        else
            link_send_number(&caller->link, 0, FRAME_EXIT, 0);
    } else if (frame->type == FRAME_ATTACH) {
        caller->machine = find_machine(keeper, frame->data, frame->length);
        if (!caller->machine || !caller->machine->pid)
            refuse(caller, "is down");
    } else if (caller->machine) {
        link_send(&caller->machine->agent, caller->channel, frame->type, frame->data,
                  frame->length);
    }
}

static void hear_caller(struct keeper *keeper, struct caller *caller)
{
    bool is_open = link_read(&caller->link);
    for (struct frame frame; link_next(&caller->link, &frame);)
        obey(keeper, caller, &frame);
    if (is_open)
        return;
    if (caller->machine)
        link_send(&caller->machine->agent, caller->channel, FRAME_ABORT, NULL, 0);
    link_close(&caller->link);
    *caller = keeper->callers[--keeper->caller_count];
}

static void hear_agent(struct keeper *keeper, struct machine *machine)
{
    if (!link_read(&machine->agent))
        link_close(&machine->agent);
    for (struct frame frame; link_next(&machine->agent, &frame);) {
        machine->silent_until_ms = clock_steady_ms() + keeper->hang_ms;
        for (size_t i = 0; i < keeper->caller_count; i++) {
            struct caller *caller = &keeper->callers[i];
            if (caller->machine != machine || caller->channel != frame.channel)
                continue;
            link_send(&caller->link, 0, frame.type, frame.data, frame.length);
            if (frame.type == FRAME_EXIT || frame.type == FRAME_FAILURE)
                caller->machine = NULL;
        }
    }
}

static void tend_machine(struct keeper *keeper, size_t i, const struct pollfd events[3])
{
    struct machine *machine = &keeper->machines[i];
    if (!machine->pid)
        return;
    if (events[2].revents)
        ether_receive(&keeper->ether, i);
    if (events[1].revents)
        hear_agent(keeper, machine);
    /* After the agent, so that a crash is known before the end of the command that caused it. */
    if ((events[0].revents || events[1].revents) && !machine_read_console(machine)) {
        machine_fault(machine, "has stopped by itself");
        stop(keeper, machine, "has stopped");
    } else if (clock_steady_ms() > machine->silent_until_ms) {
        machine_fault(machine, "hangs: it has been silent for %s or more",
                      units_duration(keeper->hang_ms).text);
        dismiss_callers(keeper, machine, "does not answer");
    }
}

static void flush(struct link *link)
{
    if (link->out.length)
        link_flush(link);
}

static void turn(struct keeper *keeper)
{
    struct pollfd fds[1 + 3 * LIMIT_LAB_NODES + LIMIT_LAB_COMMANDS];
    nfds_t count = 0;
    bool has_room = keeper->caller_count < LIMIT_LAB_COMMANDS;
    fds[count++] = (struct pollfd){has_room ? keeper->listener : -1, POLLIN, 0};
    for (size_t i = 0; i < keeper->ether.count; i++) {
        struct link *links[] = {&keeper->machines[i].console, &keeper->machines[i].agent,
                                &keeper->ether.ports[i]};
        for (size_t j = 0; j < COUNT_OF(links); j++) {
            flush(links[j]);
            fds[count++] = link_poll(links[j]);
        }
    }
    const struct pollfd *callers = &fds[count];
    for (size_t i = 0; i < keeper->caller_count; i++) {
        flush(&keeper->callers[i].link);
        fds[count++] = link_poll(&keeper->callers[i].link);
    }
    poll(fds, count, 500);

    for (size_t i = 0; i < keeper->ether.count; i++)
        tend_machine(keeper, i, &fds[1 + 3 * i]);
    for (size_t i = keeper->caller_count; i-- > 0;)
        if (callers[i].revents)
            hear_caller(keeper, &keeper->callers[i]);
    int fd =
        fds[0].revents ? accept4(keeper->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd >= 0)
        keeper->callers[keeper->caller_count++] =
            (struct caller){.link = {.fd = fd}, .channel = ++keeper->last_channel};
}

int keeper_start(const struct place *place, struct machine *machines, size_t count, int64_t hang_ms,
                 struct error *err)
{
    AUTO_FD int listener = local_listen(place->dir, KEEPER_SOCKET, err);
    int forked = listener < 0 ? -1 : detach(place->dir, &listener, 1, err);
    if (forked != 0)
        return forked < 0 ? -1 : 0;

    struct keeper keeper = {
        .listener = listener, .machines = machines, .ether.count = count, .hang_ms = hang_ms};
    for (size_t i = 0; i < count; i++)
        machines[i].log = machines[i].console.fd = machines[i].agent.fd = keeper.ether.ports[i].fd =
            -1;
    /* Nobody could reach a cluster whose directory is gone. */
    for (int64_t next_look = 0; !keeper.is_done; turn(&keeper)) {
        if (clock_steady_ms() < next_look)
            continue;
        keeper.is_done = access(KEEPER_SOCKET, F_OK) < 0;
        next_look = clock_steady_ms() + 1000;
    }
    for (size_t i = 0; i < count; i++)
        if (machines[i].pid)
            kill(machines[i].pid, SIGKILL);
    for (size_t i = 0; i < count; i++)
        machine_kill(&machines[i]);
    _exit(0);
}
