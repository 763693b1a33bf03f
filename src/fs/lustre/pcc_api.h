/* What pcc.c uses of liblustreapi. */
#pragma once

#include <limits.h>

#include "fs/lustre/llapi.h"

struct llapi_pcc_state {
    uint32_t type;
    uint32_t open_count;
    uint32_t flags;
    uint32_t name_length;
    char path[PATH_MAX];
};

enum { LLAPI_PCC_UNCACHE = 1 };
enum { LLAPI_LEASE_WRITE = 2, LLAPI_LEASE_UNLOCK = 4, LLAPI_LEASE_PCC_ATTACH = 0x10 };

/* The first `count` ids follow it. */
struct llapi_lease {
    uint32_t mode;
    uint32_t flags;
    uint32_t count;
};

/* clang-format off */
#define LLAPI_PCC_FUNCTIONS(X)                                                          \
    X(int, lease_set, (int, const struct llapi_lease *), true)                          \
    X(int, pcc_attach, (const char *, uint32_t, unsigned), false)                       \
    X(int, pcc_detach_fd, (int, uint32_t), false)                                       \
    X(int, pcc_detach_fid, (const char *, const struct llapi_fid *, uint32_t), false)   \
    X(int, pcc_state_get_fd, (int, struct llapi_pcc_state *), false)                    \
    X(int, pccdev_get, (const char *), false)
/* clang-format on */
