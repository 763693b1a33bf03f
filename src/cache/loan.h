/* Native rw: lends a path's files to this node's writable PCC for one job, and takes them back.
 * fs/lustre/pcc_loan.h has what that does to a file.
 *
 * 1. A file is lent only if, under a lease, it is clean in an archive that millrace knows. So
 *    losing the node loses the job's writes, and nothing older.
 * 2. The job's record names the tree, and the tree the file, before the file changes.
 * 3. A copy is removed only once Lustre has the file's data again, or the file is gone. */
#pragma once

#include "cache/dataset.h"
#include "cache/finish.h"

/* In the cache. The node daemon locks it for as long as it is the copytool of the node's PCC. */
#define LOAN_COPYTOOL_LOCK "copytool.lock"

/* Places the path locally, and saves the job. After a failure nothing is lent, and the path can
 * still be staged as a copy. */
int loan_path(const struct cache *cache, const struct dataset_order *order, struct error *err);

/* Has Lustre restore the lent files, and those that it has itself made in the cache below the path.
 * Can be repeated. */
int loan_flush(const struct finish *finish, const struct job *job, struct job_path *path,
               struct error *err);
/* Drops the copies instead, so that the files have their archived versions. */
int loan_cancel(const struct cache *cache, const struct job *job, struct job_path *path,
                struct error *err);

/* Does the like, from any client, for the files at and below `path` that are lent to a `host` that
 * is lost. Reports each that loses what was written there, and returns how many it took back. */
int64_t loan_reclaim(const char *host, const char *path, const struct reporter *losses,
                     struct error *err);
