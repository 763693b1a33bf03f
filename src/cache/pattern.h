/* Paths with '*' in them, as lfsccm's directives have. */
#pragma once

#include "base/buffer.h"

/* Adds the paths below `base` that `pattern` matches, sorted. Names that start with a dot match
 * only a dot. Without `recursive` only regular files match. With it '*' also matches '/', and a
 * directory that matches stands for all that it holds. Fails if none match, or too many. */
int pattern_expand(int base, const char *pattern, bool recursive, struct strings *matches,
                   struct error *err);
