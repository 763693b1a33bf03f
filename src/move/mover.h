/* Moves file contents: in parallel parts when they are large, around holes, within a bandwidth. */
#pragma once

#include <stdatomic.h>

#include "move/entry.h"

/* Shared by all threads of one transfer. Set the first two members and zero the rest. */
struct mover {
    _Atomic int64_t bandwidth; /* bytes a second; 0 is no limit */
    int threads;               /* 0 chooses by the kind of file system */

    atomic_bool cancelled;       /* set it from any thread to stop with ECANCELED */
    _Atomic int64_t files_found; /* for a progress display; the callers count these three */
    _Atomic int64_t bytes_found;
    _Atomic int64_t files_moved;
    _Atomic int64_t bytes_moved;

    _Atomic int64_t busy_until_ns;
    atomic_int helpers;
};

/* Files from this size on are split between threads, and can be resumed. */
#define MOVER_LARGE_FILE (UINT64_C(32) << 20)

struct transfer {
    int from;
    int to;                    /* empty from `offset` on */
    const struct entry *entry; /* the version of `from` that is wanted */
    uint64_t offset;
    /* If set, called now and then with the length of what is complete so far. */
    int (*checkpoint)(const struct transfer *transfer, uint64_t complete, struct error *err);
    bool caller_rechecks; /* it will find out later, and more cheaply, whether `from` has changed */
};

/* Fails with EAGAIN if `from` is no longer that version when the copy ends, so that what it
 * copies is always a whole version. */
int mover_copy(struct mover *mover, const struct transfer *transfer, struct error *err);

/* Returns 1 if the two files hold the same bytes, 0 if not. */
int mover_compare(struct mover *mover, int a, int b, struct error *err);

/* Waits until `length` more bytes are within the bandwidth. Fails if it is cancelled. */
int mover_pace(struct mover *mover, size_t length, struct error *err);
/* Takes effect at once, also for the threads that are waiting. */
void mover_set_bandwidth(struct mover *mover, int64_t bandwidth);

int mover_check_cancelled(const struct mover *mover, struct error *err);
/* `threads`, or else what suits the slower of two file systems. */
int mover_threads(const struct mover *mover, int a, int b);

/* Opens a regular file that `entry` describes, without hanging on a FIFO that took its place, and
 * updates `entry` to what was opened. Fails with EAGAIN if that is no regular file. */
int mover_open(int root, const char *path, struct entry *entry, struct error *err);

/* For those who move a file's bytes themselves. mover.c says what each is for. */
void mover_forget_pages(int fd, const struct entry *entry);
bool mover_is_zero(const char *bytes, size_t length);
int mover_write_nonzero(int fd, const void *data, size_t length, off_t offset);
off_t mover_next_data(int fd, off_t at, off_t end);
off_t mover_next_hole(int fd, off_t at, off_t end);

/* How often a file that keeps changing is tried. */
enum { MOVER_ATTEMPTS = 3 };
