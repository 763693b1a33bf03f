/* Any POSIX file system. A file's generation is its time of birth, which comes with its other
 * attributes at no cost, and its type. */
#include <linux/magic.h>

#include "base/clock.h"
#include "base/dir.h"
#include "fs/backend.h"

struct posix {
    bool dates_files;
    bool dates_directories;
};

static bool suits(int64_t type)
{
    return true;
}

static void *open_posix(int root, int64_t type, const char *path, struct error *err)
{
    struct posix *posix = malloc(sizeof(*posix));
    if (!posix) {
        error_memory(err);
        return NULL;
    }
    /* Whether a network client reports births depends on its version, and ids must not. */
    posix->dates_files = dir_type_is_local(type);
    /* An overlay's directory is born again at the first change below it. */
    posix->dates_directories = posix->dates_files && type != OVERLAYFS_SUPER_MAGIC;
    return posix;
}

static int identify(const void *state, int dir, const char *name, struct fs_file *file)
{
    const struct posix *posix = state;
    const struct statx *status = &file->status;
    bool is_dated = S_ISDIR(status->stx_mode) ? posix->dates_directories : posix->dates_files;
    uint64_t birth = 0;
    if (is_dated && (status->stx_mask & STATX_BTIME))
        birth = (uint64_t)status->stx_btime.tv_sec * NS_PER_SECOND + status->stx_btime.tv_nsec;
    file->id = (struct fs_id){status->stx_ino, birth << 4 | (status->stx_mode & S_IFMT) >> 12};
    return 0;
}

const struct fs_backend fs_posix = {"posix", suits, open_posix, free, identify};
