/* The seam that every change to a file system passes. Like the system calls that they wrap, these
 * return -1 and set errno.
 *
 * In a build with -Dfaults=true, MILLRACE_FAULT=kill:N, eio:N or enospc:N makes the process's Nth
 * call here kill it or fail. MILLRACE_FAULT=flagless:0 refuses renameat2's flags, as NFS does.
 * With hold:FILE, a sync of a file system gives FILE a byte, and waits until it is gone. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Reads until `length` bytes or the end of the file. */
ssize_t io_read_at(int fd, void *bytes, size_t length, off_t offset);
/* These write everything or fail. */
int io_write_at(int fd, const void *bytes, size_t length, off_t offset);
int io_write(int fd, const void *bytes, size_t length);
ssize_t io_copy_range(int in, int out, off_t offset, size_t length);

int io_create(int dir, const char *name, mode_t mode);
int io_mkdir(int dir, const char *name, mode_t mode);
int io_link(int from_dir, const char *from, int to_dir, const char *to);
int io_unlink(int dir, const char *name, int flags);
int io_rename(int from_dir, const char *from, int to_dir, const char *to, unsigned flags);
/* Renames within `dir` unless `to` exists, also on file systems that lack RENAME_NOREPLACE. There
 * it takes two steps, so `from` must be a name that nobody else uses. */
int io_rename_exclusive(int dir, const char *from, const char *to);
/* The same between two directories. */
int io_move_exclusive(int dir, const char *from, int to_dir, const char *to);

/* Sets an extended attribute, or removes it if `value` is NULL. */
int io_set_attribute(int fd, const char *name, const void *value, size_t length);
/* Frees the blocks of the first `length` bytes, and keeps the size. */
int io_punch(int fd, off_t length);

int io_sync(int fd);
int io_sync_filesystem(int fd);

/* Whether errno `code` says that a file system lacks the operation. */
bool io_unsupported(int code);
/* Whether errno `code`, from reading an extended attribute, says that there is none. */
bool io_lacks_attribute(int code);
#define IO_CAPABILITIES "security.capability"
/* The same for that attribute, whose value older kernels let an owner make empty and unreadable. */
bool io_lacks_capabilities(int code);
/* Whether errno `code` says nothing about the file, so that no conclusion may be drawn from it. */
bool io_is_mishap(int code);
