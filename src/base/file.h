/* Small whole files, and locks. */
#pragma once

#include <fcntl.h>

#include "base/buffer.h"

/* These append to `out`, and fail with EFBIG as soon as `limit` bytes are passed. */
int file_read_fd(int fd, size_t limit, struct buffer *out, struct error *err);
int file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err);

enum file_safety { FILE_ATOMIC, FILE_DURABLE };

/* Replaces `name` in one step. One writer at a time. */
int file_replace(int dir, const char *name, const struct buffer *content, mode_t mode,
                 enum file_safety safety, struct error *err);
/* Makes an empty file unless there is one. Returns 1 if it made it, 0 if not. */
int file_touch(int dir, const char *name, struct error *err);
bool file_exists(int dir, const char *name);
/* Also true if the file system does not answer, for where its absence would permit something. */
bool file_may_exist(int dir, const char *name);
/* An unnamed file in the directory for temporary files. */
int file_scratch(struct error *err);

/* Opens the lock file `name` and applies flock's `operation`; closing the result unlocks it.
 * With LOCK_NB, fails with EWOULDBLOCK if another holds it. */
int file_lock(int dir, const char *name, int operation, struct error *err);
/* Whether somebody holds it with LOCK_EX. */
bool file_is_locked(int dir, const char *name);
/* Whether anybody holds it at all. Another who asks at that moment counts as a holder. */
bool file_has_lockers(int dir, const char *name);
