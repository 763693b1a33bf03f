/* SHA-256, in hexadecimal, as sha256sum gives it for a file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct digest {
    char text[65];
};

struct digest digest_bytes(const void *bytes, size_t length);
/* Of a NULL-terminated list. */
struct digest digest_words(const char *const *words);

/* Of a file's bytes, or of a tree's names, modes, link targets and bytes. `by_stamps` reads no
 * data, and takes inode numbers and times instead. */
int digest_path(const char *path, bool by_stamps, struct digest *digest, struct error *err);
