/* One path on the shared file system during write-back, with the temporary names beside it. */
#pragma once

#include "cache/merge.h"
#include "move/draft.h"

struct place {
    const char *path;
    const char *name;
    int dir;
    struct draft_name draft;
    char *aside; /* visible, so that people can find it if this node dies before the next step */
    struct index_row row;
    struct entry found; /* what has the name; mode 0 if nothing has */
};

void place_free(struct place *place);
#define AUTO_PLACE __attribute__((cleanup(place_free))) struct place
/* clang-format off */
#define PLACE_INIT {.dir = -1, .row = INDEX_ROW_INIT, .found = ENTRY_NONE}
/* clang-format on */

int place_look(int dir, const char *name, struct entry *found, struct error *err);

/* Without `create`, leaves `dir` at -1 if the directory is gone. */
int place_open(struct merge *merge, const char *path, bool create, struct place *place,
               struct error *err);

/* Returns 1 if the name still has the baseline's version. */
int place_check_name(struct merge *merge, struct place *place, struct error *err);

/* An overlay keeps hold of a file that it has copied up. On a network file system the job gets
 * ESTALE from then on if that file is unlinked, so until the job ends it is only renamed. */
bool place_parks(const struct merge *merge, const struct place *place);

/* Removes a file that has been moved off the name if it is `expected`, and else keeps it. The move
 * has changed its ctime, which is why that is checked before. */
int place_settle(struct merge *merge, const struct place *place, const char *displaced,
                 const struct entry *expected, struct error *err);

/* If the file has changed again already, the draft's version stays the baseline, and the change
 * will show as a conflict. */
int place_record_published(struct merge *merge, const struct place *place,
                           const struct entry *draft, const struct entry *local, struct error *err);
