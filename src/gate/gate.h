/* millrace-gate holds whoever opens a released file until a mover has brought its data back.
 *
 * 1. Every file with a marker has a fanotify mark before the mount can be seen. From then on,
 *    whoever writes a marker adds the mark first, and whoever removes one takes the mark off last.
 * 2. The gate allows an access only when a mover has said so. All else is denied.
 * 3. The kernel allows everything once the group is closed. So a second process, or systemd, holds
 *    it too, and the gate ends only when the file system is mounted nowhere.
 * 4. While idle it holds no reference to the file system, so `umount` works as ever. */
#pragma once

#include "base/buffer.h"
#include "base/gate_pass.h"

struct gate {
    const char *device;
    const char *options; /* as for mount -o */
    const char *type;
    char *worker; /* the movers' program */
    int most_movers;
    bool guards_only_opens;

    dev_t id;
    struct gate_pass pass;
    int watch;    /* becomes readable when the file system has gone */
    int lock;     /* there is one gate for a file system */
    int listener; /* hands out passes */
    int partner;  /* hangs up when the other holder of the group dies; -1 under systemd */
};

/* mount.c. Returns a new mount that is attached nowhere. A private one is writable. */
int gate_make_mount(struct gate *gate, bool is_private, struct error *err);
/* Does nothing if the file system is at `dir` already. */
int gate_attach(const struct gate *gate, int mount, const char *dir, struct error *err);

/* marks.c. Makes the group and the watch, and marks each file that has a marker. */
int gate_guard_all(struct gate *gate, int mount, struct error *err);
/* Fills in the events that this kernel and file system can hold up. */
int gate_choose_events(struct gate *gate, int mount, struct error *err);
/* Makes sure that `pass.mount` is open. */
int gate_open_private_mount(struct gate *gate, struct error *err);
bool gate_has_ended(const struct gate *gate);

/* keep.c. Forks a keeper. That returns too, with a keeper of its own, once the caller has gone. */
int gate_keep(struct gate *gate, struct error *err);
/* Takes the group and the watch from systemd's store, if they are there. */
void gate_recall(struct gate *gate);
bool gate_is_service(void);
int gate_store(const struct gate *gate, struct error *err);
int gate_notify(const char *state, int fd, struct error *err);

/* serve.c. Returns when the file system has gone. */
int gate_serve(struct gate *gate, struct error *err);
