/* A file's HSM state on Lustre, and requests to Lustre's coordinator. Nothing here restores a file
 * unasked. Safe to share between threads. */
#pragma once

#include "fs/lustre/files.h"

/* The values are Lustre's. */
enum lustre_flag {
    LUSTRE_EXISTS = 1,
    LUSTRE_DIRTY = 2,
    LUSTRE_RELEASED = 4,
    LUSTRE_ARCHIVED = 8,
    LUSTRE_NO_RELEASE = 0x10,
    LUSTRE_NO_ARCHIVE = 0x20,
    LUSTRE_LOST = 0x40,
};

enum lustre_verb {
    LUSTRE_ARCHIVE = 10,
    LUSTRE_RESTORE = 11,
    LUSTRE_RELEASE = 12,
    LUSTRE_REMOVE = 13,
    LUSTRE_CANCEL = 14,
};

struct lustre_state {
    uint32_t flags;
    uint32_t archive_id;
};

/* Opens the regular file `name` in `dir`, or `dir` itself if that is "", for the calls below.
 * Returns -1 and sets errno. */
int lustre_open_idle(int dir, const char *name);

int lustre_state_get(int fd, struct lustre_state *state, struct error *err);
/* An `archive_id` of 0 stays as it is. */
int lustre_state_change(int fd, uint32_t set, uint32_t clear, uint32_t archive_id,
                        struct error *err);
/* Makes it archived and clean at this data version, with no copytool. Fails with EOPNOTSUPP, having
 * changed nothing, before Lustre 2.16. */
int lustre_state_declare(int fd, uint32_t archive_id, uint64_t data_version, struct error *err);
/* Whether it is archived, and neither dirty nor lost. */
bool lustre_state_is_clean(struct lustre_state state);

/* Returns the verb of the request that waits or runs for the file, or 0. */
int lustre_pending(int fd, struct error *err);

/* A release is done when this returns, and ends at the first file that is refused. The others are
 * only queued. An `archive_id` of 0 is each file's own, or Lustre's default. */
int lustre_request(const struct lustre *lustre, enum lustre_verb verb, uint32_t archive_id,
                   const struct fs_id fids[], size_t count, struct error *err);

/* Makes a released file at the absolute `path`, with the owner, mode, size and times of `like`. */
int lustre_import(const char *path, uint32_t archive_id, const struct stat *like, struct fs_id *fid,
                  struct error *err);
