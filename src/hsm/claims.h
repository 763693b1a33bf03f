/* What jobs have named: the data that must stay for now, and when a job last used it. Paths are
 * absolute, with no symlinks in them. Safe to share between threads.
 *
 * Slurm itself is asked, through `millrace slurm claims`: the manager may be down, and it does not
 * hear of a job that is held or waits for another. A `millrace run` leaves a locked file. */
#pragma once

#include "base/json.h"
#include "config/config.h"
#include "net/client.h"

/* After the catalog's file name: the directory of those files, and of the times of use. */
#define CLAIMS_DIR_ENDING ".claims"

struct claims;

/* Fails if jobs may have claims that cannot be known now. Then nothing may be freed. */
struct claims *claims_open(const struct config *config, struct error *err);
void claims_close(struct claims *claims);
DEFINE_AUTO(claims, claims_close)

/* Ask just before `path` is released, moved or deleted. Fails with EBUSY, naming the job, if a
 * pending or running job has named it, a directory above it, or anything below it, and with another
 * code if Slurm no longer answers. Cheap enough to call for each file. */
int claims_require_free(struct claims *claims, const char *path, struct error *err);

/* Call it before that question, and close the result, which may be -1, once the files are freed. */
int claims_begin_freeing(struct claims *claims);

/* When a job last used `path` through a cached copy, which moves no access time: seconds since
 * 1970, or 0. */
int64_t claims_last_use(struct claims *claims, const char *path);

/* The rest is for those who run jobs. A path is absolute but otherwise as the job wrote it, and a
 * pattern stands for the directory that holds all its matches. Those outside the managed file
 * system are passed over. */

/* Sets *inside to the path in the tree at `tree`, or to NULL if it is outside. One above the root
 * counts as the root. */
int claims_locate(const char *tree, const char *path, bool follows_last, char **inside,
                  struct error *err);

/* Appends {"job", "path"} to `list`, once for a symlink at the end and once for where it leads. */
int claims_add(const struct config *config, json_t *list, const char *job, const char *path,
               struct error *err);

/* For the list of a job that Slurm already has. Slurm's answers are kept for seconds, and a file is
 * freed some time after the question. This returns when neither can touch the job's files. */
int claims_announce(const struct config *config, const json_t *list,
                    const struct patience *patience, struct error *err);

/* A list that is in force while this process keeps it. A zeroed struct has none. */
struct claims_hold {
    char *file;
    int fd;
};

int claims_hold(const struct config *config, const json_t *list, struct claims_hold *hold,
                struct error *err);
void claims_let_go(struct claims_hold *hold);

/* The time stays with the file or directory if it is renamed. */
int claims_note_use(const struct config *config, const char *path, struct error *err);
