/* Puts documents into the index, each once.
 *
 * It commits in batches, and a source's stamp only after all that the source held. So a run that is
 * killed loses its last batch, and the next one reads that again. */
#pragma once

#include "lore/index.h"
#include "lore/mbox.h"

/* Set `lore` and the reporters, and leave the rest zeroed. */
struct intake {
    struct lore *lore;
    struct reporter warnings; /* of broken messages */
    struct reporter failures; /* of files that could not be read */
    void (*progress)(const struct intake *intake);

    const char *list;  /* that messages are filed under */
    const char *place; /* that they come from */
    int64_t messages, commits, duplicates, broken, removed, failed;
    int64_t documents, batch_bytes;
    bool is_stuck; /* the index itself has failed, so no other source is worth trying */
};

int intake_begin(struct intake *intake, struct error *err);
int intake_finish(struct intake *intake, struct error *err);

/* Their context is the intake. A broken message is counted and reported, and is no error. */
frame_visitor intake_message;
frame_visitor intake_removal;

struct commit {
    const char *hash, *repository, *author, *message, *release;
    int64_t date, release_date;
};

int intake_commit(struct intake *intake, const struct commit *commit, struct error *err);

/* Appends the stamp that `place` was last given, if any. */
int intake_stamp(struct intake *intake, const char *place, struct buffer *stamp, struct error *err);
int intake_put_stamp(struct intake *intake, const char *place, const char *stamp,
                     struct error *err);
/* Counts and reports `err`, so that other sources can go on; or returns -1 if none can. */
int intake_survive(struct intake *intake, const struct error *err);
