/* Directories, through descriptors. Paths below a descriptor never follow a symlink. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/buffer.h"

/* Opens the plain relative `path`, of any length, below `root`. Returns -1 and sets errno; a
 * symlink on the way gives ELOOP or ENOTDIR. O_PATH opens a symlink at the end itself. */
int dir_open_below(int root, const char *path, int flags);
/* The same for a directory, to be read or synced. */
int dir_open(int root, const char *path);
/* The same for the directory that holds `path`, good only for *at() calls. */
int dir_open_parent(int root, const char *path);
/* The same for an absolute path that must have no symlinks in it. */
int dir_open_canonical(const char *path, int flags);
/* Whether errno `code` from one of those means that nothing is at the path. */
bool dir_is_absent(int code);

/* Makes a network client ask again which file has this name. After a rename it believes that it
 * moved the file that it knew, though the server moved whichever had the name by then. */
void dir_look_up_again(int dir, const char *name);

/* Opens the directory `name` in `dir`, making it first if it is missing. */
int dir_ensure(int dir, const char *name, mode_t mode, struct error *err);
/* Sets the mode of the directory `name` in `dir`, and of nothing that a symlink there leads to.
 * Returns -1 and sets errno. */
int dir_set_mode(int dir, const char *name, mode_t mode);
/* Syncs a directory, given what its opening has just returned. One that may not be read cannot be
 * synced, which is no failure. Returns -1 and sets errno. */
int dir_sync_if_readable(int opened);
/* Like mkdir -p, durably. Follows symlinks. */
int dir_make_all(const char *path, mode_t mode, struct error *err);
/* Makes and opens a directory that only the caller may enter. Refuses one that another user owns
 * or could replace. */
int dir_open_private(const char *path, struct error *err);
/* Fails if anyone could replace a directory on the way to `path`. */
int dir_check_ancestors(const char *path, struct error *err);
/* Whether root must take `found` for planted: any user could have made it first in `holder`, and
 * one has. Root's own user under sudo is trusted. */
bool dir_is_planted(const struct stat *holder, const struct stat *found);
/* Fails with EPERM if `path`, or anything on the way to it, is planted. It need not exist. */
int dir_refuse_planted(const char *path, struct error *err);
/* Fails with EPERM, and says that of `path`. */
int dir_explain_planted(const char *path, const struct stat *found, struct error *err);

/* Calls `visit` for each entry but "." and "..", until it returns other than 0, and returns that.
 * `type` is a DT_ value. */
typedef int dir_visitor(void *context, const char *name, unsigned char type, struct error *err);
int dir_each(int dir, dir_visitor *visit, void *context, struct error *err);
/* For directories of our own, which are small. The names come sorted. */
int dir_list(int dir, struct strings *names, struct error *err);

/* Removes a tree of our own, whatever its depth and modes. A missing one is no error. */
int dir_remove_tree(int parent, const char *name, struct error *err);

/* Room for any file's handle. */
union handle {
    struct file_handle head;
    char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

/* The handle of `name` in `dir`, or of `dir` itself if that is "". Returns -1 and sets errno. */
int dir_handle(int dir, const char *name, union handle *handle);

/* The magic number of the file system of `fd`. Returns -1 and sets errno. */
int64_t dir_filesystem_type(int fd);
/* Whether this kernel keeps such a file system on its own disks or memory. */
bool dir_type_is_local(int64_t type);
/* The two in one. It is false if the file system does not answer, so that must be the safe side. */
bool dir_is_local(int fd);
