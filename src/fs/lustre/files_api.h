/* What files.c uses of liblustreapi. */
#pragma once

#include "fs/lustre/llapi.h"

enum { LLAPI_FLUSH_READS = 1 };

/* clang-format off */
#define LLAPI_FILES_FUNCTIONS(X)                                                             \
    X(int, fid2path, (const char *, const char *, char *, int, long long *, int *), false)   \
    X(int, search_mounts, (const char *, int, char *, char *), false)                        \
    X(int, get_data_version, (int, uint64_t *, uint64_t), false)
/* clang-format on */
