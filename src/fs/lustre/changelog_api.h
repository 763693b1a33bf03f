/* What changelog.c uses of liblustreapi. */
#pragma once

#include "fs/lustre/llapi.h"

/* The extensions that its flags name follow it, and then its names. */
struct __attribute__((packed)) llapi_record {
    uint16_t name_length;
    uint16_t flags;
    uint32_t type;
    uint64_t index;
    uint64_t previous;
    uint64_t time;
    struct llapi_fid target;
    struct llapi_fid parent;
};

struct __attribute__((packed)) llapi_record_rename {
    struct llapi_fid source;
    struct llapi_fid source_parent;
};

/* A reader that does not ask for the other extensions gets only this one. */
enum { LLAPI_RECORD_HAS_RENAME = 0x2000, LLAPI_RECORD_HAS_OTHERS = 0x4000 | 0x8000 };
enum { LLAPI_UNLINK_WAS_LAST = 1, LLAPI_CLOSE_WROTE = 02 | 01000 | 02000 };

enum llapi_record_type {
    LLAPI_RECORD_MARK = 0,
    LLAPI_RECORD_CREATE = 1,
    LLAPI_RECORD_MKDIR = 2,
    LLAPI_RECORD_SYMLINK = 4,
    LLAPI_RECORD_MKNOD = 5,
    LLAPI_RECORD_UNLINK = 6,
    LLAPI_RECORD_RMDIR = 7,
    LLAPI_RECORD_OPEN = 10,
    LLAPI_RECORD_CLOSE = 11,
    LLAPI_RECORD_GETXATTR = 23,
    LLAPI_RECORD_DENIED_OPEN = 24,
};

/* clang-format off */
#define LLAPI_CHANGELOG_FUNCTIONS(X)                                            \
    X(int, changelog_start, (void **, int, const char *, long long), false)     \
    X(int, changelog_recv, (void *, struct llapi_record **), false)             \
    X(int, changelog_free, (struct llapi_record **), false)                     \
    X(int, changelog_fini, (void **), false)                                    \
    X(int, changelog_clear, (const char *, const char *, long long), false)
/* clang-format on */
