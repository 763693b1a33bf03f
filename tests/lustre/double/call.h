/* How the stand-ins for liblustreapi, lfs and lctl reach the double: an ioctl on any of its files.
 * A FID is an inode number, with its high half added to the first sequence. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "fs/lustre/files.h"
#include "fs/lustre/llapi.h"

#define FSNAME "lustre"
#define FIRST_SEQUENCE 0x200000400ULL
#define VOLATILE_NAME ".\x0c\x13\x14\x12:VOLATILE"

/* FUSE cannot give LUSTRE_MAGIC as its type, so it gives it as its count of inodes. */
enum { MDTS = 2, OSTS = 2 };

/* The answer replaces the numbers and the text. */
struct call {
    char name[32];
    uint64_t number[12];
    char text[16000];
};

#define DOUBLE_CALL _IOWR('L', 1, struct call)

/* Of each MDT's coordinator. */
enum setting { MAX_REQUESTS, TIMEOUT, DEFAULT_ID, GRACE, LOOP, CONTROL, SETTINGS };
enum control { STOPPED, ENABLED, DISABLED };

/* Lustre's types of changelog records. */
/* clang-format off */
enum record_type {
    CREAT = 1, MKDIR, HLINK, SLINK, MKNOD, UNLNK, RMDIR, RENME,
    CLOSE = 11, LYOUT, TRUNC, SATTR, XATTR, HSM, MTIME,
};
/* clang-format on */

static inline struct llapi_fid fid_of(uint64_t ino)
{
    return (struct llapi_fid){ino ? FIRST_SEQUENCE + (ino >> 32) : 0, (uint32_t)ino, 0};
}

static inline uint64_t ino_of(struct llapi_fid fid)
{
    return (fid.sequence - FIRST_SEQUENCE) << 32 | fid.object;
}

static inline uint64_t ino_of_text(const char *text)
{
    char *end;
    uint64_t sequence = strtoull(text + (*text == '['), &end, 16);
    return ino_of(
        (struct llapi_fid){sequence, *end == ':' ? (uint32_t)strtoul(end + 1, NULL, 16) : 0, 0});
}

#define FID_FORMAT "0x%llx:0x%x:0x0"
#define FID_PARTS(fid) (unsigned long long)(fid).sequence, (fid).object

/* What a copytool reads from its pipe. */
struct order {
    uint64_t ino, cookie;
    uint32_t verb, archive_id;
};
