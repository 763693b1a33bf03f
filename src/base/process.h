/* Starting programs. No shell is ever involved. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Starts argv[0], searching PATH if it has no slash. The program gets `fds` as its descriptors
 * 0, 1 and 2, where -1 means /dev/null, and has default signal handling. With `detach` it has a
 * session of its own. */
pid_t process_start(const char *const argv[], const int fds[3], bool detach, struct error *err);
/* Waits, and returns the exit status as a shell would give it, or -1. */
int process_wait(pid_t pid);

/* Runs a program to its end, or kills it after `timeout_ms` unless that is 0. Appends its stdout to
 * `out` and its stderr to `complaints`, which may be the same. Returns its exit status. */
int process_run(const char *const argv[], int64_t timeout_ms, struct buffer *out,
                struct buffer *complaints, struct error *err);

/* The path of one of millrace's own files: beside this program if it is there, as in a build
 * directory, else in `installed_dir`. */
char *process_find_own(const char *name, const char *installed_dir, struct error *err);

/* For each program's start. Raises the limit on open files, as a walk keeps many directories open,
 * and takes back SIGCHLD, which a parent may have left ignored. */
void process_prepare(void);
/* Puts the limit back before running a user's program, which may rely on select(). */
void process_restore_file_limit(void);
