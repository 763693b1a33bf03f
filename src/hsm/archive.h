/* An open archive: its objects, and a local index of what its manifests say.
 *
 * 1. The manifests are the truth. The index is only their sum, and is rebuilt if it is lost.
 * 2. A record enters the index in a transaction that commits only after its manifest is durable.
 * 3. A pack is durable before any record names it.
 * 4. On one machine a lock admits one writer. Between machines, whoever fails to create the next
 *    manifest has lost, and commits nothing more.
 * 5. A reader sees the archive as it was when it opened it, and waits for no writer. */
#pragma once

#include "base/pool.h"
#include "hsm/manifest.h"

/* Beside MANIFEST_FOLDER, all that an archive has in its store. */
#define ARCHIVE_LABEL "millrace-archive"
#define PACK_FOLDER "packs"
enum { ARCHIVE_LABEL_BYTES = 4096 };

enum archive_access {
    ARCHIVE_READ,          /* goes on past lost manifests, and says so */
    ARCHIVE_WRITE,         /* refuses if there are any */
    ARCHIVE_WRITE_IF_FREE, /* fails with EWOULDBLOCK if another has it, or is waiting for it */
    ARCHIVE_REPAIR,        /* writes, and leaves that to its caller */
};

/* How far the index has got. */
struct position {
    int64_t number; /* of the last manifest */
    struct hex128 seal;
    int64_t base;
    int64_t time;
    int64_t records;  /* since the base */
    int64_t lost;     /* how often a manifest or a record could not be read */
    int64_t mirrored; /* the last manifest that was copied to where the packs are */
};

struct archive {
    const struct archive_config *config;
    struct reporter warnings;
    struct store *packs;
    struct store *manifests; /* the same, unless there is an index_url */
    struct hex128 id;
    int dir; /* holds the index */
    int lock_fd;
    struct db *index;
    struct position position;
    bool has_bad_end; /* the last manifest is damaged, but the index has what it said */

    bool is_detached; /* its records stay in `pending`, for the committer */

    /* For a writer. */
    int64_t now; /* the time of all its records, later than any before */
    pthread_mutex_t lock;
    struct buffer pending;
    int64_t committed_ms;
    int64_t last_node;
    struct first_error broken;
};

/* Makes a new archive. Returns 1, or 0 if there is one already. */
int archive_create(const struct archive_config *config, struct error *err);
/* Reads its label, and needs no index. */
int archive_probe(const struct archive_config *config, struct error *err);

/* The index is kept in `index_dir`, which it makes. */
struct archive *archive_open(const struct archive_config *config, const char *index_dir,
                             enum archive_access access, struct reporter warnings,
                             struct error *err);
/* For a mover: only its objects, and a private index that starts empty. */
struct archive *archive_open_detached(const struct archive_config *config, struct reporter warnings,
                                      struct error *err);
/* Fails with EBADMSG if manifests are lost. */
int archive_require_whole(const struct archive *archive, struct error *err);
/* Drops what was not committed. */
void archive_close(struct archive *archive);
DEFINE_AUTO(archive, archive_close)
