/* What hsm.c uses of liblustreapi. */
#pragma once

#include "fs/lustre/llapi.h"

struct __attribute__((packed)) llapi_extent {
    uint64_t offset;
    uint64_t length;
};

struct llapi_user_state {
    uint32_t flags;
    uint32_t archive_id;
    uint32_t progress_state;
    uint32_t progress_action;
    struct llapi_extent progress_extent;
};

struct llapi_current_action {
    uint32_t state;
    uint32_t action;
    struct llapi_extent extent;
};

enum { LLAPI_PROGRESS_WAITING = 1, LLAPI_PROGRESS_RUNNING = 2 };

struct __attribute__((packed)) llapi_user_item {
    struct llapi_fid fid;
    struct llapi_extent extent;
};

struct __attribute__((packed)) llapi_user_request {
    uint32_t action;
    uint32_t archive_id;
    uint64_t flags;
    uint32_t count;
    uint32_t data_length;
    struct llapi_user_item items[];
};

/* clang-format off */
#define LLAPI_HSM_FUNCTIONS(X)                                                             \
    X(int, hsm_state_get_fd, (int, struct llapi_user_state *), false)                      \
    X(int, hsm_state_set_fd, (int, uint64_t, uint64_t, uint32_t), false)                   \
    X(int, hsm_data_version_set, (int, uint64_t), true)                                    \
    X(int, hsm_current_action, (const char *, struct llapi_current_action *), false)       \
    X(int, hsm_request, (const char *, const struct llapi_user_request *), false)          \
    X(int, hsm_import, (const char *, int, const struct stat *, unsigned long long, int,   \
                        int, int, char *, struct llapi_fid *), false)
/* clang-format on */
