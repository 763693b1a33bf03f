/* Paths with '*' in them, as lfsccm's directives have. */
#pragma once

#include "base/buffer.h"

enum { PATTERN_RECURSIVE = 1, PATTERN_STUBS = 2 /* they count as regular files */ };

/* Whether the part after the directory is lfsccm's way to name all of it. */
bool pattern_takes_all(const char *pattern, bool recursive);

/* Adds the paths below `base` that `pattern` matches, sorted. Names that start with a dot match
 * only a dot. Without PATTERN_RECURSIVE only regular files match. With it '*' also matches '/', and
 * a directory that matches stands for all that it holds. Fails if none match, or too many. */
int pattern_expand(int base, const char *pattern, unsigned flags, struct strings *matches,
                   struct error *err);
