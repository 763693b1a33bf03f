/* Fills a new tree from a listing: from donors where they have the version, else from other nodes,
 * else from the source. */
#pragma once

#include "cache/donors.h"
#include "cache/pull.h"

/* Set the first six members and zero the rest. */
struct build {
    struct tree *tree;
    const struct source *source;
    const struct donors *donors;
    const struct pull *pull;
    struct mover *mover;
    int listing;

    /* Set by build_fill(): the source must be listed again, and found to match `built`. */
    bool needs_recheck;
    int64_t listed_files;
    int64_t files_to_fetch;

    _Atomic int64_t fetched_files;
    _Atomic int64_t fetched_bytes;
    int64_t pulled_files;
    int64_t pulled_bytes;

    int data;
    int built_file;
    struct listing *built;  /* what the tree really holds: a file may be newer than its listing */
    struct listing *wanted; /* files that no donor has, while other nodes are asked for them */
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
