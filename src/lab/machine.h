/* One guest's QEMU process, as the keeper holds it. The first thing that goes wrong with it is left
 * in the file NODE.fault until it is started again. Files are in the current directory. */
#pragma once

#include <sys/types.h>

#include "lab/wire.h"

/* The descriptors that QEMU gets. */
enum { MACHINE_FD_CONSOLE = 3, MACHINE_FD_AGENT, MACHINE_FD_NETWORK, MACHINE_FD_END };

struct machine {
    const char *name;
    struct strings first_command; /* may use a snapshot */
    struct strings later_command;
    bool has_run;
    pid_t pid;
    struct link console, agent;
    int log;
    int64_t silent_until_ms; /* it has hung if it has not been heard by then */
};

/* Sets *network to the other end of its network card. */
int machine_start(struct machine *machine, struct link *network, struct error *err);
void machine_kill(struct machine *machine);
/* Logs the console, and looks for crashes in it. Returns false once QEMU has ended. */
bool machine_read_console(struct machine *machine);
void machine_fault(struct machine *machine, const char *fmt, ...) PRINTF_LIKE(2, 3);
