/* Fills a new tree from a listing: from donors where they have the version, else from the source.
 */
#pragma once

#include "cache/donors.h"
#include "cache/source.h"
#include "move/listing.h"

/* Set the first five members and zero the rest. */
struct build {
    struct tree *tree;
    const struct source *source;
    const struct donors *donors;
    struct mover *mover;
    int listing;

    /* Set by build_estimate(): the source must be listed again, and found to match `built`. */
    bool needs_recheck;
    int64_t listed_files;
    int64_t files_to_fetch;

    _Atomic int64_t fetched_files;
    _Atomic int64_t fetched_bytes;

    int data;
    int built_file;
    struct listing *built; /* what the tree really holds: a file may be newer than its listing */
    struct links *links;
    struct db *index;
    bool started;
};

void build_free(struct build *build);
#define AUTO_BUILD __attribute__((cleanup(build_free))) struct build

/* Sets the tree's `bytes` and `charge`, before it exists. */
int build_estimate(struct build *build, struct error *err);

/* Puts the files in place. Fails with ESTALE if a listed file is gone. */
int build_fill(struct build *build, struct error *err);

/* Finishes the directories and the index, once donors that shared inodes with a private tree are
 * gone, makes the tree durable and fills in its record, which the caller saves. */
int build_finish(struct build *build, struct error *err);

/* Indexes what an interrupted build has put in `tree`, so that it can be a donor. */
int build_salvage(struct tree *tree, struct error *err);
