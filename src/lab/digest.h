/* SHA-256, in hexadecimal, as sha256sum gives it for a file. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct digest {
    char text[65];
};

struct digest digest_bytes(const void *bytes, size_t length);
/* Of a NULL-terminated list. */
struct digest digest_words(const char *const *words);

enum digest_scope {
    DIGEST_CONTENT, /* a file's bytes, or a tree's names, modes, link targets and bytes */
    DIGEST_OWNERS,  /* those, and a tree's owners */
    DIGEST_STAMPS,  /* inode numbers and times in place of the bytes */
};

int digest_path(const char *path, enum digest_scope scope, struct digest *digest,
                struct error *err);
