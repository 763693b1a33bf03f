/* Candidates, lowest rank first and then by path. They wait in a temporary file if they are many.
 */
#pragma once

#include "base/buffer.h"
#include "base/db.h"
#include "fs/fs.h"

/* It is stored by its bytes, so it has no padding. */
struct candidate {
    int64_t rank;
    struct fs_id id;
    struct fs_id parent;
    int64_t first_seen;
    int64_t archived_at;
    int64_t flags;
    int64_t tries;
    int64_t state;  /* the catalog's hint */
    int64_t charge; /* what it adds to its user's or group's usage, as last seen */
    /* For a deleted file: the archive, and the record of its name there. */
    int64_t archive_id;
    int64_t directory;
    int64_t named_at;
};

struct db *lineup_create(struct error *err);
int lineup_add(struct db *lineup, const char *path, const struct candidate *candidate,
               struct error *err);
/* Returns 1, or 0 if it has none of a rank up to `most_rank`. */
int lineup_take(struct db *lineup, int64_t most_rank, struct buffer *path,
                struct candidate *candidate, struct error *err);
/* Drops the candidates, but remembers what lineup_is_new() has been asked. */
int lineup_clear(struct db *lineup, struct error *err);
/* Returns 1 the first time that it is given `key`, and 0 after that. */
int lineup_is_new(struct db *lineup, const char *key, struct error *err);
