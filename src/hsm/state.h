/* Whether files have a current copy. */
#pragma once

#include "catalog/catalog.h"
#include "hsm/hsm.h"
#include "hsm/names.h"
#include "move/walk.h"

struct file_state {
    const char *path;
    enum catalog_state state;
    /* The rest is 0 or "" for a new file. */
    int64_t archive_id;
    int64_t recorded; /* nanoseconds since 1970 */
    const char *version;
    const char *checksum;
    const char *source; /* as in struct version */
    const char *key;
};

/* Whether a file in this state has a current copy. */
bool hsm_is_current(int state);

/* Visits each entry but directories at and below the paths, sorted, with the best state that any of
 * the archives gives it. The first has the tree open. A file whose ctime alone has changed is
 * read. */
typedef int state_visitor(void *context, const struct file_state *state, struct error *err);
int hsm_state(struct hsm hsms[], size_t count, const struct strings *paths, state_visitor *visit,
              void *context, struct error *err);

/* The same for one entry, which needs only its `entry`, `dir` and `name`. Returns its state. */
int hsm_state_of(struct hsm hsms[], size_t count, const struct walk_item *item, struct fs_id id,
                 int64_t *archive_id, int64_t *recorded, struct error *err);
/* For a file that is not released: finds it by its id, or else what now has its name, as after a
 * recovery. Returns its state. Sets *is_unsure if it is called archived only for its size and
 * mtime. */
int hsm_look_up(struct archive *archive, struct fs_id id, const struct entry *entry,
                struct known *known, bool *is_unsure, struct error *err);

/* The state of what the catalog has, without reading it. Sets *archive_id if it is released. */
int hsm_guess_state(struct hsm *hsm, const struct catalog_item *item, struct known *known,
                    uint32_t *archive_id, bool *is_unsure, struct error *err);
