/* Frees and refills files in place, on a local file system. It needs root. Safe to share between
 * threads; a hold belongs to one at a time.
 *
 *     whole --hold_claim--> moving --holds_sync, hold_free--> released
 *     released --hold_begin_filling--> moving --hold_end_filling, holds_finish--> whole
 *
 * 1. A marker changes only under the file's hold, which is a lock that dies with its process. So
 *    neither a gate's death nor a stalled process lets two work on one file.
 * 2. The gate guards a file before it is checked for users. One that came between would see zeros.
 * 3. A marker is durable before any block is freed, and the data before the marker is removed.
 * 4. The removal is durable before anybody gets in, or a crash could undo what they write. */
#pragma once

#include "base/buffer.h"

#include "base/gate_pass.h"
#include "fs/release.h"

struct guard {
    struct gate_pass pass; /* has no descriptors if there is no gate */
    dev_t device;
};

/* Of the file system that `fd` is on. Fails with ENOTCONN if it has no gate; `guard` is then still
 * good for restoring. */
int guard_open(struct guard *guard, int fd, struct error *err);
void guard_close(struct guard *guard);
#define AUTO_GUARD __attribute__((cleanup(guard_close))) struct guard

/* A durable note on a tree's root says that files of it have been released in place. One that
 * cannot be read counts as there. */
int guard_note_use(int root, struct error *err);
bool guard_was_used(int root);

/* Fails with EBUSY if the file is open by other than `fd`. Its owner may ask, too. */
int guard_require_unused(int fd, struct error *err);
/* Whether truncate(2) by name is held up too. */
bool guard_sees_truncation(const struct guard *guard);
/* Opens the file that the O_PATH descriptor `place` is at, and does not restore it. */
int guard_open_file(const struct guard *guard, int place, int flags, struct error *err);
/* Takes the lock with this number, which closing the result frees. An inode's number is that of its
 * hold. Unless it `waits`, fails with EWOULDBLOCK if another has it. */
int guard_lock(const struct guard *guard, uint64_t number, bool waits, struct error *err);

struct hold {
    const struct guard *guard;
    int place; /* the file, which it owns */
    int lock;
    int fd; /* open for writing, if the file is released or claimed */
    bool is_released;
    struct fs_marker marker;
    struct buffer capability; /* which each write takes away */
};

/* clang-format off */
#define GUARD_INIT {.pass = GATE_PASS_INIT}
#define HOLD_INIT {.place = -1, .lock = -1, .fd = -1}
/* clang-format on */

/* Locks the regular file at `place`, and reads its marker. */
int hold_take(struct hold *hold, const struct guard *guard, int place, bool waits,
              struct error *err);
/* Takes the guard off a file that is whole. */
void hold_drop(struct hold *hold);
#define AUTO_HOLD __attribute__((cleanup(hold_drop))) struct hold

/* Gives a whole file the marker, if nobody has it open (else EBUSY) and its ctime is still `ctime`
 * (else EAGAIN). */
int hold_claim(struct hold *hold, const struct fs_marker *marker, struct timespec ctime,
               struct error *err);
/* Frees the blocks of a claimed file, whose marker must be durable, and leaves it released. */
int hold_free(struct hold *hold, struct error *err);
/* The same for a file that has been moving. */
int hold_empty(struct hold *hold, struct error *err);

/* Returns 1 if a released file has data, which somebody wrote while no gate guarded it. */
int guard_is_written(int fd, struct error *err);
/* After this the caller writes the marker's version to `fd`. */
int hold_begin_filling(struct hold *hold, struct error *err);
int hold_end_filling(struct hold *hold, struct error *err);
/* Makes filled files whole, with two syncs for all. */
int holds_finish(struct hold holds[], size_t count, struct error *err);
/* Makes all that was done to these files durable. */
int holds_sync(const struct hold holds[], size_t count, struct error *err);
