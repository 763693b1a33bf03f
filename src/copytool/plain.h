/* An archive in lhsmtool_posix's layout: one plain file for each FID. PCC's caches are such
 * archives too. Safe to share between threads. */
#pragma once

#include <stdatomic.h>

#include "fs/lustre/agent.h"

/* All but `root` may be left zero. */
struct plain_archive {
    const char *root;
    int format;              /* 1 or 2, for new copies. Both are read */
    const atomic_bool *stop; /* once it is set, copies end early and are sent again */
    /* PCC's, whose copies are written to after the release: each is restored as it is, and nothing
     * is archived to it. */
    bool is_cache;
    bool is_read_only; /* it only restores */

    bool without_attributes; /* a copy's owner, mode and times */
    bool without_xattrs;
    bool without_shadow;
    bool is_dry_run;          /* every action fails, having changed nothing */
    uint64_t bytes_a_second;  /* of each copy */
    size_t chunk_bytes;       /* of each read and write */
    int64_t progress_each_ms; /* how often Lustre is told */
    bool reports_at_once;     /* also before the first byte, which costs a round trip */
};

/* The code of an error after which the file is archived all the same. */
enum { PLAIN_NO_SHADOW = ENOLINK };

/* Does an action of any kind, and ends it. A restore fails if the copy has not the checksum that
 * was kept with it; or, if none was, not the file's size. */
int plain_serve(const struct plain_archive *archive, const struct lustre *lustre,
                struct lustre_action *action, struct error *err);
