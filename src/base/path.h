/* Paths as text. In a tree, "" is the tree's root. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* These return text for the caller to free. */
char *path_join(const char *dir, const char *name, struct error *err);
char *path_parent(const char *path, struct error *err);
/* Puts a relative `path` under `base`, and drops "." and repeated or trailing slashes.
 * ".." stays, as only the file system knows where it leads. */
char *path_absolute(const char *base, const char *path, struct error *err);
/* The same under the current directory. */
char *path_from_here(const char *path, struct error *err);

const char *path_name(const char *path);
/* The part of `path` below `dir`: "" if they are equal, NULL if `path` is elsewhere. */
const char *path_below(const char *dir, const char *path);
int path_depth(const char *path);
/* Whether `path` is relative and has no empty, "." or ".." part. */
bool path_is_plain(const char *path);

/* The length of the directory part of a pattern that comes before its first '*'. */
size_t path_base_length(const char *pattern);
/* That part, with its slash, for the caller to free; but all of a `path` that has no '*', or that
 * is the very name of a file. */
char *path_without_pattern(const char *path, struct error *err);

/* "/proc/self/fd/N": a way to give a descriptor to a call that takes only paths. */
struct fd_path {
    char text[32];
};

struct fd_path path_of_fd(int fd);
