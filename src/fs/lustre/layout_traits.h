/* What Lustre knows of a file or a directory beyond stat(2): its project, HSM flags and layout. The
 * catalog stores them as text, which is "" for any other entry:
 *
 *     PROJECT;FLAGS;ARCHIVE_ID;MIRRORS;IS_STALE;STRIPE_COUNT;OST,OST...;POOL,POOL...
 *
 * Nothing here restores a file. */
#pragma once

#include "config/config.h"
#include "fs/lustre/hsm.h"
#include "fs/lustre/layout_targets.h"

/* Says whose copies count, and borrows `config`. Until then, all do. */
void fs_lustre_configure(struct fs *fs, const struct config *config);
const struct config *fs_lustre_config(const struct fs *fs);

/* Appends the text for `name` in `dir`, or for `dir` itself if that is "", which has this mode. It
 * opens the file for a moment, and appends nothing if the caller may not. */
int traits_read(const struct fs *fs, int dir, const char *name, uint64_t mode, struct buffer *text,
                struct error *err);

struct traits {
    uint32_t project;
    /* A copy that does not count is left out, unless the file is released to it. */
    struct lustre_state state;
    uint32_t mirrors;
    bool is_stale; /* a mirror is */
    uint32_t stripe_count;
    const char *osts; /* these two point into the text */
    const char *pools;
};

/* Returns false, with `traits` empty, if `text` is NULL or says nothing. */
bool traits_parse(const char *text, struct traits *traits);
/* Takes the first of the OSTs at *list, if any is left. */
bool traits_next_ost(const char **list, uint32_t *index);
bool traits_have_ost(const struct traits *traits, uint32_t index);
/* Whether any of its OSTs is among those. */
bool traits_are_on(const struct traits *traits, const struct osts *osts);
/* Whether fnmatch() finds the pool of one of its components. With none, that is "". */
bool traits_have_pool(const struct traits *traits, const char *pattern);
