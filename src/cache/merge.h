/* The state that the parts of write-back share. All of it runs as the job's user.
 *
 * Write-back is a three-way merge, file by file, of the job's tree, the shared file system, and the
 * baseline in the tree's index.
 *
 * Invariants:
 *  1. A shared file is removed only after it has been moved aside and found to be the baseline's
 *     version. Any other is kept.
 *  2. A file gets its name only when it is whole and durable.
 *  3. The journal names a path before a draft or a displaced file can lie beside it, and names
 *     the draft's inode before that can be published. So recovery can tell ours from theirs.
 *  4. The baseline moves on only when the shared file system has made the change durable.
 *  5. The job's tree is never changed, and is durable before anything is written back from it. So
 *     any pass can be repeated, also after a power cut. */
#pragma once

#include "cache/index.h"
#include "move/listing.h"
#include "move/mover.h"

struct merge {
    struct db *index;
    int local;
    int shared;
    const char *root;  /* the path of `shared`, for messages */
    const char *key;   /* the tree's id, which makes temporary names this node's own */
    const char *label; /* the job's id, for the names of conflicting versions */
    bool is_upper;     /* `local` is an overlay's upper directory */
    bool yields;       /* in a conflict, the shared version keeps the name */
    bool in_order;     /* publish one file after another */
    bool only_adds;
    bool job_is_running;
    bool is_interim; /* `local` is a twin, at rest, of a tree whose job is still running */
    int64_t pass;
    struct mover mover;
    struct reporter notices;

    _Atomic int64_t written;
    _Atomic int64_t deleted;
    _Atomic int64_t conflicts;
    _Atomic int64_t failed;
    _Atomic int64_t noticed;
};

/* What a pass has to do, in the order to do it. */
struct changes {
    struct listing *in_the_way; /* deleted, with something of another type in their place */
    struct listing *directories;
    struct listing *files;
    struct listing *deleted;
};

void changes_free(struct changes *changes);
#define AUTO_CHANGES __attribute__((cleanup(changes_free))) struct changes

struct closes;

/* Compares the job's tree with the baseline. `closes` may be NULL. */
int changes_find(struct merge *merge, struct closes *closes, struct changes *changes,
                 struct error *err);

/* One path on its way to the shared file system, or out of it. */
struct step {
    struct entry *entry; /* the local version, or for a deletion the baseline's */
    char *twin;          /* a shared file that is this same inode under another name */
    struct entry draft;  /* mode 0 until there is one */
    bool is_stale;       /* the job seems not to have changed its content */
    bool is_over;        /* it needs nothing more, or has failed */
    bool has_failed;
};

/* Whether the regular file is open or mapped for writing. */
bool merge_is_being_written(int fd);
/* Opens the version that the scan saw. While the job runs, any other fails with EAGAIN, and waits
 * for the next pass. */
int merge_open_closed(struct merge *merge, struct step *step, struct error *err);

/* Each takes a step one stage further. A batch passes each stage together, with a commit between.
 */
int merge_examine_file(struct merge *merge, struct step *step, struct error *err);
int merge_draft_file(struct merge *merge, struct step *step, struct error *err);
int merge_publish_file(struct merge *merge, struct step *step, struct error *err);
int merge_examine_deletion(struct merge *merge, struct step *step, struct error *err);
int merge_delete(struct merge *merge, struct step *step, struct error *err);
/* Renames what the baseline has at `top` out of the way of something of another type, and sets
 * *moved_to to its new path. From there it is deleted like anything else: last. */
int merge_move_aside(struct merge *merge, const struct entry *top, char **moved_to,
                     struct error *err);
/* Removes the old version of `path` that was kept for an overlay's sake. */
int merge_unpark(struct merge *merge, const char *path, struct error *err);
/* Finishes or undoes what a crash or a failure left of the journalled step for `path`. */
int merge_recover(struct merge *merge, const char *path, struct error *err);

int merge_make_directory(struct merge *merge, const struct entry *local, struct error *err);
int merge_finish_directory(struct merge *merge, const struct entry *local, struct error *err);
int merge_delete_directory(struct merge *merge, const struct entry *baseline, struct error *err);
/* Opens the shared directory that should hold `path`, making what is missing. */
int merge_open_parent(struct merge *merge, const char *path, struct error *err);

/* Returns 1 if `found` is the baseline's version, apart from what write-back itself did to it. */
int merge_is_baseline(struct merge *merge, const struct entry *baseline, const struct entry *found,
                      struct error *err);
/* Records that `found` is the baseline's version and is about to be linked, unlinked or moved. */
int merge_touch(struct merge *merge, const struct entry *found, struct error *err);
/* Journals the step's path, and its draft once it has one. */
int merge_intend(struct merge *merge, const struct step *step, struct error *err);
/* Moves the baseline of `path` on. */
int merge_record(struct merge *merge, const char *path, const struct entry *source,
                 const struct entry *local, struct error *err);
/* Renames `from`, in the directory of `path`, to a free name that marks a conflict, and says so.
 * `whose` is "the other" or "the job's". */
int merge_keep_both(struct merge *merge, int dir, const char *from, const char *path,
                    const char *whose, struct error *err);
/* Tells the user about `path`. */
void merge_notice(struct merge *merge, const char *path, const char *text);
/* The same, and counts it as failed. */
void merge_fail(struct merge *merge, const char *path, const struct error *err);

/* Syncs the shared directory `path` below `dir`, unless it is gone or the user may not read it.
 * Returns -1 and sets errno. */
int merge_sync_directory(int dir, const char *path);
