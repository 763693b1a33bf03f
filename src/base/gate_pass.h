/* What millrace-gate shares with the programs that release and restore files behind it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

/* A file that has this extended attribute must not be opened before a mover has seen it. */
#define GATE_MARKER "trusted.millrace"
/* Holds each gate's socket, locks and log. Only root may enter it. */
#define GATE_DIR "/run/millrace-gate"
/* FAN_PRE_ACCESS of Linux 6.14. */
#define GATE_PRE_ACCESS 0x00100000

/* Whoever has one can guard files, and work on them without waking the gate. */
struct gate_pass {
    int group; /* the fanotify group */
    int mount; /* a directory on a private, writable mount whose events the group ignores */
    int file;  /* for a mover: what somebody is waiting for. Otherwise -1 */
    struct {
        uint64_t events;                   /* the mask for a guarded file */
        char config[LIMIT_PATH_BYTES + 1]; /* what the gate's movers read */
    } terms;
};

/* clang-format off */
#define GATE_PASS_INIT {-1, -1, .file = -1}
/* clang-format on */
void gate_pass_close(struct gate_pass *pass);
#define AUTO_GATE_PASS __attribute__((cleanup(gate_pass_close))) struct gate_pass

/* A mover's answer to a pass, one byte of these. */
enum gate_answer {
    GATE_ALLOW = 1,
    GATE_DENY = 2,
    GATE_BUSY = 4, /* it goes on restoring ahead, and sends a byte of 0 when it is free */
};

/* Over a SOCK_SEQPACKET socket. Both return -1 and set errno, which is EPIPE after a hang-up. */
int gate_pass_send(int socket, const struct gate_pass *pass);
int gate_pass_receive(int socket, struct gate_pass *pass);

/* GATE_DIR/MAJOR:MINOR.ENDING, in `sun_path`, for the file system whose files have this st_dev. */
struct sockaddr_un gate_place(dev_t device, const char *ending);
/* Asks that file system's gate. The caller must have a file open there, so that it is the one that
 * the gate guards. Fails with ENOTCONN if no gate answers. */
int gate_pass_request(dev_t device, struct gate_pass *pass, struct error *err);
